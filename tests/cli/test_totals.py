"""Totals against the kernel's account of CPU time, and the reasons for doing with less."""
import os
import shutil
import subprocess

import pytest
from pytest import approx

import test_rights
from sep import PROGRAMS, SEPCTL, build, needs_root, record, report, run, samples, sepctl

pytestmark = needs_root
home = test_rights.home


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    return build(tmp_path_factory.mktemp("loads") / "loads", PROGRAMS / "loads.c")


@pytest.fixture
def as_nobody(home, loads):
    shutil.copy(loads, home)
    return test_rights.as_nobody


def by_timer(*command, options=(), frequency=5000):
    return report(record("r.sep", *command, options=["--source", "timer", *options],
                         frequency=frequency))


def notes(result, topic):
    return " ".join(note["text"] for note in result["notes"] if note["topic"] == topic)


def seconds(result):
    return result["events"][0]["weight"] / 1e9


def assert_agreed(result, within=0.1):
    assert result["sampled_time"] == result["events"][0]["weight"]
    assert result["sampled_time"] == approx(result["cpu_time"], rel=within)
    assert not notes(result, "totals")


@pytest.mark.statistical
@pytest.mark.parametrize("options", [[], ["-g"]])
@pytest.mark.high_rate
def test_the_highest_rate_gives_the_whole_time(loads, options):
    result = by_timer(loads, "spin", 0.3, options=options, frequency=100000)
    assert seconds(result) == approx(0.3, rel=0.04)
    assert_agreed(result, within=0.04)


@pytest.mark.statistical
def test_the_highest_rate_gives_the_whole_time_without_root(as_nobody):
    as_nobody("./sepctl record --source timer -F 100000 -g ./loads spin 0.3")
    result = report()
    with_lost = seconds(result) * (1 + result["lost"] / result["samples"])
    assert with_lost == approx(0.3, rel=0.1)


@pytest.mark.statistical
@pytest.mark.parametrize("kind", ["spin", "kernel", "short", "unawaited"])
def test_the_samples_agree_with_the_kernel(loads, kind):
    result = by_timer(loads, kind, 0.2)
    assert result["cpu_time"] > 0.1e9
    assert_agreed(result)


@pytest.mark.statistical
@pytest.mark.parametrize("kind", ["ping-pong", "naps"])
def test_threads_that_sleep_often_agree_or_are_explained(loads, kind):
    result = by_timer(loads, kind, 0.3, frequency=10000)
    assert result["cpu_time"] == approx(0.3e9, rel=0.3)
    assert result["sampled_time"] == approx(result["cpu_time"], rel=0.08) \
        or "sleep often" in notes(result, "totals")


@pytest.mark.statistical
def test_an_orphan_that_outlives_the_command_is_counted(loads):
    os.mkfifo("done")
    script = f"(({loads} spin 0.2; echo > done; read x < done) > /dev/null 2>&1 &); read x < done"
    try:
        result = by_timer("sh", "-c", script)
    finally:
        run("sh", "-c", "echo > done")
    assert result["cpu_time"] == approx(0.2e9, rel=0.15)
    assert_agreed(result)


@pytest.mark.statistical
def test_pauses_are_left_out(loads):
    script = f"{loads} spin 0.1; {SEPCTL} resume; {loads} spin 0.2; {SEPCTL} pause; " \
        f"{loads} spin 0.1"
    result = by_timer("sh", "-c", script, options=["--paused"])
    assert result["cpu_time"] == approx(0.22e9, abs=0.04e9)
    assert_agreed(result, within=0.15)


@pytest.mark.statistical
def test_a_delay_and_a_duration_bound_the_account(loads):
    result = by_timer(loads, "spin", 0.4, options=["--delay", 0.1, "-d", 0.2])
    assert 0 < result["cpu_time"] < 0.25e9
    assert_agreed(result, within=0.2)


@pytest.mark.statistical
def test_other_cpus_are_left_out(loads):
    cpus = sorted(os.sched_getaffinity(0))
    script = f"taskset -c {cpus[0]} {loads} spin 0.1; taskset -c {cpus[-1]} {loads} spin 0.2"
    result = by_timer("sh", "-c", script, options=["-C", cpus[-1]])
    assert result["cpu_time"] == approx(0.2e9 if len(cpus) > 1 else 0.3e9, rel=0.1)
    assert_agreed(result)


