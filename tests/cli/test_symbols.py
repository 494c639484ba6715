"""Which function an address belongs to, whatever the linker and the programmer did."""
import bisect
import re
from pathlib import Path

import pytest

from sep import build, report, run, samples, sepctl, share
from symbols import (SHORT, assert_spins_in, functions_in, hottest, notes, profile, spinner,
                     symbol_ranges)

LIBRARY = """#include "spin.h"
SPINNER(spin)
__attribute__((noinline)) int caller(void) { spin(%g); return 0; }
""" % SHORT
MAIN = "int caller(void); int main(void) { return caller() + 1 != 1; }"


def with_library(source, *flags, main=MAIN, main_flags=()):
    build("libhot.so", "-shared", "-fPIC", *flags, source=source)
    return build("app", "-L.", "-lhot", "-Wl,-rpath,$ORIGIN", *main_flags, source=main)


def assert_layout_is_understood(program, module):
    recording = profile(program, options=["-g"])
    found = hottest(recording)
    assert (found["function"], found["line"]) == ("spin", 2)
    assert found["stack"][-3:] == ["main", "caller", "spin"]
    row = report(recording, by="module,address")["rows"][0]
    assert int(row["address"], 16) in symbol_ranges(module)["spin"]


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "library"])
def test_linker_layouts(linker, kind):
    if kind == "library":
        program, module = with_library(LIBRARY, f"-fuse-ld={linker}"), "libhot.so"
    else:
        program = module = build("app", kind, f"-fuse-ld={linker}", source=LIBRARY + MAIN)
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E",
                                run("readelf", "-lW", module).stdout).groups()
    assert linker != "lld" or (int(offset, 16) % 4096 and int(offset, 16) != int(address, 16))
    assert_layout_is_understood(program, module)


@pytest.mark.parametrize("flags", [
    "-fuse-ld=gold", "-static-pie", "-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=0x200000",
    "-fuse-ld=lld -Wl,--no-rosegment,--image-base=0x7000000",
    "-ffunction-sections -no-pie -Wl,--unique=.text.spin,--section-start=.text.spin=0x900123",
    "-Wl,--build-id=md5", "-Wl,--build-id=0x" + "ab" * 32,
])
def test_unusual_layouts(flags):
    program = build("app", *flags.split(), source=LIBRARY + MAIN)
    assert_layout_is_understood(program, program)


def test_program_started_through_the_loader():
    program = spinner("app", "spin")
    assert_spins_in(profile("/lib64/ld-linux-x86-64.so.2", program.resolve()), "spin")


def test_the_loaders_entry_point_is_named():
    sepctl("record", "-g", "-F", 20000, "-o", "run.sep", "--", "/usr/bin/python3", "-c", "")
    stacks = [row["stack"] for row in report("run.sep", by="stack")["rows"]]
    assert {stack[0] for stack in stacks if "_dl_start" in stack} == {"_start"}


def test_32_bit_program():
    program = build("app", "-m32", "-nostdlib", "-static", source="""
        __attribute__((noinline)) void spin(void)
        { for (int i = 0, x = 1; i < 100000000; i++) __asm__ volatile("imul %0, %0" : "+r"(x)); }
        void _start(void) { spin(); __asm__("int $0x80" : : "a"(1), "b"(0)); }""")
    try:
        run(program.resolve())
    except (OSError, AssertionError):
        pytest.skip("this kernel runs no 32-bit programs")
    found = hottest(profile(program))
    assert (found["function"], found["line"]) == ("spin", 3)


@pytest.mark.statistical
def test_mini_debug_info():
    program = build("app", "-rdynamic", source="""#include "spin.h"
        static SPINNER(private_spin)
        SPINNER(exported_spin)
        int main(void) { private_spin(0.05); exported_spin(0.05); }""")
    kept = [name for name in symbol_ranges(program) if name.startswith("private_spin")]
    run("objcopy", "--only-keep-debug", program, "mini")
    run("objcopy", "-S", *(f"--keep-symbol={name}" for name in kept), "mini")
    run("xz", "mini")
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", program)
    result = report(profile(program))
    assert share(result, function="private_spin") > 30 < share(result, function="exported_spin")


STUB_CALLER = """
    void empty(void), other(void);
    __attribute__((noinline)) static void chosen(void) { __asm__ volatile(""); }
    static void (*resolver(void))(void) { return chosen; }
    void picked(void) __attribute__((ifunc("resolver")));
    int main(void) { other(); for (int i = 0; i < 30000000; i++) { empty(); picked(); } }
"""


