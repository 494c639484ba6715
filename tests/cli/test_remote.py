"""--host, against a real sshd on loopback."""
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from sep import SEPCTL, needs_root, report, run, samples, sepctl, wait_until
from sshd import SSHD, serving

pytestmark = [needs_root, pytest.mark.skipif(not SSHD.exists(), reason="needs sshd")]


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ssh")
    with serving(directory), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
        yield directory


@pytest.mark.parametrize("host", ["north", "south"])
def test_arguments_streams_and_status_pass_unchanged(targets, host):
    words = ["a b", "", "$HOME", "'\"\\", "*", "two\nlines", "--host", "-o", "x", "é;`id`", "a!b",
             "\\0101\\c%s", "last\n"]
    script = 'hostname; cat; printf "[%s]" "$@"; exit 9'
    result = sepctl("record", "--host", f"root@{host}", "sh", "-c", script, "sh", *words,
                    input="in", status=9)
    assert result.stdout == f"{host}\nin" + "".join(f"[{word}]" for word in words)
    assert report("r000.sep")["recordings"][0]["host"] == host
    assert not list(targets.glob(f"{host}/sep/runs/{host}/*"))


@pytest.mark.statistical
def test_a_stripped_target_is_named_from_local_debug_information(targets, phases):
    run("strip", "-o", "phases", phases)
    result = sepctl("record", "--host=north", "-F", 5000, "-o", "run.sep", "--search-binaries",
                    phases.parent, "--", Path("phases").resolve(), 0.05)
    assert "second" in result.stderr
    lines = report("run.sep", by="function,line")
    assert samples(lines, function="second", line=7) > 0.8 * samples(lines, function="second") > 200


@pytest.mark.statistical
def test_several_hosts_collect_at_once_and_merge(targets, phases):
    hosts = ["--host", "north", "--host", "south"]
    assert "%h" in sepctl("record", *hosts, "-o", "run.sep", "true", status=2).stderr
    meet = f"touch {Path.cwd()}/$(hostname); cd {Path.cwd()}; " \
           f"until [ -e north -a -e south ]; do sleep 0.01; done; {phases} 0.01"
    sepctl("record", *hosts, "-F", 5000, "-o", "%h.sep", "sh", "-c", meet)
    result = report("north.sep", "south.sep", by="host,function")
    assert all(samples(result, host=host, function="second") > 50 for host in ("north", "south"))


@pytest.mark.statistical
def test_start_mark_and_stop(targets, phases):
    sepctl("start", "--host", "south", "-F", 5000, "-p", os.getpid(), "-o", "night.sep")
    try:
        sepctl("mark", "--host", "south", "--", "-oh, it's on")
        run(phases, 0.01)
    finally:
        result = sepctl("stop", "--host", "south", "--by", "mark,function", "--format", "json")
    assert samples(json.loads(result.stdout), mark="-oh, it's on", function="second") > 50
    assert os.listdir() == ["night.sep"]
    sepctl("stop", "--host", "south", status=1)


def test_a_stop_that_misses_the_collection_leaves_its_recording_alone(targets):
    sepctl("start", "--host", "south", "-p", os.getpid(), "-gonight.sep")
    try:
        assert "stop --host" in sepctl("start", "--host", "south", "--force", status=1).stderr
        sepctl("stop", "--host", "south", "--sudo", status=1)
        assert not os.listdir() and list(targets.glob("south/sep/runs/south/*/out"))
    finally:
        sepctl("stop", "--host", "south", status=None)
    assert report("night.sep")["complete"]


@pytest.mark.parametrize("failure", ["exit 1", "exit 127"])
def test_a_stop_that_fails_there_leaves_the_live_recording(targets, failure):
    sudo = targets / "sudo"
    working = sudo.read_text()
    sepctl("start", "--host", "south", "--sudo", "-p", os.getpid(), "-o", "night.sep")
    try:
        sudo.write_text(f"#!/bin/sh\n{failure}\n")
        result = sepctl("stop", "--host", "south", "--sudo", status=int(failure.split()[1]))
        assert not os.listdir() and list(targets.glob("south/sep/runs/south/*/out"))
        assert "still going on" in result.stderr
    finally:
        sudo.write_text(working)
        sepctl("stop", "--host", "south", "--sudo", status=None)
    assert report("night.sep")["complete"]


def test_what_a_killed_collector_saved_is_fetched(targets):
    sepctl("start", "--host", "south", "-p", os.getpid(), "-o", "night.sep")
    [there] = targets.glob("south/sep/runs/south/*/out")
    locks = Path("/proc/locks").read_text()
    holder = re.search(rf"FLOCK .* (\d+) \S+:{there.stat().st_ino} ", locks)
    os.kill(int(holder[1]), signal.SIGKILL)
    run("flock", there, "true")
    sepctl("stop", "--host", "south", status=1)
    assert not report("night.sep")["complete"] and not there.exists()


def test_fetch_leaves_a_run_that_is_about_to_begin(targets):
    beginning = targets / "north/sep/runs/north/0-0"
    beginning.mkdir(parents=True)
    sepctl("fetch", "--host", "north", status=1)
    beginning.rmdir()


