"""Steering the profiler from inside a program: sep/marks.h and ITT."""
import contextlib
import hashlib
import os
import socket
import subprocess

import pytest

from sep import (ROOT, RUNTIMES, SEPCTL, build, needs_root, record, report, run, samples, sepctl,
                 wait_until)

ITT = RUNTIMES / "itt"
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


@pytest.mark.statistical
def test_regions_and_pauses_under_record():
    check_regions(record("run.sep", build_marked(), options=["--paused"]))


@pytest.mark.statistical
def test_regions_and_pauses_under_start():
    program = build_marked()
    sepctl("start", "--paused", "-F", 5000, "-p", os.getpid())
    try:
        run(program)
    finally:
        sepctl("stop")
    check_regions("r000.sep")


@pytest.mark.statistical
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
@pytest.mark.statistical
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


STEERED = OWN + """
    #include <stdio.h>
    #include <unistd.h>
    #include "spin.h"
    SPINNER(work)
    int main(int argc, char **argv) {
        if (argc > 2) {
            pid_t parent = getpid();
            if (fork()) return 0;
            while (getppid() == parent) usleep(1000);
        }
        puts("ready");
        fflush(stdout);
        getchar();
        sep_resume();
        sep_mark(argv[1]);
        work(0.03);
    }"""


def check_steered(path, name):
    result = report(path, by="mark,function")
    assert samples(result, function="work") == samples(result, function="work", mark=name) > 0


def test_each_program_reaches_its_own_collector():
    program = build_marked(STEERED)
    with contextlib.ExitStack() as running:
        for name in "one", "two":
            recorder = running.enter_context(subprocess.Popen(
                [SEPCTL, "record", "-q", "--paused", "-o", name, "sh", "-c",
                 f"{program} {name}; true"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            recorder.stdout.readline()
    check_steered("one", "one")
    check_steered("two", "two")


def test_a_daemon_reaches_its_collector_and_a_bystander_does_not():
    program = build_marked(STEERED)
    with subprocess.Popen([SEPCTL, "record", "-q", "--paused", "-o", "run.sep", "sh", "-c",
                           f"{program} daemon detach | cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        run(program, "bystander", input="")
        assert sepctl("status").stdout.startswith("paused")
        recorder.communicate()
    check_steered("run.sep", "daemon")


def test_a_program_with_the_first_header_still_reaches_its_collector():
    """That header knows one name: the prefix and the session."""
    program = build_marked(STEERED.replace("sep_resume();", """
        char name[SEP_MARKS_NAME_ROOM];
        sprintf(name, "sepctl/marks/%s", getenv("SEP_SESSION"));
        long fd = sep_marks_connect_to(name, 0), asking = sep_marks_connect_to(name, 0);
        sep_marks_link = sep_marks_link_for(fd);
        sep_marks_send_on(asking, SEP_MARKS_RESUME, 0);
        sep_marks_wait(asking);"""))
    check_steered(record("run.sep", program, "old", options=["--paused"], input=""), "old")


@needs_root
def test_another_users_program_does_not_pile_up_connections():
    program = build_marked("""
        #include <sep/marks.h>
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 200; i++) { sep_mark("x"); usleep(1000); }
            return dup(0) > 10;
        }""")
    sepctl("start", "-p", os.getpid())
    try:
        with open(program) as held:
            run(f"/proc/self/fd/{held.fileno()}", pass_fds=[held.fileno()], user=65534, cwd="/")
    finally:
        sepctl("stop")


@contextlib.contextmanager
def taken_by_another_user(names, listening):
    """Sockets with these names, which belong to whoever makes them listen."""
    with contextlib.ExitStack() as sockets:
        os.seteuid(65534)
        try:
            for name in names:
                taken = sockets.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                taken.bind("\0" + name)
                if listening:
                    taken.listen(0)
        finally:
            os.seteuid(0)
        yield


def session_names():
    session = os.environ["SEP_SESSION"]
    return [f"sepctl/marks/{session}", f"sepctl/marks/all:{session}",
            *("sepctl/" + hashlib.sha1(text.encode()).hexdigest()
              for text in (session, session + "/record"))]


@needs_root
@pytest.mark.parametrize("listening", [True, False])
def test_another_user_cannot_block_start(listening):
    program = build_marked(STEERED)
    try:
        with taken_by_another_user(session_names(), listening):
            assert "no collection" in sepctl("status", status=1).stderr
            sepctl("start", "--paused", "-p", os.getpid())
            run(program, "mine", input="")
            assert "already running" in sepctl("start", status=1).stderr
        assert "already running" in sepctl("start", status=1).stderr
    finally:
        sepctl("stop")
    check_steered("r000.sep", "mine")


@needs_root
def test_another_user_cannot_come_between_a_command_and_its_collector():
    script = f"'{SEPCTL}' resume && '{SEPCTL}' pause && {build_marked(STEERED)} mine"
    with subprocess.Popen(["sh", "-c", 'read go; exec "$@"', "sh", SEPCTL, "record", "-q",
                           "--paused", "sh", "-c", script], stdin=subprocess.PIPE) as recorder:
        own = [f"sepctl/{kind}/{recorder.pid}:{os.environ['SEP_SESSION']}"
               for kind in ("marks", "control")]
        with taken_by_another_user(own + session_names(), listening=True):
            recorder.communicate(b"\n")
    assert recorder.returncode == 0
    check_steered("r000.sep", "mine")