@pytest.mark.statistical
@pytest.mark.parametrize("flags", [
    "-Wl,-z,lazy", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-no-pie -fuse-ld=gold",
    "-fuse-ld=lld", "-fcf-protection -fuse-ld=lld -Wl,-z,force-ibt", "-fuse-ld=mold",
    "-fuse-ld=mold -Wl,-z,now", "-static empty.c"])
def test_stubs(flags):
    library = "void other(void) {} void empty(void) {}"
    Path("empty.c").write_text(library)
    if "-static" in flags:
        program = build("app", *flags.split(), source=STUB_CALLER)
    else:
        program = with_library(library, main=STUB_CALLER, main_flags=flags.split())
    result = report(profile(program), "--raw")
    hot = {row["function"] for row in result["rows"]
           if (row["module"] or "").endswith("/app") and row["samples"] > 2}
    stubs = {"picked@plt"} if "-static" in flags else {"empty@plt", "picked@plt"}
    assert hot <= stubs | {"main", "chosen", "empty"}

    # Which stubs a timer hits is up to the processor, but the calls to them are there to see.
    code = sepctl("annotate", "run.sep", "--function", "main", "--view", "assembly").stdout
    assert set(re.findall(r"\w+@plt", code)) - {"other@plt"} == stubs


@pytest.mark.statistical
def test_gap_in_a_stripped_library():
    program = with_library("""#include "spin.h"
        int tiny(void) { return 1; }
        static SPINNER(hidden)
        static SPINNER(hidden_too)
        int caller(void) { hidden(0.08); hidden_too(0.03); return 0; }""", "-fno-toplevel-reorder")
    symbols = symbol_ranges("libhot.so")
    hidden = next(addresses for name, addresses in symbols.items() if re.match(r"hidden\b", name))
    assert symbols["tiny"].start < hidden.start
    run("strip", "libhot.so")
    recording = profile(program)
    result = report(recording)
    assert share(result, function=None, module=lambda path: "libhot" in (path or "")) > 70
    assert "tiny" not in functions_in(result, "libhot.so")
    assert int(report(recording, by="module,address")["rows"][0]["address"], 16) in hidden
    assert "debug package" in notes(recording, "libhot.so")[0]
    # .eh_frame still tells the two functions apart.
    assert f"libhot.so+{hidden.start:#x}" in sepctl("report", recording).stdout


LOOP = "mov $30000000, %ecx\n{label}: imul %eax, %eax\ndec %ecx\njnz {label}\nret\n"


def test_assembly_labels_and_sizes():
    Path("loops.s").write_text(f"""
        .globl sized, unsized, bare, framed, short, beyond, labelled_loop
        .type sized, @function
        early_label:
        sized: {LOOP.format(label="labelled_loop")}
        .size sized, . - sized
        .type unsized, @function
        unsized: {LOOP.format(label="local_loop")}
        bare: {LOOP.format(label="bare.loop")}
        framed: .cfi_startproc
        {LOOP.format(label="framed_loop")}
        .cfi_endproc
        .type short, @function
        short: jmp 1f
        .size short, . - short
        1: {LOOP.format(label=".Lbeyond")}
        .section .note.GNU-stack
    """)
    program = build("app", "loops.s", source="""
        void sized(void), unsized(void), bare(void), framed(void), brief(void) __asm__("short");
        int main(void) { sized(); unsized(); bare(); framed(); brief(); }""")
    result = report(profile(program), "--raw")
    hot = {row["function"] for row in result["rows"] if row["percent"] > 5}
    assert hot == {"sized", "unsized", "bare", "framed", None}


def test_aliases_and_versions():
    Path("versions").write_text("OLD { }; NEW { global: compute; caller; local: *; } OLD;")
    program = with_library("""#include "spin.h"
        SPINNER(__internal_compute)
        void compute(double) __attribute__((weak, alias("__internal_compute")));
        __asm__(".symver __internal_compute, old@OLD");
        int caller(void) { compute(%g); return 0; }""" % SHORT, "-Wl,--version-script=versions")
    assert_spins_in(profile(program), "compute")
    run("strip", "libhot.so")
    assert_spins_in(profile(program), "compute")


@pytest.mark.statistical
@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_namesakes_stay_apart_and_copies_together(debug):
    for name, seconds in ("one", 0.03), ("two", 0.09):
        Path(f"{name}.c").write_text(f"""#include "spin.h"
            static __attribute__((noipa)) void helper(void) {{ SPIN({seconds}); }}
            void {name}(void) {{ helper(); }}""")
    program = build("app", debug, "one.c", "two.c", compiler="gcc", source="""#include "spin.h"
        void one(void), two(void);
        static __attribute__((noinline)) void cloned(int unused) { SPIN(0.03); }
        int main(int argc, char **argv) { one(); two(); cloned(argc); }""")
    assert any(name.startswith("cloned.") for name in symbol_ranges(program))
    result = report(profile(program))
    light, heavy = sorted(row["samples"] for row in result["rows"] if row["function"] == "helper")
    assert heavy > 2 * light and samples(result, function="cloned") > light / 2


