"""Signals, job control, closed descriptors and the way that sepctl ends."""
import contextlib
import os
import pty
import resource
import select
import signal
import subprocess
from pathlib import Path

import pytest

from sep import SEPCTL, build, report, run, samples, sepctl, wait_until

WRAPPERS = [["record", "-q"], ["heap", "-q"], ["stat", "-e", "task-clock"]]
each_wrapper = pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda words: words[0])
WAITER = ["sh", "-c", "echo $$ >new; mv new pid; exec sleep 100"]


@contextlib.contextmanager
def job(*command, **options):
    """A process group, as a shell would make it."""
    with subprocess.Popen([str(word) for word in command], process_group=0, text=True,
                          **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def on_a_terminal(*command):
    """The leader of a session, and the keyboard of its terminal."""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=terminal, stdout=terminal,
            stderr=terminal) as leader:
        os.close(terminal)
        try:
            yield leader, keys
        finally:
            leader.kill()


def waiter_pid():
    wait_until(Path("pid").exists)
    return int(Path("pid").read_text())


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@pytest.mark.parametrize("wrapper", [*WRAPPERS, ["bench"]], ids=lambda words: words[0])
def test_ctrl_c_ends_a_shells_loop(wrapper):
    command = [WAITER[2]] * 2 if wrapper == ["bench"] else WAITER
    loop = 'for i in 1 2; do "$@"; touch went_on; break; done'
    with job("bash", "-c", loop, "bash", SEPCTL, *wrapper, *command) as shell:
        waiter_pid()
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.wait(60) == -signal.SIGINT
    assert not Path("went_on").exists()


def test_ctrl_c_in_top_is_a_signal():
    with on_a_terminal(SEPCTL, "top", "-p", str(os.getpid()), "-d", "0.05") as (top, keys):
        shown = b""
        while b"\033[?1049h" not in shown:
            shown += os.read(keys.fileno(), 4096)
        keys.write(b"\003")
        assert top.wait(60) == -signal.SIGINT


@each_wrapper
def test_sepctl_dies_as_its_command_did_but_dumps_no_core(wrapper):
    def allow_cores():
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))
    with job(SEPCTL, *wrapper, "sh", "-c", "ulimit -c 0; kill -ABRT $$",
             preexec_fn=allow_cores) as process:
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED)
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGABRT)
    sepctl(*wrapper, "sh", "-c", "exit 130", status=130)


