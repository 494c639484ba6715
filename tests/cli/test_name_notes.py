"""A note on missing names or lines gives the cause, and a remedy that works for that module."""
import shutil
from pathlib import Path

import pytest

from sep import build, report, run, samples
from symbols import notes, profile, spinner


def notes_on(recording, module):
    return " ".join(note for note in notes(recording, "") if module in note.split(" (")[0])


@pytest.mark.statistical
def test_stubs_need_neither_lines_nor_sizes():
    """With nothing ever bound, each call goes on to the table's first entry. Some processors take
    no interrupt there unless it waits, so its read of the offset table misses the cache."""
    build("libtiny.so", "-shared", "-fPIC", source="void tiny(void) {}")
    program = build("app", "./libtiny.so", "-Wl,-z,lazy,-z,norelro", source=r"""
        #include "spin.h"
        extern void *volatile _GLOBAL_OFFSET_TABLE_[];
        void tiny(void);
        __attribute__((naked)) static void bind_nothing(void)
        {
            __asm__("add $16, %rsp; ret");
        }
        int main(void)
        {
            double end = thread_seconds() + 0.3;
            _GLOBAL_OFFSET_TABLE_[2] = bind_nothing;
            while (thread_seconds() < end)
                for (int i = 0; i < 1000; i++) {
                    __asm__("clflush %0; mfence; call tiny@PLT + 6" /* past its first jump */
                            : : "m"(_GLOBAL_OFFSET_TABLE_[1]));
                    tiny();
                }
        }""")
    recording = profile(program, frequency=10000)
    found = report(recording)
    assert samples(found, function="tiny@plt") and samples(found, function=".plt")
    assert not notes_on(recording, "app")


def test_a_program_with_g_is_not_told_to_build_with_it():
    build("part.o", "-c", "-g0", source='#include "spin.h"\nSPINNER(spin)')
    program = build("app", "part.o", source="void spin(double); int main(void) { spin(0.05); }")
    note = notes_on(profile(program), "app")
    assert "static library" in note and "-g" not in note


def test_own_programs_are_not_sent_to_a_server():
    note = notes_on(profile(spinner("app", "spin", "-s")), "app")
    assert "stripped" in note and "--search-binaries" in note and "debuginfod" not in note.lower()


def test_a_distributions_program_is():
    recording = profile("gzip", "-9", "-k", shutil.copy(shutil.which("gcc"), "large"))
    assert "--debuginfod" in notes_on(recording, "gzip")


@pytest.mark.parametrize("flag, remedy", [("-Cstrip=symbols", "strip = false"),
                                          ("-Cdebuginfo=0", "debug = true")])
def test_rust_is_told_of_its_own_options(flag, remedy):
    Path("app.rs").write_text("""
        fn main() { for i in 0..10_000_000u64 { unsafe { std::ptr::read_volatile(&i); } } }""")
    run("rustc", "-Copt-level=0", flag, "app.rs")
    assert remedy in notes_on(profile("./app"), "app")


@pytest.mark.parametrize("flag", ["-s", "-w"])
def test_stripped_go_has_names_and_lines(flag):
    Path("app.go").write_text("package main\nfunc main() { for i := 0; i < 3e8; i++ {} }\n")
    run("go", "build", f"-ldflags={flag}", "app.go")
    recording = profile("./app")
    top = report(recording, by="function,line")["rows"][0]
    assert (top["function"], top["file"], top["line"]) == ("main.main", f"{Path.cwd()}/app.go", 2)
    assert not notes_on(recording, "app")
