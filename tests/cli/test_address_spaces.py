"""Which file was at an address, in which process, at the time of the sample."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, report, run, samples, sepctl, share
from symbols import assert_spins_in, functions_in, notes, profile, spinner, symbol_ranges

IDENTITIES = pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])


def twins(*flags, **options):
    """Programs `a` and `b`, with `spin_a` and `spin_b` at one address."""
    first = spinner("a", "spin_a", "-no-pie", *flags, **options)
    second = spinner("b", "spin_b", "-no-pie", *flags, **options)
    assert symbol_ranges(first)["spin_a"] == symbol_ranges(second)["spin_b"]


def assert_halves(recording, first, second, by="module,function"):
    result = report(recording, by=by)
    assert share(result, **first) > 25 < share(result, **second), result["rows"][:5]
    for wanted in first, second:
        assert samples(result, function=wanted["function"]) == samples(result, **wanted)
    return result


def in_file(name, function):
    return {"module": str(Path(name).resolve()), "function": function}


def need(*command):
    if run(*command, "true", status=None).returncode:
        pytest.skip(f"{command[0]} is not allowed here")


def profile_running(program, meanwhile, *options):
    """Records a process that is older than the recording, and waits for a line to begin."""
    with subprocess.Popen([Path(program).resolve()], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        meanwhile()
        release = f"echo >&{process.stdin.fileno()}; cat <&{process.stdout.fileno()}"
        sepctl("record", "-F", 5000, "-o", "run.sep", *(options or ("-p", process.pid)), "--",
               "bash", "-c", release, pass_fds=[process.stdin.fileno(), process.stdout.fileno()])
    return "run.sep"


WAITS = 'puts("ready"); fflush(stdout); getchar()'


@IDENTITIES
@pytest.mark.parametrize("change", [lambda: os.replace("b", "a"), lambda: os.unlink("a")],
                         ids=["replaced", "deleted"])
def test_file_gone_before_the_recording(identity, change):
    twins(identity, before=WAITS)
    result = assert_spins_in(profile_running("a", change), "spin_a", never="spin_b")
    assert result["rows"][0]["module"] == str(Path("a").resolve())


def test_file_from_a_clock_that_is_ahead():
    twins("-Wl,--build-id=none", before=WAITS)
    os.utime("a", (2**32, 2**32))
    assert_spins_in(profile_running("a", lambda: os.replace("b", "a")), "spin_a")


# Waits until some process holds the file `a` open.
HELD = "until ls -l /proc/[0-9]*/fd 2>&- | grep -q \"$PWD/a$\"; do sleep 0.02; done"


@pytest.mark.statistical
@IDENTITIES
def test_file_replaced_while_recording(identity):
    twins(identity)
    # A collector that is kept from running would find the file gone, so each run waits for it.
    recording = profile("sh", "-c", f"./a; {HELD}; mv b a; ./a; {HELD}; rm a")
    result = report(recording)
    assert functions_in(result, "/a") >= {"spin_a", "spin_b"} and not notes(recording, " a (")
    in_file_a = samples(result, module=str(Path("a").resolve()))
    for function in "spin_a", "spin_b":
        assert samples(result, function=function) > in_file_a / 4


@IDENTITIES
def test_file_overwritten_in_place(identity):
    """cp keeps the inode, so the file that the collector holds is no longer the one that ran."""
    twins(identity)
    recording = profile("sh", "-c", "./a; cp b a")
    assert functions_in(report(recording), "/a") == {None}
    assert notes(recording, "build id")
    assert int(report(recording, by="module,address")["rows"][0]["address"], 16) > 0


@pytest.mark.parametrize("padding", [0, 600 << 20], ids=["small", "too large to read"])
def test_file_overwritten_with_its_size_and_time_kept(padding):
    twins("-Wl,--build-id=none", "-g0")
    for name in "ab":
        os.truncate(name, padding or os.path.getsize(name))
        os.utime(name, (1e9, 1e9))
    recording = profile("sh", "-c", f"./a; {HELD}; cp -p b a")
    assert functions_in(report(recording), "/a") == {None} and notes(recording, "has changed")


@IDENTITIES
def test_file_overwritten_between_two_runs(identity):
    twins(identity, "-g0")
    for name in "ab":
        os.utime(name, (1e9, 1e9))
    os.mkdir("kept")
    shutil.copy2("a", "kept")
    recording = profile("sh", "-c", f"./a; {HELD}; cp -p b a; ./a")
    by_pid = report(recording, by="pid,module,function")
    assert len({row["pid"] for row in by_pid["rows"] if row["function"] == "spin_b"}) == 1
    assert not samples(by_pid, function="spin_a")
    sepctl("resolve", recording, "--search-binaries", "kept")
    assert functions_in(report(recording), "/a") >= {"spin_a", "spin_b"}


def test_file_swapped_before_a_later_resolve():
    twins("-Wl,--build-id=none", "-g0")
    for name in "ab":
        os.utime(name, (1e9, 1e9))
    recording = profile("./a")
    os.replace("b", "a")
    sepctl("resolve", recording)
    assert_spins_in(recording, "spin_a", never="spin_b")


def test_file_with_the_same_build_id_and_its_code_elsewhere():
    same_id = "-Wl,--build-id=0x" + "12" * 20
    spinner("a", "spin_a", "-no-pie", same_id)
    spinner("b", "spin_b", "-no-pie", same_id, "-Wl,-Ttext-segment=0x800000")
    recording = profile("./a")
    os.replace("b", "a")
    sepctl("resolve", recording)
    assert_spins_in(recording, "spin_a", never="spin_b")


def test_file_emptied_while_recording():
    spinner("a", "spin_a")
    recording = profile("sh", "-c", "./a; : > a")
    assert functions_in(report(recording), "/a") == {None} and notes(recording, " a (")


@IDENTITIES
def test_program_that_exists_only_in_memory(identity):
    spinner("a", "spin_a", identity, seconds=0.2)
    loader = build("loader", source="""
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <sys/mman.h>
        #include <sys/sendfile.h>
        #include <unistd.h>
        int main(int argc, char **argv)
        {
            int memory = memfd_create("program", 0);
            sendfile(memory, open("a", O_RDONLY), 0, 1 << 30);
            unlink("a");
            return fexecve(memory, argv, environ);
        }""")
    assert_spins_in(profile(loader), "spin_a")


@IDENTITIES
def test_mount_namespace(identity):
    need("unshare", "-rm")
    twins(identity, seconds=0.2)
    recording = profile("unshare", "-rm", "sh", "-c", "mount --bind b a && exec ./a")
    os.unlink("b")
    assert_spins_in(recording, "spin_b", never="spin_a")


def test_container_with_its_own_root_and_pids():
    need("unshare", "-rmpf")
    Path("root/bin").mkdir(parents=True)
    spinner("root/bin/true", "contained", "-static", seconds=0.2)
    recording = profile("unshare", "-rmpf", "--root=root", "/bin/true")
    shutil.rmtree("root")
    assert_spins_in(recording, "contained")
    assert report(recording, by="pid")["rows"][0]["pid"] > 1


def test_sepctl_inside_a_pid_namespace():
    need("unshare", "-rmpf", "--mount-proc")
    spinner("a", "spin_a")
    run("unshare", "-rmpf", "--mount-proc", SEPCTL, "record", "-F", 5000, "-o", "run.sep", "./a")
    assert_spins_in("run.sep", "spin_a")


def test_pid_reuse():
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    need("unshare", "-rmpf", "--mount-proc", "sh", "-c", f"echo 500 > {last_pid}")
    twins()
    script = f"echo 500 > {last_pid}; ./a; echo 500 > {last_pid}; ./b; true"
    run("unshare", "-rmpf", "--mount-proc", SEPCTL, "record", "-F", 5000, "-o", "run.sep", "--",
        "sh", "-c", script)
    assert_halves("run.sep", {"pid": 501, "process": "a", "function": "spin_a"},
                  {"pid": 501, "process": "b", "function": "spin_b"}, by="pid,process,function")


@pytest.mark.parametrize("launch", [
    'execl("./b", "b", NULL)',
    'if (!vfork()) execl("./b", "b", NULL); wait(NULL)',
    'pthread_t t; pthread_create(&t, NULL, replace, NULL); pause()',
], ids=["exec", "vfork", "exec from a thread"])
def test_exec(launch):
    Path("launch.h").write_text("""
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static inline void *replace(void *unused) { execl("./b", "b", NULL); return 0; }""")
    spinner("b", "spin_b", "-no-pie")
    program = spinner("a", "spin_a", "-no-pie", "-include", "launch.h", after=launch)
    assert_halves(profile(program), {"process": "a", **in_file("a", "spin_a")},
                  {"process": "b", **in_file("b", "spin_b")}, by="process,module,function")


PLUGINS = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    typedef void spinner(double);
    void *library;
    spinner *load(const char *path, const char *name)
    {
        return (spinner *)dlsym(library = dlopen(path, RTLD_NOW), name);
    }
    void *second(void *first)
    {
        spinner *spin = load("./b.so", "spin_b");
        spin(0.08);
        exit(first && spin != first);
    }
    int main(void) { spinner *spin = load("./a.so", "spin_a"); pthread_t thread; %s }
"""


