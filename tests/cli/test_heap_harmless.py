"""sepctl heap leaves a program as it is, and says what it could not see."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from heap import figures, heap, notes, rows
from sep import PROGRAMS, RUNTIMES, SEPCTL, build, needs_root, report, run, wait_until

OLD_ROOT = RUNTIMES / "glibc/x86_64-conda-linux-gnu/sysroot"
OLD_LOADER = OLD_ROOT / "lib64/ld-linux-x86-64.so.2"
OLD_FLAGS = [f"--sysroot={OLD_ROOT}", f"-B{OLD_ROOT}/usr/lib64", f"-L{OLD_LOADER.parent}",
             "-idirafter", "/usr/include", "-DSYS_seccomp=317", "-DSECCOMP_SET_MODE_FILTER=1",
             "-DSECCOMP_RET_KILL_PROCESS=0x80000000",
             f"-Wl,--dynamic-linker={OLD_LOADER},--disable-new-dtags,-rpath={OLD_LOADER.parent}"]
needs_old = pytest.mark.skipif(not OLD_ROOT.exists(),
                               reason="needs glibc 2.17: tests/runtimes/install")
PLAIN = {"PATH": "/usr/bin:/bin", "LAST": "1"}
PLUGIN = """
    #include <stdlib.h>
    #include "heap/keep.h"
    void plugin_make(void) { for (int i = 0; i < 700; i++) KEEP(malloc(10)); }
    void plugin_release(void *block) { free(block); KEEP(0); }"""
GREETER = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) { puts(getenv("LD_PRELOAD") ?: getenv("SEP_HEAP") ?: "hello"); }"""


def build_hazards(directory, *flags):
    build(directory / "plugin.so", "-shared", "-fPIC", "-Wl,-z,now", *flags, source=PLUGIN)
    return build(directory / "hazards", "-w", "-pthread", "-Wl,-z,now", PROGRAMS / "heap/hazards.c",
                 "-ldl", *flags)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return build_hazards(tmp_path_factory.mktemp("new"))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return build_hazards(tmp_path_factory.mktemp("old"), *OLD_FLAGS)


@pytest.fixture(params=["new", pytest.param("old", marks=needs_old)])
def hazards(request):
    """The program, on this machine's glibc or on 2.17."""
    return request.getfixturevalue(request.param)


def same_as_plain(*command, **options):
    plain, profiled = run(*command, **options), heap("--", *command, **options)
    assert profiled.stdout == plain.stdout
    assert re.sub("(?m)^sepctl: .*\n", "", profiled.stderr) == plain.stderr
    return plain.stdout


@needs_old
@pytest.mark.parametrize("name", ["heap", "jvm", "itt"])
def test_the_libraries_need_only_glibc_2_17(name):
    library = Path(SEPCTL).parent / f"preload/{name}.so"
    needed = re.findall(r"Name: (\S+)", run("readelf", "-V", library).stdout)
    assert needed and all(re.fullmatch(r"GLIBC_2\.(\d|1[0-7])(\.\d)?", text) for text in needed)
    listing = run(OLD_LOADER, "--library-path", OLD_LOADER.parent, library,
                  env={"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"})
    assert listing.stderr == "" and "not found" not in listing.stdout


@pytest.mark.parametrize("scene", ["strict", "strict_thread"])
@pytest.mark.parametrize("options", [[], ["--sample", "1"]], ids=["exact", "sampled"])
def test_recording_needs_no_system_call(hazards, scene, options):
    # With one arena, the allocator of a new thread needs none either.
    result = heap(*options, hazards, scene, hazards.parent / "plugin.so",
                  env={**os.environ, "MALLOC_ARENA_MAX": "1"})
    found = rows()
    assert result.stdout == "alive\n"
    assert figures(found["brief"], "samples", "leaked_bytes") == (300000, 0)
    assert found["plugin_make"]["samples"] == pytest.approx(700, abs=2)


def test_a_program_sleeps_while_it_waits_for_sepctl(new):
    with subprocess.Popen([SEPCTL, "heap", "-q", new, "endless"],
                          stdout=subprocess.PIPE) as process:
        program = int(process.stdout.readline())
        try:
            process.send_signal(signal.SIGSTOP)
            wait_until(lambda: ") S " in Path(f"/proc/{program}/stat").read_text(), seconds=20)
        finally:
            os.kill(program, signal.SIGKILL)
            process.send_signal(signal.SIGCONT)


