"""start, stop, pause, resume, mark and status."""
import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from sep import SEPCTL, build, needs_root, record, report, run, samples, sepctl, wait_until


@pytest.fixture(autouse=True)
def no_collector_left():
    yield
    sepctl("stop", status=None)


def collector_pid():
    return int(re.search(r"collector pid (\d+)", sepctl("status").stdout)[1])


@contextlib.contextmanager
def stalled_collector():
    collector = collector_pid()
    os.kill(collector, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(collector, signal.SIGCONT)


def test_start_and_stop_print_the_hotspots(phases):
    script = f"'{SEPCTL}' start && {phases} 0.05 && cd / && '{SEPCTL}' stop --limit 0"
    output = run("sh", "-c", script).stdout
    assert re.search(r"%.* second +phases", output)
    assert re.search(r"Source: (timer|perf|driver)", output.splitlines()[1])
    assert report("r000.sep")["complete"]


def test_without_a_collection_each_command_says_so():
    for command in (["stop"], ["pause"], ["resume"], ["mark", "x"], ["status"]):
        assert "sepctl start" in sepctl(*command, status=1).stderr


def test_one_collection_at_a_time():
    sepctl("start")
    assert "already running" in sepctl("start", status=1).stderr
    sepctl("stop")
    assert os.listdir() == ["r000.sep"]


def test_a_start_that_fails_says_why_and_leaves_nothing():
    assert "CPU 8000" in sepctl("start", "-C", "8000", status=1).stderr
    assert "'benchmark'" in sepctl("start", "benchmark", status=2).stderr
    assert not os.listdir()


@pytest.mark.statistical
def test_pauses_and_marks(phases):
    sepctl("start", "--paused", "-p", os.getpid(), "-F", 5000)
    assert sepctl("status").stdout.startswith("paused: 0 samples")
    run(phases, 0.05)
    sepctl("resume")
    for mark, seconds in (("warm up", 0.01), ("measure", 0.03)):
        sepctl("mark", mark)
        run(phases, seconds)
    assert sepctl("status").stdout.startswith("running")
    sepctl("pause")
    run(phases, 0.05)
    result = json.loads(sepctl("stop", "--by", "mark,function", "--format", "json").stdout)
    assert samples(result, function="second", mark="warm up") == pytest.approx(150, rel=0.3)
    assert samples(result, function="second", mark="measure") == pytest.approx(450, rel=0.3)
    assert samples(result, function="second", mark=None) == 0
    assert samples(report("--mark", "warm*"), function="second") == pytest.approx(150, rel=0.3)


def test_a_recorded_script_controls_its_own_recording(phases):
    script = f"{phases} 0.03; '{SEPCTL}' resume; '{SEPCTL}' mark mine; {phases} 0.01"
    result = report(record("run.sep", "sh", "-c", script, options=["--paused"]), by="mark,function")
    assert samples(result, function="second") == samples(result, function="second", mark="mine") > 0


def test_stop_reports_a_collection_that_ended_by_itself():
    sepctl("start", "-d", "0.05", "-o", "short.sep")
    wait_until(lambda: sepctl("status", status=None).returncode)
    assert "short.sep" in sepctl("stop").stdout


@pytest.mark.statistical
def test_a_killed_collector_loses_at_most_the_last_second(phases):
    sepctl("start", "-p", os.getpid(), "-F", 5000)
    run(phases, 0.03)
    written = Path("r000.sep").stat().st_size
    time.sleep(1)
    wait_until(lambda: Path("r000.sep").stat().st_size > written, seconds=1)
    os.kill(collector_pid(), signal.SIGKILL)
    wait_until(lambda: "no collection" in sepctl("status", status=None).stderr)
    assert "second" in sepctl("stop", status=1).stdout
    result = report("r000.sep")
    assert not result["complete"]
    assert samples(result, function="second") == pytest.approx(450, rel=0.3)


@needs_root
@pytest.mark.statistical
def test_samples_lost_while_the_collector_stalls_are_counted(phases):
    sepctl("start", "-p", os.getpid(), "-F", 5000, "--buffer-size", "4k")
    with stalled_collector():
        run(phases, 0.05)
    assert "lost to full buffers" in sepctl("stop").stdout
    result = report("r000.sep")
    assert result["lost"] > 800
    for cpu in result["recordings"][0]["cpus"]:
        assert cpu["kept"] + cpu["lost"] == cpu["taken"]


@needs_root
def test_a_killed_collector_has_already_owned_up_to_its_losses(phases):
    sepctl("start", "-p", os.getpid(), "-F", 5000, "--buffer-size", "4k")
    with stalled_collector():
        run(phases, 0.02)
    run(phases, 0.005)
    wait_until(lambda: report("r000.sep")["lost"] > 200)
    os.kill(collector_pid(), signal.SIGKILL)
    assert report("r000.sep")["lost"] > 200


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    """Makes more mappings than their ring holds, and then runs its arguments."""
    return build(tmp_path_factory.mktemp("flood") / "flood", source="""
        #include <sys/mman.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            for (int i = 0; i < 40000; i++)
                munmap(mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
            return execv(argv[1], argv + 1);
        }""")


@needs_root
@pytest.mark.statistical
def test_lost_news_of_mappings_never_gives_a_wrong_name(flood, phases):
    sepctl("start", "-p", os.getpid(), "-F", 2000, "--buffer-size", "16M")
    with stalled_collector():
        run("taskset", "-c", min(os.sched_getaffinity(0)), flood, phases, 0.02)
    sepctl("status")
    run(phases, 0.02)
    assert "fell behind" in sepctl("stop").stdout
    result = report("r000.sep")
    assert samples(result, module=None) > 100
    assert samples(result, function="second") == pytest.approx(120, rel=0.3)


@needs_root
@pytest.mark.statistical
def test_the_whole_system_is_still_sampled_after_news_was_lost(flood, phases):
    cpu = min(os.sched_getaffinity(0))
    script = (f"kill -STOP $PPID; taskset -c {cpu} {flood} /bin/true; kill -CONT $PPID;"
              f" '{SEPCTL}' status; '{SEPCTL}' mark after; echo ready; read end")
    with subprocess.Popen([SEPCTL, "record", "-qa", "-F", "2000", "sh", "-c", script], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        assert "ready\n" in recorder.stdout
        run(phases, 0.03)
    result = report("--mark", "after")
    assert "fell behind" in str(result["notes"])
    assert samples(result, module=str(phases), function="second") > 90


def test_a_pause_overrules_a_delay():
    sepctl("start", "-p", os.getpid(), "--delay", "0.3")
    sepctl("pause")
    time.sleep(0.4)
    assert sepctl("status").stdout.startswith("paused")


def test_counting_ends_when_its_reader_has_gone():
    script = f"'{SEPCTL}' stat -p {os.getpid()} -e task-clock -I 10ms | head -1"
    assert "The processes given" in run("sh", "-c", script).stdout


def test_a_stop_that_meets_the_collectors_own_end_still_reports():
    sepctl("start", "-p", os.getpid(), "-o", "late.sep")
    collector = collector_pid()
    os.kill(collector, signal.SIGSTOP)
    with subprocess.Popen([SEPCTL, "stop"], stdout=subprocess.PIPE, text=True) as stop:
        wait_until(lambda: Path(f"/proc/{stop.pid}/syscall").read_text().split()[0] == "230")
        os.kill(collector, signal.SIGKILL)
        assert "late.sep" in stop.stdout.read()


def test_a_rolling_recording_is_not_displaced_while_it_runs(phases):
    sepctl("start", "-p", os.getpid(), "-e", "cpu-clock:u", "-F", 30000, "--max-size", "32k",
           "--rolling")
    with open("r000.sep") as first:
        wait_until(lambda: run(phases, 0.02) and not os.fstat(first.fileno()).st_nlink)
    assert "still being recorded" in sepctl("resolve", "r000.sep", status=1).stderr


def test_a_rolling_recording_does_not_roll_over_its_replacement(phases):
    sepctl("start", "-p", os.getpid(), "-e", "cpu-clock:u", "-F", 30000, "--max-size", "32k",
           "--rolling", "--paused")
    os.unlink("r000.sep")
    Path("r000.sep").write_text("precious")
    sepctl("resume")
    wait_until(lambda: run(phases, 0.02) and Path("r000-2.sep").exists())
    assert "r000-2.sep" in sepctl("stop").stdout
    assert Path("r000.sep").read_text() == "precious" and report("r000-2.sep")["complete"]


def test_a_stopped_collector_is_reported_and_the_request_is_void():
    sepctl("start", "-p", os.getpid())
    collector = collector_pid()
    with stalled_collector():
        for verb in "status", "stop":
            assert f"kill -CONT {collector}" in sepctl(verb, status=1, timeout=20).stderr
    assert sepctl("status").stdout.startswith("running")


def test_each_recorded_script_reaches_its_own_collector(phases):
    script = f"echo; read go; '{SEPCTL}' resume; '{SEPCTL}' mark $0; {phases} 0.01"
    sepctl("start", "--paused", "-p", os.getpid())
    with contextlib.ExitStack() as running:
        for name in "one", "two":
            recorder = running.enter_context(subprocess.Popen(
                [SEPCTL, "record", "-q", "--paused", "-o", name, "sh", "-c", script, name],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            recorder.stdout.readline()
    assert sepctl("status").stdout.startswith("paused")
    for name in "one", "two":
        result = report(name, by="mark,function")
        assert samples(result, function="second") == \
            samples(result, function="second", mark=name) > 0