@pytest.mark.parametrize("body", [
    "spin(0.08); dlclose(library); second(spin);",
    "if (!fork()) { dlclose(library); second(spin); } spin(0.08); wait(0);",
    "spin(0.08); pthread_create(&thread, 0, second, 0); pthread_exit(0);",
    "if (fork()) { wait(0); second(0); } if (fork()) _exit(wait(0) < 0); spin(0.08);",
], ids=["dlclose", "child diverges", "thread outlives main", "grandchild inherits"])
def test_libraries_over_time(body):
    for name in "ab":
        build(f"{name}.so", "-shared", "-fPIC", source=f'#include "spin.h"\nSPINNER(spin_{name})')
    assert_halves(profile(build("app", source=PLUGINS % body)),
                  in_file("a.so", "spin_a"), in_file("b.so", "spin_b"))


SELF_MAPPING = """
    #define _GNU_SOURCE
    #include <fcntl.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    #define PAGE 4096
    __attribute__((aligned(PAGE), section("hot"), noipa)) void spin(void)
    { for (long i = 0, x = 1; i < 100000000; i++) __asm__ volatile("imul %%0, %%0" : "+r"(x)); }
    extern char __executable_start[];
    int main(int argc, char **argv)
    {
        long offset = (char *)spin - __executable_start;
        int fd = open(argv[0], O_RDONLY), run = PROT_READ | PROT_EXEC;
        char *code;
        %s;
        ((void (*)(void))code)();
    }
"""