def test_a_large_environment_stays_off_a_small_stack(hazards):
    result = heap("-o", Path.cwd() / "run.sep", hazards, "many_variables", cwd=hazards.parent)
    assert result.stdout.count("A19999=1") == 4 and "LD_PRELOAD" not in result.stdout
    assert rows("run.sep")["brief"]["samples"] == 4


def test_a_thread_that_is_cancelled_in_system_leaves_no_variables(new):
    same_as_plain(new, "cancelled_shell", env=PLAIN)


@needs_old
def test_itt_tasks_under_glibc_2_17():
    itt = RUNTIMES / "itt"
    program = build("tasks", "-I", itt / "include", *itt.glob("lib*/libittnotify.a"), "-pthread",
                    "-ldl", "-lrt", *OLD_FLAGS, source="""
        #include <ittnotify.h>
        #include <gnu/libc-version.h>
        #include <stdio.h>
        #include "spin.h"
        SPINNER(work)
        int main(void) {
            __itt_domain *domain = __itt_domain_create("example");
            __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create("task"));
            work(0.1);
            __itt_task_end(domain);
            puts(gnu_get_libc_version());
        }""")
    assert run(SEPCTL, "record", "-q", "--itt", program.resolve()).stdout == "2.17\n"
    assert ("task", "work") in rows(by="mark,function")


def test_the_children_of_a_filtered_program_are_left_alone(new):
    assert same_as_plain(new, "filtered_family", "/bin/echo", "child") == "child\n0\n"
    assert rows()["brief"]["samples"] == 1 and "under a seccomp filter" in notes()


def test_a_child_needs_no_lock_of_the_loaders(hazards):
    heap(hazards, "fork_under_lock")
    assert rows()["brief"]["samples"] == 1


def test_little_of_the_callers_stack_is_used(hazards):
    command = hazards, "stacks", hazards.parent / "plugin.so"
    for plain, profiled in zip(run(*command).stdout.split(), heap(*command).stdout.split(),
                               strict=True):
        assert int(profiled) - int(plain) < 800
    (row,) = report("--function", "brief", by="stack")["rows"]
    assert "main" in row["stack"] and row["stack"][-2:] == ["on_signal", "brief"]


def test_a_plugin_that_binds_to_libc_first(hazards):
    heap(hazards, "deepbind", hazards.parent / "plugin.so", "and free")
    assert figures(rows()["plugin_make"], "samples", "leaked_bytes") == (700, 7000)
    assert figures(rows()["host_make"], "samples", "leaked_bytes") == (500, 0)


def test_such_a_plugin_beside_another_allocator(new):
    heap("env", "LD_PRELOAD=libjemalloc.so.2", new, "deepbind", new.parent / "plugin.so")
    assert rows()["plugin_make"]["samples"] == 700


def test_libcs_allocator_by_its_other_names(hazards):
    heap(hazards, "direct")
    assert figures(rows()["direct"], "samples", "bytes", "leaked_bytes") == (2, 120, 0)
    assert rows()["host_make"]["leaked_bytes"] == 0


def test_another_namespace_is_said_to_be_missing(new):
    same_as_plain(new, "namespace", "$ORIGIN/plugin.so")
    assert "hazards called dlmopen" in notes()


def test_an_exec_that_goes_round_libc_is_said_to_be_missing(new):
    heap(new, "bare_exec", "/bin/sh", "-c", f"{SEPCTL} mark x; {SEPCTL} pause")
    assert "hazards became another program" in notes()


@pytest.mark.parametrize("compiler, kind", [
    ("g++", "address"), ("g++", "leak"), ("g++", "thread"), ("clang++", "address"),
    ("clang++", "thread"), ("clang++", "memory"), ("g++", "undefined")])
def test_sanitized_programs_run_and_are_counted(compiler, kind):
    program = build("checked", f"-fsanitize={kind}", compiler=compiler, source="""
        #include <stdlib.h>
        #include <unistd.h>
        #include "heap/keep.h"
        extern "C" const char *__asan_default_options() { return "exitcode=9"; }
        extern "C" __attribute__((noinline)) void work() {
            free(KEEP(malloc(100)));
            delete (int *)KEEP(new int);
        }
        int main() { work(); work(); execlp("echo", "echo", "done", NULL); }""")
    assert same_as_plain(f"./{program}") == "done\n"
    assert figures(rows()["work"], "samples", "bytes", "leaked_bytes") == (4, 208, 0)