@pytest.mark.statistical
def test_a_process_that_ends_while_it_is_followed_keeps_its_time(loads):
    with subprocess.Popen(["sh", "-c", f"read x; exec {loads} short 0.2"],
                          stdin=subprocess.PIPE) as target:
        sepctl("start", "--source", "timer", "-F", 5000, "-o", "r.sep", "-p", os.getpid())
        target.stdin.close()
    sepctl("stop")
    assert_agreed(report("r.sep"))


@pytest.mark.statistical
def test_the_whole_system_agrees(loads):
    assert_agreed(by_timer(loads, "spin", 0.4, options=["-a"]), within=0.2)


@pytest.mark.statistical
def test_user_mode_is_compared_with_user_time(loads):
    result = by_timer(loads, "spin", 0.2, "kernel", 0.2, options=["-e", "cpu-clock:u"])
    assert result["cpu_time"] == approx(0.2e9, rel=0.3)
    assert_agreed(result, within=0.3)


@pytest.mark.statistical
def test_short_runs_raise_no_alarm(loads):
    for options in ([], ["-g"], ["-a"], ["-e", "cpu-clock:u"], ["-F", 100000], ["--paused"]):
        for command in (["true"], [loads, "spin", 0.02], ["sleep", 0.02]):
            sepctl("record", "--force", "-o", "r.sep", *options, "--", *command)
            assert not notes(report("r.sep"), "totals"), (options, command)


def test_an_event_that_is_not_time_has_only_the_kernels_figure(loads):
    result = report(record("r.sep", loads, "short", 0.05, options=["-e", "page-faults:sa=50"]))
    assert result["cpu_time"] > 0.02e9 and result["sampled_time"] is None
    assert not notes(result, "totals")


def test_an_events_samples_are_checked_against_its_counter(as_nobody):
    as_nobody("./sepctl record -e page-faults:sa=200 ./loads short 0.1")
    assert "page-faults add up to" in notes(report(), "totals")
    assert "all of a short one" in notes(report(), "totals")


def test_lost_samples_are_named_as_the_cause(loads):
    script = f"kill -STOP $PPID; {loads} spin 0.2; kill -CONT $PPID"
    result = by_timer("sh", "-c", script, options=["--buffer-size", "4k"])
    assert "samples were lost" in notes(result, "totals")


@pytest.mark.statistical
def test_stacks_fit_whatever_locked_memory_is_left(as_nobody):
    """The outer collection takes most of the user's allowance."""
    as_nobody("ulimit -l 0; ./sepctl record --source timer -o outer.sep --buffer-size 64k -- "
              "./sepctl record --source timer -g -F 200 -o r.sep -- ./loads spin 0.2")
    result = report("r.sep")
    assert samples(result, function="spin")
    assert "ulimit -l" in notes(result, "buffers")


def test_advice_on_losses_names_the_limit_that_kept_the_buffers_small(as_nobody):
    as_nobody("ulimit -l 0; ./sepctl record --source timer -F 10000 --buffer-size 64m -- "
              "sh -c 'kill -STOP $PPID; ./loads spin 0.4; kill -CONT $PPID'")
    advice = notes(report(), "lost")
    assert "ulimit -l" in advice and "--buffer-size" not in advice


def test_a_stack_fits_a_small_buffer(loads):
    result = by_timer(loads, "spin", 0.1, options=["-g", "--buffer-size", "16k"], frequency=200)
    assert samples(result, function="spin") and "--buffer-size" in notes(result, "buffers")


def test_too_many_open_files_are_called_that():
    said = [run("sh", "-c", f"ulimit -n {limit}; exec {SEPCTL} record -q -o {limit}.sep true",
                status=None).stderr for limit in range(6, 24)]
    through_perf = [text for text in said if "perf_event" in text or "cannot sample" in text]
    assert through_perf and all("ulimit -Hn" in text for text in through_perf), said


def test_a_rate_past_the_kernels_limit_is_lowered(loads):
    """The limit is changed only in what sepctl reads."""
    with open("limit", "w") as limit:
        limit.write("2000\n")
    for event in ("cpu-clock", "page-faults"):
        run("unshare", "--mount", "sh", "-c",
            "mount --bind limit /proc/sys/kernel/perf_event_max_sample_rate && "
            f"{SEPCTL} record -e {event} -F 20000 -o {event}.sep {loads} spin 0.05")
        assert "perf_event_max_sample_rate is 2,000" in notes(report(f"{event}.sep"), "rate")
    assert report("cpu-clock.sep")["samples"] < 400


def test_another_profiler_runs_as_it_does_alone(loads):
    record("r.sep", "perf", "record", "-No", "p.data", "-e", "cpu-clock", loads, "spin", 0.02)
    assert "spin" in run("perf", "report", "-i", "p.data", "--stdio").stdout