@pytest.mark.parametrize("mapping", [
    "code = mmap(0, PAGE, run, MAP_PRIVATE, fd, offset)",
    "code = mmap(0, offset + PAGE, PROT_READ, MAP_PRIVATE, fd, 0) + offset;"
    "mprotect(code, PAGE, run)",
    "code = mmap(0, offset + PAGE, run, MAP_PRIVATE, fd, 0) + offset;"
    "mmap(code - PAGE, PAGE, run, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0)",
], ids=["mapped again", "made executable later", "split by another mapping"])
def test_own_loader(mapping):
    assert_spins_in(profile(build("app", source=SELF_MAPPING % mapping)), "spin")


def test_code_written_over_a_file_mapping_is_not_the_file():
    program = build("app", source=SELF_MAPPING % """
        char copy[64];
        memcpy(copy, spin, sizeof(copy));
        code = mmap(0, PAGE, run, MAP_PRIVATE, fd, offset);
        mmap(code, PAGE, run | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        memcpy(code, copy, sizeof(copy))""")
    result = report(profile(program))
    assert share(result, function=None) > 60 and share(result, function="spin") == 0


@pytest.mark.parametrize("name", ["with space", "odd\nline", "app (deleted)", "\udcff[vdso]"])
def test_odd_file_names(name):
    os.rename(spinner("a", "spin_a", before=WAITS), name)
    assert_spins_in(profile_running(name, lambda: None), "spin_a")


def test_many_short_processes():
    """Each ends within a fraction of the sampling period."""
    build("short", "-nostdlib", "-static", source="""
        __attribute__((noipa)) void brief(void)
        { for (long i = 0, x = 1; i < 100000; i++) __asm__ volatile("imul %0, %0" : "+r"(x)); }
        void _start(void) { brief(); __asm__("syscall" : : "a"(60), "D"(0)); }""")
    driver = build("driver", source="""
        #include <stdio.h>
        #include <sys/wait.h>
        #include <time.h>
        #include <unistd.h>
        #include <sys/resource.h>
        int main(void)
        {
            struct rusage used;
            for (int i = 0; i < 5000; i++, wait(0))
                if (!vfork()) execl("./short", "short", NULL);
            getrusage(RUSAGE_CHILDREN, &used);
            printf("%ld\\n", (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 +
                   (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000);
        }""")
    output = sepctl("record", "-F", 1000, "-o", "run.sep", "--", driver.resolve()).stdout
    result = report("run.sep", by="process,module,function")
    if any("short" in note["text"] and note["topic"] == "rights" for note in result["notes"]):
        pytest.skip("this user cannot sample whole CPUs")
    assert result["samples"] > 0.7 * int(output.split()[0])
    assert samples(result, process="short", function="brief") > 100
    assert samples(result, module=None) <= result["samples"] / 100


@pytest.mark.parametrize("children", ["one by one", "together"])
def test_forks_cost_no_copy_of_their_mappings(tmp_path, children):
    program = build(tmp_path / "forks", PROGRAMS / "forks.c")

    def megabytes(forks):
        command = [SEPCTL, "record", "-q", program, str(forks), "600", children]
        child = subprocess.Popen(command, env={
            **os.environ, "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":quarantine_size_mb=1"})
        return os.wait4(child.pid, 0)[2].ru_maxrss / 1024

    assert megabytes(2000) - megabytes(300) < 30