@each_wrapper
def test_signals_are_passed_on(wrapper):
    numbers = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGHUP, signal.SIGWINCH,
               signal.SIGPIPE, signal.SIGABRT, signal.SIGRTMIN + 3, signal.SIGINT]
    listener = build("listener", source=r"""
        #include <signal.h>
        #include <stdio.h>
        int main(void) {
            sigset_t all;
            sigfillset(&all);
            sigprocmask(SIG_BLOCK, &all, 0);
            for (int number = 0; printf("%d\n", number), fflush(stdout), number != SIGINT;)
                sigwait(&all, &number);
            return 5;
        }""").resolve()
    with job(SEPCTL, *wrapper, listener, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "0\n"
        for number in numbers:
            process.send_signal(number)
            wait_until(lambda: select.select([process.stdout], [], [], 0)[0], seconds=20)
            assert process.stdout.readline() == f"{int(number)}\n"
        assert process.wait(60) == 5


@each_wrapper
def test_what_the_command_sends_does_not_come_back(wrapper):
    sender = build("sender", source="""
        #include <signal.h>
        #include <unistd.h>
        int main(void) {
            sigset_t all;
            int count = 0, parent = getppid();
            sigfillset(&all);
            sigprocmask(SIG_BLOCK, &all, 0);
            if (!fork()) kill(0, SIGRTMIN), kill(parent, SIGRTMIN), sleep(3), _exit(0);
            kill(0, SIGRTMIN), kill(parent, SIGRTMIN), kill(0, SIGTERM);
            sigdelset(&all, SIGTERM);
            sigdelset(&all, SIGCHLD);
            while (sigtimedwait(&all, 0, &(struct timespec){ 1 }) > 0) count++;
            return 40 + count;
        }""").resolve()
    run("setsid", "-w", SEPCTL, *wrapper, sender, status=42)


@each_wrapper
def test_a_signal_to_the_group_arrives_once(wrapper):
    # Real-time signals queue, and the lowest comes first.
    counter = build("counter", source=r"""
        #include <signal.h>
        #include <stdio.h>
        int main(void) {
            sigset_t all;
            int count = 0;
            sigfillset(&all);
            sigprocmask(SIG_BLOCK, &all, 0);
            puts("ready"), fflush(stdout);
            while (sigwaitinfo(&all, 0) == SIGRTMIN) count++;
            return count;
        }""").resolve()
    with job(SEPCTL, *wrapper, counter, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        for send in os.killpg, os.kill, os.killpg:
            send(process.pid, signal.SIGRTMIN)
        process.send_signal(signal.SIGRTMIN + 1)
        assert process.wait(60) == 3


def test_a_command_in_a_group_of_its_own_still_gets_ctrl_c():
    with on_a_terminal(SEPCTL, "record", "-q", "timeout", "100", *WAITER) as (leader, keys):
        waiter_pid()
        keys.write(b"\003")
        assert leader.wait(20) == -signal.SIGINT


def test_the_command_learns_that_its_terminal_has_gone():
    with on_a_terminal(SEPCTL, "record", "-q", *WAITER) as (leader, keys):
        waiter_pid()
        keys.close()
        assert leader.wait(20) == -signal.SIGHUP
    assert report()["complete"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_job_stops_and_goes_on_as_one(send):
    with job(SEPCTL, "record", "-q", *WAITER) as process:
        command = waiter_pid()
        for _ in range(2):
            send(process.pid, signal.SIGTSTP)
            wait_until(lambda: state(command) == state(process.pid) == "T", seconds=20)
            send(process.pid, signal.SIGCONT)
            wait_until(lambda: state(command) == state(process.pid) == "S", seconds=20)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize("before", ["", "echo |"])
def test_a_command_that_suspends_itself_gives_the_terminal_back(before):
    def statuses(wrapper):
        script = (f"{before} {wrapper} sh -c 'kill -TSTP $$; exit 3'; echo $? >statuses;"
                  " fg; echo $? >>statuses")
        with on_a_terminal("bash", "-mc", script) as (shell, _):
            shell.wait(20)
        return [min(int(status), 128) for status in Path("statuses").read_text().split()]
    assert statuses(f"'{SEPCTL}' record -q") == statuses("") == [128, 3]


def test_a_command_that_is_stopped_from_outside_is_still_recorded():
    with job(SEPCTL, "record", "-q", *WAITER):
        command = waiter_pid()
        os.kill(command, signal.SIGSTOP)
        wait_until(lambda: state(command) == "T")
        assert sepctl("status").stdout.startswith("running")


@each_wrapper
def test_the_command_inherits_what_sepctl_did(wrapper):
    def arrange():
        for number in signal.SIGCHLD, signal.SIGPIPE, signal.SIGHUP, signal.SIGINT:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 900))
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        os.umask(0o027)
        os.nice(1)
        os.close(0)
    fields = "^(Sig(Blk|Ign)|Umask|Cpus_allowed|Max )"
    for command in (["grep", "-hE", fields, "/proc/self/status", "/proc/self/limits"], ["nice"],
                    ["sh", "-c", "test -e /proc/self/fd/0 || echo closed"]):
        assert sepctl(*wrapper, "--", *command, preexec_fn=arrange).stdout == \
            run(*command, preexec_fn=arrange).stdout != ""


@pytest.mark.parametrize("status", [0, 7])
@pytest.mark.parametrize("wrapper", [["record"], ["record", "--format", "json"], WRAPPERS[2]])
def test_a_closed_pipe_does_not_replace_the_commands_status(wrapper, status):
    reading, writing = os.pipe()
    os.close(reading)
    with job(SEPCTL, *wrapper, "sh", "-c", f"exit {status}", stdout=writing,
             stderr=writing) as process:
        os.close(writing)
        assert process.wait(60) == status


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_output_that_cannot_be_written_is_an_error(phases_recording, redirection):
    for words in (f"report {phases_recording}", "--version", "report --help",
                  f"annotate {phases_recording} --function second", "record --format csv true"):
        result = run("sh", "-c", f"'{SEPCTL}' {words} {redirection}", status=1)
        assert "cannot write" in result.stderr
    run("sh", "-c", f"'{SEPCTL}' stat -e task-clock true 2{redirection}", status=1)
    run("sh", "-c", f"'{SEPCTL}' record true {redirection}")


@pytest.fixture
def stuck():
    """An environment in which naming makes the file `naming`, and then never ends."""
    library = build("stuck.so", "-shared", "-fPIC", source="""
        #include <fcntl.h>
        #include <unistd.h>
        void *dwarf_begin_elf(void) { for (creat("naming", 0600);;) pause(); }""").resolve()
    return {**os.environ, "LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def check_that_resolve_finishes():
    assert samples(report("r000.sep"), function="second")
    sepctl("resolve", "r000.sep")
    assert samples(report("r000.sep"), function="second")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_naming_can_be_interrupted(stuck, phases, number):
    with job(SEPCTL, "record", phases, 0.02, env=stuck, stderr=subprocess.PIPE) as process:
        wait_until(Path("naming").exists)
        process.send_signal(number)
        assert process.wait(20) == -number
        assert "sepctl resolve r000.sep" in process.stderr.read()
    check_that_resolve_finishes()


def test_a_second_ctrl_c_leaves_a_readable_recording(stuck, phases):
    with job(SEPCTL, "record", "sh", "-c", f"{phases} 0.02; {WAITER[2]}", env=stuck) as process:
        waiter_pid()
        os.killpg(process.pid, signal.SIGINT)
        wait_until(Path("naming").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    check_that_resolve_finishes()


def test_an_interrupted_stop_ends_the_collector(stuck, phases):
    sepctl("start", "-p", os.getpid(), env=stuck)
    collector = os.pidfd_open(int(sepctl("status").stdout.split("pid ")[1].split(",")[0]))
    try:
        run(phases, 0.02)
        with job(SEPCTL, "stop") as stop:
            wait_until(Path("naming").exists)
            stop.send_signal(signal.SIGINT)
            assert stop.wait(20) == -signal.SIGINT
        assert select.select([collector], [], [], 20)[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(collector, signal.SIGKILL)
        os.close(collector)
    check_that_resolve_finishes()