@pytest.mark.parametrize("link", [[], ["-static-libasan"]], ids=["shared", "static"])
def test_a_sanitizer_still_finds_what_it_would(link):
    program = build("faulty", "-fsanitize=address", *link, compiler="g++", source="""
        #include <stdlib.h>
        #include "heap/keep.h"
        int main(int count, char **) {
            count > 1 ? free(KEEP(new int)) : (void)KEEP(malloc(77));
        }""")
    heap("env", "-i", "sh", "-c", f"./{program} 2>leak; ./{program} x 2>mismatch", status=1)
    assert re.search(r"leak of 77 byte.*\n.*#0 .*malloc.*\n.*#1 .* in main",
                     Path("leak").read_text())
    assert "alloc-dealloc-mismatch" in Path("mismatch").read_text()
    assert rows("--process", "faulty")["main"]["bytes"] == 81


@pytest.mark.parametrize("preload", [{}, {"LD_PRELOAD": ""}, {"LD_PRELOAD": "libz.so.1"}])
def test_the_environment_is_the_users(preload):
    # The option is for a sanitized sepctl, which has the preloaded library too.
    environment = {**preload, **PLAIN, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    same_as_plain("env", env=environment)
    script = """env; env -i env; ls /proc/self/fd; ldd /bin/true | wc -l
        grep -c libz /proc/$$/maps; tr '\\0' '\\n' </proc/$$/environ | grep ."""
    same_as_plain("bash", "-c", script, env=environment)


def test_every_way_to_start_a_program_hides_the_variables_and_is_followed(hazards):
    same_as_plain(hazards, "launches", cwd=hazards.parent, env=PLAIN)
    assert rows(max(hazards.parent.glob("r*.sep")))["brief"]["samples"] == 8
    assert "missing" not in notes(max(hazards.parent.glob("r*.sep")))


@pytest.mark.parametrize("root", [Path("/"), pytest.param(OLD_ROOT, marks=needs_old)],
                         ids=["new", "old"])
def test_a_program_that_is_started_by_naming_its_loader(root):
    same_as_plain("env", root / "lib64/ld-linux-x86-64.so.2", "--library-path", root / "lib64",
                  root / "usr/bin/getconf", "PAGESIZE")
    assert "missing" not in notes()


@pytest.mark.parametrize("compiler, flag",
                         [("gcc", "-m32"), ("musl-gcc", "-O2"), ("gcc", "-static")])
def test_descendants_that_cannot_take_the_library_never_meet_it(compiler, flag):
    program = build("other", flag, compiler=compiler, source=GREETER).resolve()
    Path("script").write_text(f"#!{program}\n")
    Path("script").chmod(0o755)
    assert same_as_plain("sh", "-c", "./other; env ./script") == "hello\nhello\n"
    assert re.search("missing: (other, script|script, other) did not load", notes())


@needs_root
@pytest.mark.parametrize("wrapper, is_followed", [
    ("unshare -Urpf --mount-proc", False), ("unshare -Ur", False), ("unshare -pf", True),
    ("setpriv --reuid 65534 --regid 65534 --clear-groups", False), ("setpriv --euid 65534", False),
    ("setpriv --bounding-set -all", True)])
def test_no_loader_complains_in_another_namespace_or_as_another_user(wrapper, is_followed):
    assert same_as_plain(*wrapper.split(), "/bin/echo", "hello") == "hello\n"
    assert ("echo" in rows(by="process")) == is_followed
    assert ("missing" in notes()) != is_followed


@needs_root
def test_no_loader_complains_in_another_root():
    for name in ["/bin/echo", *re.findall(r"/\S+", run("ldd", "/bin/echo").stdout)]:
        Path("root" + name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, "root" + name)
    assert same_as_plain("/usr/sbin/chroot", "root", "/bin/echo", "hello") == "hello\n"
    assert "echo did not load" in notes()


def test_a_descendant_that_outlives_the_recording_starts_programs_plainly():
    program = build("greeter", source=GREETER)
    os.mkfifo("go")
    script = f"(read -r word <go; ./{program}; echo end) >output 2>&1 &"
    subprocess.run([SEPCTL, "heap", "-q", "sh", "-c", script], check=True, timeout=180)
    Path("go").write_text("\n")
    wait_until(lambda: "end" in Path("output").read_text())
    assert Path("output").read_text() == "hello\nend\n"
