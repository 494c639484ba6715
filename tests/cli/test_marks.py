"""Steering the profiler from inside a program: sep/marks.h and ITT."""
import os
import subprocess
from pathlib import Path

import pytest

from sep import ROOT, SEPCTL, build, needs_root, record, report, run, samples, sepctl, wait_until

ITT = Path(os.environ.get("SEP_RUNTIMES", ROOT / "build/runtimes")) / "itt"
WORK = """
    #include <pthread.h>
    #include "spin.h"
    SPINNER(work)
    SPINNER(unwanted)
    static void *bystander(void *unused) { work(0.12); return unused; }
    int main(void) {
        pthread_t thread;
        unwanted(0.02);
        RESUME();
        BEGIN("outer");
        pthread_create(&thread, 0, bystander, 0);
        work(0.06);
        for (int i = 0; i < 20; i++) { BEGIN("inner"); work(0.009); END(); }
        END();
        pthread_join(thread, 0);
        PAUSE();
        unwanted(0.02);
        return 0;
    }"""
OWN = """
    #include <sep/marks.h>
    #define PAUSE sep_pause
    #define RESUME sep_resume
    #define BEGIN sep_begin
    #define END sep_end
"""


def build_marked(source=OWN + WORK, *flags, **options):
    return build("marked", "-pthread", "-I", ROOT / "include", *flags, source=source,
                 **options).resolve()


def check_regions(path):
    result = report(path, "--process", "marked", by="mark,function")
    assert samples(result, function="unwanted") == 0
    for mark, seconds in (("outer", 0.06), ("inner", 0.18), (None, 0.12)):
        assert samples(result, function="work", mark=mark) == \
            pytest.approx(samples(result, function="work") * seconds / 0.36, rel=0.3)
    assert samples(result, function="work") > 500


def test_regions_and_pauses_under_record():
    check_regions(record("run.sep", build_marked(), options=["--paused"]))


def test_regions_and_pauses_under_start():
    program = build_marked()
    sepctl("start", "--paused", "-F", 5000, "-p", os.getpid())
    try:
        run(program)
    finally:
        sepctl("stop")
    check_regions("r000.sep")


def test_regions_and_pauses_under_a_record_that_did_not_start_the_program():
    program = build_marked()
    with subprocess.Popen([SEPCTL, "record", "-q", "--paused", "-F", "5000", "-p",
                           str(os.getpid())]):
        try:
            wait_until(lambda: not sepctl("status", status=None).returncode)
            run(program)
        finally:
            sepctl("stop")
    check_regions("r000.sep")


@pytest.mark.parametrize("compiler, standard", [("gcc", "c99"), ("clang++", "c++11")])
def test_without_a_profiler_the_header_is_harmless(compiler, standard):
    run(build_marked("""
        #include <errno.h>
        #include <sep/marks.h>
        int main(void) {
            errno = 42;
            for (int i = 0; i < 1000000; i++) { sep_begin("x"); sep_end(); }
            sep_pause(); sep_resume(); sep_mark("x");
            return errno != 42;
        }
        """, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", compiler=compiler))


def test_signals_do_not_cut_short_the_wait_for_a_pause():
    """The collector is stopped for three ticks of a timer."""
    record("run.sep", build_marked("""
        #include <sep/marks.h>
        #include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        static volatile int ticks;
        static void tick(int number) { if (++ticks == 3) kill(getppid(), SIGCONT); }
        static int is_stopped(void) {
            char path[64], state = 0;
            sprintf(path, "/proc/%d/stat", getppid());
            FILE *file = fopen(path, "r");
            return fscanf(file, "%*d %*s %c", &state) + fclose(file) && state == 'T';
        }
        int main(void) {
            signal(SIGALRM, tick);
            kill(getppid(), SIGSTOP);
            while (!is_stopped()) usleep(1000);
            ualarm(5000, 5000);
            sep_pause();
            int seen = ticks;
            while (ticks < 3) pause();
            return seen < 3;
        }"""))


def test_a_reused_descriptor_is_never_written_to():
    program = build_marked("""
        #include <sep/marks.h>
        #include <sys/socket.h>
        #include <unistd.h>
        #include "spin.h"
        int main(void) {
            int pair[2]; char byte;
            sep_mark("before");
            for (int fd = 3; fd < 64; fd++) close(fd);
            if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) return 2;
            sep_mark("after");
            SPIN(0.02);
            return recv(pair[1], &byte, 1, MSG_DONTWAIT) != -1;
        }""")
    assert samples(report(record("run.sep", program), by="mark"), mark="after") > 50


@needs_root
def test_another_user_cannot_pause_a_collection(tmp_path):
    program = build_marked("#include <sep/marks.h>\nint main(void) { sep_pause(); }")
    sepctl("start", "-p", os.getpid())
    try:
        with open(program) as held:
            subprocess.run([f"/proc/self/fd/{held.fileno()}"], pass_fds=[held.fileno()],
                           user=65534, cwd="/", check=True)
        assert sepctl("status").stdout.startswith("running")
        run(program)
        assert sepctl("status").stdout.startswith("paused")
    finally:
        sepctl("stop")


@pytest.mark.skipif(not ITT.exists(), reason="needs Intel's ITT library: tests/runtimes/install")
def test_a_program_instrumented_with_itt():
    source = """
        #include <ittnotify.h>
        #define DOMAIN __itt_domain_create("example")
        #define PAUSE() __itt_pause()
        #define RESUME() __itt_resume()
        #define BEGIN(name) do { __itt_domain *domain = DOMAIN; __itt_task_begin(domain, \\
            __itt_null, __itt_null, __itt_string_handle_create(name)); } while (0)
        #define END() do { __itt_domain *domain = DOMAIN; __itt_task_end(domain); } while (0)
        #define UNNAMED() do { __itt_domain *domain = DOMAIN; \\
            __itt_task_begin_fn(domain, __itt_null, __itt_null, main); __itt_task_end(domain); \\
            __itt_task_begin_ex(domain, 0, 0, __itt_null, __itt_null, 0); \\
            __itt_task_end_ex(domain, 0, 0); } while (0)
        """ + WORK.replace("pthread_create", "UNNAMED(); pthread_create")
    program = build_marked(source, "-I", ITT / "include", *ITT.glob("lib*/libittnotify.a"), "-ldl")
    check_regions(record("run.sep", program, options=["--paused", "--itt"]))
    plain = report(record("plain.sep", program), by="mark,function")
    assert samples(plain, mark=None) == plain["samples"] and samples(plain, function="unwanted")
