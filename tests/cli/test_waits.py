"""--off-cpu: each thread's time adds up, and lands in the right state, call, stack and waker."""
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, report, samples, sepctl, wait_until

pytestmark = needs_root
STATES = "running", "blocked", "runnable"


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return build(tmp_path_factory.mktemp("waits") / "waits", PROGRAMS / "waits.c")


@pytest.fixture(scope="module")
def relay(waits):
    """The recording, and what the listening thread measured of itself."""
    path = waits.parent / "relay.sep"
    result = sepctl("record", "-q", "--off-cpu", "-o", path, waits, "relay", 0.2)
    return path, [float(word) for word in result.stdout.split()[1:]]


def seconds(result, **wanted):
    def matches(row):
        return all(want(row[key]) if callable(want) else row[key] == want
                   for key, want in wanted.items())
    return sum(row["weight"] for row in result["rows"] if matches(row)) / 1e9


def sees_wakes(result):
    return not any("Wake-ups" in note["text"] for note in result["notes"])


@pytest.mark.statistical
def test_a_threads_states_add_up_to_its_life(relay):
    path, (life, ran, queued) = relay
    result = report(path, "--thread", "listener", by="state,stack")
    running, blocked, runnable = (seconds(result, state=state) for state in STATES)
    # The thread read its clocks a moment before it ended.
    leaving = seconds(result, stack=lambda stack: "work" not in stack and "await_byte" not in stack)
    assert life * 0.99 - leaving <= running + blocked + runnable <= life * 1.01 + leaving
    assert running > 0.9 * ran  # which leaves out what a hypervisor steals
    assert runnable > 0.05
    if queued >= 0 and sees_wakes(result):
        assert runnable == pytest.approx(queued, rel=0.02, abs=leaving + 0.002)


def test_waits_have_their_stack_call_and_waker(relay):
    result = report(relay[0], "--event", "blocked", by="thread,stack,syscall,waker")
    rows = {row["syscall"]: row for row in reversed(result["rows"])}
    nap, listen, join = rows["clock_nanosleep"], rows["read"], rows["futex"]
    assert nap["stack"][0] == "_start" and "nap" in nap["stack"]
    assert nap["weight"] >= 0.15e9 and nap["samples"] == 1
    assert listen["thread"] == "listener" and "await_byte" in listen["stack"]
    # From glibc 2.41, a call that can be cancelled is made in a function that they all share.
    assert "read" in [name for name in listen["stack"] if "syscall_cancel" not in name][-1]
    if sees_wakes(result):
        assert (nap["waker"], nap["waker_tid"]) == ("[interrupt]", None)
        assert (listen["waker"], listen["waker_tid"]) == ("waits", nap["tid"])
        assert (join["waker"], join["waker_tid"]) == ("listener", listen["tid"])


@pytest.mark.statistical
def test_the_default_view_is_wall_clock_time(relay):
    result = report(relay[0], by="function")
    totals = {event["name"]: event["weight"] for event in result["events"]}
    assert list(totals)[0] == "wall-clock"
    assert totals["wall-clock"] == sum(totals[state] for state in STATES)
    assert result["samples"] == sum(row["samples"] for row in result["rows"])
    work = next(row for row in result["rows"] if row["function"] == "work")
    assert work["events"]["running"]["percent"] > 85
    assert "wall-clock" in sepctl("report", relay[0]).stdout


def test_a_folded_export_is_wall_clock_microseconds(relay):
    sepctl("export", relay[0], "--format", "folded", "-o", "folded")
    folded = sum(int(line.split()[-1]) for line in Path("folded").read_text().splitlines())
    assert folded / 1e6 == pytest.approx(seconds(report(relay[0])), rel=0.001)


def test_kernel_frames_are_there_when_asked_for(relay):
    result = report(relay[0], "--event", "blocked", "--kernel-waits", by="function")
    assert "schedule" in result["rows"][0]["function"]