def test_overloads_stay_apart():
    program = build("app", "-g0", compiler="g++", source="""#include "spin.h"
        __attribute__((noipa)) void parse(int) { SPIN(0.03); }
        __attribute__((noipa)) void parse(double) { SPIN(0.04); }
        int main() { parse(1); parse(1.0); }""")
    assert [row["function"] for row in report(profile(program))["rows"][:2]] == ["parse", "parse"]


@pytest.mark.parametrize("symbol, name", [
    ("_ZN4core5slice4sort9quicksort17h0123456789abcdefE.llvm.123", "core::slice::sort::quicksort"),
    ("_ZN42_$LT$a..Thing$u20$as$u20$core..ops..Fn$GT$4call17h0123456789abcdefE",
     "<a::Thing as core::ops::Fn>::call"),
    ("_RNvNtCs1234_7mycrate6module4work", "mycrate::module::work"),
    ("_ZN1a1bIiEEvT_.isra.0.part.1", "a::b<int>"),
    ("_Znot_mangled", "_Znot_mangled"),
    ("main._omp_fn.0", "main._omp_fn.0"),
    ("maps.clone", "maps.clone"),
    ("cache.cold", "cache.cold"),
])
def test_demangling(symbol, name):
    program = spinner("app", "spin", seconds=0.04)
    run("objcopy", f"--redefine-sym=spin={symbol}", program)
    assert_spins_in(profile(program), name)


def test_cold_part_belongs_to_its_function():
    program = build("app", source="""#include "spin.h"
        __attribute__((cold, noipa)) void rare(void) {}
        __attribute__((noipa)) int spin(int odd) { if (odd) { rare();
            SPIN(%g);
            rare(); } return odd; }
        int main(int argc, char **argv) { return spin(argc) != 1; }""" % SHORT)
    recording = profile(program)
    row = report(recording, by="function,line,address")["rows"][0]
    assert (row["function"], row["line"]) == ("spin", 4)
    assert int(row["address"], 16) in symbol_ranges(program)["spin.cold"]


def test_call_at_the_very_end_of_a_function():
    """Its return address is the first byte of the next function."""
    program = build("app", "-Os", "-fno-toplevel-reorder", "-fno-reorder-functions", source="""
        #include <unistd.h>
        #include "spin.h"
        __attribute__((noipa, noreturn)) void last(void) { SPIN(%g); _exit(0); }
        __attribute__((noipa)) void before(void) { last(); }
        __attribute__((noipa)) int after(void) { return 1; }
        int main(void) { before(); }""" % SHORT)
    symbols = symbol_ranges(program)
    assert symbols["before"].stop == symbols["after"].start
    assert hottest(profile(program, options=["-g"]))["stack"][-2:] == ["before", "last"]


@pytest.mark.statistical
def test_vdso():
    program = build("app", source="""#include <time.h>
        __attribute__((noipa)) int poll_time(void)
        {
            struct timespec now;
            for (int i = 0; i < 6000000; i++) {
                clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
                time(0);
            }
            return 0;
        }
        int main(void) { return poll_time() + 1 != 1; }""")
    result = report(profile(program, options=["-g"]), by="module,function,stack")
    rows = [row for row in result["rows"] if row["module"] == "[vdso]"]
    assert share(result, module="[vdso]") > 10
    assert {row["function"] for row in rows} - {None} <= {"clock_gettime", "time", "__vdso_time",
                                                          "__vdso_clock_gettime"}
    assert any(row["function"] for row in rows)
    assert all("main" in row["stack"] and "poll_time" in row["stack"] for row in rows)


@pytest.mark.statistical
def test_kernel_functions_at_offsets():
    listing = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    addresses = {}
    for address, _, name, *module in listing:
        addresses.setdefault(re.sub(r"(\.[a-z]+(\.\d+)?)+$", "", name), []).append(int(address, 16))
    text = addresses["_stext"][0]
    recording = profile("dd", "if=/dev/zero", "of=/dev/null", "bs=64", "count=300000")
    rows = [row for row in report(recording, by="module,function,address")["rows"]
            if row["module"] == "[kernel]"]
    if not text or not rows:
        pytest.skip("this user cannot see into the kernel")
    everything = sorted({int(row[0], 16) for row in listing})
    assert len(rows) > 10
    for row in rows:
        start = everything[bisect.bisect(everything, text + int(row["address"], 16)) - 1]
        assert start in addresses[row["function"]], row