def test_a_fetch_that_is_killed_leaves_no_part_of_a_recording(targets, phases_recording):
    waiting = targets / "north/sep/runs/north/0-1"
    waiting.mkdir(parents=True)
    shutil.copy(phases_recording, waiting / "out")
    run("prlimit", "--fsize=1000", "--core=0", SEPCTL, "fetch", "--host", "north",
        status=-signal.SIGXFSZ)
    assert not os.listdir()
    sepctl("fetch", "--host", "north")
    assert report("r000.sep")["complete"] and not waiting.exists()


def test_two_hosts_cannot_share_a_name_here(targets):
    assert "both write north.sep" in sepctl("record", "--host", "north", "--host", "root@north",
                                            "-o", "%h.sep", "--force", "true", status=2).stderr


def test_a_host_that_falls_silent_is_given_up(targets):
    """The server's process for the connection is stopped, so nothing is closed or answered."""
    script = ('pid=$$; until grep -q ^sshd /proc/$pid/comm; do pid=$(ps -o ppid= $pid | tr -d " ");'
              f"done; echo $pid >{Path.cwd()}/server; kill -STOP $pid")
    try:
        sepctl("record", "--host", "north", "-q", "sh", "-c", script, timeout=90)
    finally:
        os.kill(int(Path("server").read_text()), signal.SIGKILL)
    assert report("r000.sep")["complete"]


def test_an_interrupt_does_not_wait_for_what_the_command_left_running(targets):
    with subprocess.Popen([SEPCTL, "record", "--host", "north", "sh", "-c",
                           f"sleep 100 & echo $! >{Path.cwd()}/left"]) as local:
        wait_until(lambda: list(targets.glob("north/sep/runs/north/*/status")))
        local.terminate()
        try:
            assert local.wait(60) == 0
        finally:
            os.kill(int(Path("left").read_text()), signal.SIGKILL)
    assert report("r000.sep")["complete"]


@pytest.mark.statistical
def test_a_dropped_connection_loses_nothing(targets, phases):
    here = Path.cwd()
    script = (f"touch {here}/began; until [ -e {here}/go ]; do sleep 0.01; done;"
              f"for i in 1 2 3; do echo chatter; {phases} 0.01; done")
    with subprocess.Popen([SEPCTL, "record", "--host", "north", "-F", "5000", "sh", "-c", script],
                          stderr=subprocess.PIPE, text=True) as local:
        wait_until(Path("began").exists)
        (targets / "down").touch()
        os.kill(int((targets / "client").read_text()), signal.SIGKILL)
        assert "sepctl fetch --host north" in local.stderr.read()
    (targets / "down").unlink()
    assert "still going on" in sepctl("fetch", "--host", "north", status=1).stderr
    Path("go").touch()
    wait_until(lambda: list(targets.glob("north/sep/runs/north/*/status")))
    assert "still on north" in sepctl("fetch", "--host", "north", cwd="/proc", status=1).stderr
    assert sepctl("fetch", "--host", "north").stdout == "r000.sep\n"
    assert not list(targets.glob("north/sep/runs/north/*"))
    result = report("r000.sep", by="pid,function")
    assert result["complete"]
    assert len({row["pid"] for row in result["rows"] if row["function"] == "second"}) == 3


def test_an_interrupt_ends_the_run_and_still_fetches_it(targets):
    began = Path("began").resolve()
    local = subprocess.Popen([SEPCTL, "record", "--host", "north", "sh", "-c",
                              f"touch {began}; exec sleep 100"])
    wait_until(began.exists)
    local.send_signal(signal.SIGINT)
    assert local.wait(60) == -signal.SIGINT
    assert report("r000.sep")["complete"]


@pytest.mark.statistical
def test_bench_and_doctor(targets, phases):
    result = sepctl("bench", "--host", "north", "--runs", 2, "--warmup", 0, "--format", "json",
                    f"{phases} 0.003", f"{phases} 0.006")
    assert "second" in [row["function"] for row in json.loads(result.stdout)["rows"]]
    assert len(os.listdir("bench000")) == 4
    assert "PMU" in sepctl("doctor", "--host", "north", status=None).stdout


def test_an_unreachable_host_is_named(targets):
    assert "ssh closed true" in sepctl("record", "--host", "closed", "true", status=1).stderr
    assert not os.listdir()


@pytest.mark.parametrize("words, complaint", [
    *((f"{command} --sudo", "goes with --host") for command in ("start", "stop", "status", "pause",
                                                                "doctor", "fetch")),
    ("record --sudo true", "goes with --host"), ("heap --sudo true", "goes with --host"),
    ("bench --sudo true true", "goes with --host"), ("record --host= true", "needs a name"),
    ("record --host closed --host closed true", "twice")])
def test_options_that_make_no_sense_are_refused(targets, words, complaint):
    assert complaint in sepctl(*words.split(), status=2).stderr
    assert not os.listdir()


def test_names_for_ranks(monkeypatch):
    assert "mpirun" in sepctl("record", "-o", "%r.sep", "true", status=2).stderr
    monkeypatch.setenv("SLURM_PROCID", "17")
    sepctl("record", "-o", "%h-%r-100%%.sep", "true")
    assert os.listdir() == [f"{os.uname().nodename}-17-100%.sep"]