def test_a_stretch_of_time_cuts_waits(relay):
    result = report(relay[0], "--event", "blocked", by="syscall")
    halves = [report(relay[0], "--event", "blocked", "--time", part, by="syscall")
              for part in ("0-0.1", "0.1-")]
    assert seconds(halves[0], syscall="clock_nanosleep") <= 0.1
    assert sum(map(seconds, halves)) == pytest.approx(seconds(result), rel=1e-6)


def is_asleep(pid):
    return all(") S " in stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat"))


@pytest.mark.statistical
def test_waits_that_span_both_edges_of_a_recording(waits):
    with subprocess.Popen([waits, "rarely", "0.01"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdout.read(1)
        wait_until(lambda: is_asleep(server.pid))
        sepctl("start", "--off-cpu", "-p", server.pid)
        try:
            time.sleep(0.5)
            server.stdin.write(b"x")
            server.stdout.read(1)
            sepctl("pause")
            time.sleep(0.2)
            sepctl("resume")
            time.sleep(0.5)
        finally:
            sepctl("stop")
    result = report(by="thread,state,stack,syscall")
    facts = result["recordings"][0]
    observed = (facts["duration"] - facts["paused"]) / 1e9
    for thread in "waits", "server":
        assert seconds(result, thread=thread) == pytest.approx(observed, rel=0.01)
    assert 0.005 < seconds(result, thread="server", state="running") < 0.1
    assert seconds(result, thread="server", state="blocked", syscall="futex",
                   stack=lambda stack: "await_condition" in stack) >= 0.99


@pytest.mark.parametrize("stacks", ["auto", "fp"])
@pytest.mark.statistical
def test_many_short_waits_are_all_counted(waits, stacks):
    result = sepctl("record", "-q", "--off-cpu", "--stacks", stacks, waits, "ping-pong", 5000)
    life = float(result.stdout.split()[1])
    whole = report(by="pid")
    assert whole["recordings"][0]["lost_switches"] == 0
    assert all(row["weight"] / 1e9 >= life * 0.99 for row in whole["rows"])
    assert report("--event", "blocked,runnable", by="pid")["samples"] >= 10000
    blocked = report("--event", "blocked", by="syscall,stack")
    # Most of these come from lean samples, where the machine is quick enough for a storm.
    in_read = samples(blocked, syscall="read", stack=lambda stack: "await_byte" in stack and (
        stacks == "fp" or stack[0] == "_start"))
    assert in_read >= 0.99 * blocked["samples"] - whole["recordings"][0]["lost_wait_stacks"]
    assert Path("r000.sep").stat().st_size < 100_000 + 10000 * 20


def test_lost_stacks_cost_no_time(waits):
    with subprocess.Popen([SEPCTL, "record", "-q", "--off-cpu", "sh", "-c",
                           f"echo; read line; exec {waits} ping-pong 5000"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as collector:
        collector.stdout.readline()
        collector.send_signal(signal.SIGSTOP)
        collector.stdin.close()
        life = float(collector.stdout.readline().split()[1])
        collector.send_signal(signal.SIGCONT)
    result = report("--process", "waits", by="pid")
    assert any("no stack" in note["text"] for note in result["notes"])
    assert result["recordings"][0]["lost_switches"] == 0
    assert all(row["weight"] / 1e9 >= life * 0.99 for row in result["rows"])


@pytest.fixture(scope="module")
def wakers(tmp_path_factory):
    return build(tmp_path_factory.mktemp("wakers") / "wakers", PROGRAMS / "wakers.c")


@pytest.mark.parametrize("channel", ["tcp", "udp", "tcp-epoll", "unix", "pipe-epoll", "futex"])
@pytest.mark.statistical
def test_the_waker_is_the_sender_and_a_timer_is_an_interrupt(wakers, channel):
    sepctl("record", "-q", "--off-cpu", wakers, channel)
    result = report("--event", "blocked", by="thread,waker,stack")
    if not sees_wakes(result):
        assert {row["waker"] for row in result["rows"]} == {None}
        return
    for thread, peer in ("client", "server"), ("server", "client"):
        waits = samples(result, thread=thread, stack=lambda stack: "await_peer" in stack)
        assert samples(result, thread=thread, waker=peer,
                       stack=lambda stack: "await_peer" in stack) > 0.9 * waits > 20
    assert {row["waker"] for row in result["rows"]
            if "await_timers" in row["stack"]} == {"[interrupt]"}


@pytest.fixture(scope="module")
def idlers(tmp_path_factory):
    program = build(tmp_path_factory.mktemp("idlers") / "idlers", PROGRAMS / "idlers.c")
    for scene in "alone", "awaits":
        sepctl("record", "-q", "--off-cpu", "-o", program.parent / f"{scene}.sep", program, scene)
    return program.parent


def threads(path, *options):
    return {row["thread"] for row in report(path, "--event", "blocked", *options,
                                            by="thread")["rows"]}


@pytest.mark.statistical
@pytest.mark.parametrize("scene", ["alone", "awaits"])
def test_only_threads_with_nothing_to_do_are_idle(idlers, scene):
    path = idlers / f"{scene}.sep"
    # Only wake-ups show that the worker waits for it.
    unknown = set() if sees_wakes(report(path)) else {"held-backend"}
    assert threads(path, "--idle", "only") - unknown == {"idle-parked", "idle-timer"}
    assert {"held-mutex", "held-file", "held-reply", "held-sleep",
            "held-poll"} <= threads(path, "--idle", "hide")


@pytest.mark.statistical
def test_a_main_threads_one_slow_reply_is_not_idle_beside_a_busy_thread():
    program = build("client", source="""\
        #include <pthread.h>
        #include <stdio.h>
        static void *spin(void *unused) { for (;;); }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, NULL, spin, NULL);
            return getc(popen("sleep 0.4; echo", "r")) == EOF;
        }""")
    sepctl("record", "-q", "--off-cpu", "-o", "run.sep", program.resolve())
    assert "client" not in threads("run.sep", "--idle", "only")


def test_idle_time_and_the_rest_add_up(idlers):
    def by_state(*options):
        result = report(idlers / "awaits.sep", *options, by="state")
        return [round(seconds(result, state=state) * 1e9) for state in STATES]

    hidden, only = by_state("--idle", "hide"), by_state("--idle", "only")
    assert [a + b for a, b in zip(hidden, only)] == by_state() == by_state("--idle", "show")
    assert only[1] and not only[0]


@pytest.mark.parametrize("view", ["--by stack", "--tree top-down", "--total"])
def test_text_sets_idle_threads_apart_and_says_so(idlers, view):
    def text(*options):
        return sepctl("report", idlers / "alone.sep", "--event", "blocked", "--limit", 0,
                      *view.split(), *options).stdout

    def shows_parked(output):
        return re.search(r"\bpark\b", output)

    assert not shows_parked(text()) and "idle-parked" in text() and "--idle" in text()
    for options in ("--idle", "show"), ("--idle", "only"), ("--thread", "idle-parked"):
        assert shows_parked(text(*options)) and "Set apart" not in text(*options)


def test_a_program_that_only_sleeps_is_not_idle():
    sepctl("record", "-q", "--off-cpu", "-o", "run.sep", "sh", "-c", "sleep 0.3; true")
    assert "sleep" in threads("run.sep", "--idle", "hide")


@pytest.mark.statistical
def test_the_sleeping_helpers_of_redis_do_not_lead():
    Path("serve").write_text("""redis-server --port 0 --unixsocket socket --save '' > /dev/null &
        until redis-cli -s socket ping 2> /dev/null; do sleep 0.01; done
        redis-benchmark -s socket -n 20000 -c 4 -t incr -q > /dev/null
        redis-cli -s socket shutdown
        wait $!""")
    sepctl("record", "-q", "--off-cpu", "-o", "run.sep", "sh", "serve")
    idle = threads("run.sep", "--idle", "only")
    assert sum(name.startswith("bio_") for name in idle) == 3
    assert not idle & {"redis-server", "redis-benchmark"}
    assert threads("run.sep", "--idle", "hide", "--process", "redis-server") == {"redis-server"}
