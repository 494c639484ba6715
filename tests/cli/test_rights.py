"""Without root, and under sudo."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, report, run, samples, share

pytestmark = needs_root
NOBODY = 65534


@pytest.fixture
def home(phases, monkeypatch):
    """A directory of nobody's, with copies of the programs."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(SEPCTL, directory)
        shutil.copy(phases, directory)
        os.chown(directory, NOBODY, NOBODY)
        monkeypatch.chdir(directory)
        monkeypatch.setenv("XDG_CACHE_HOME", f"{directory}/cache")
        yield Path(directory)


def as_nobody(script, **options):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        assert "sudo" in run("./sepctl", "record", "true", user=NOBODY, status=1).stderr
        pytest.skip("this kernel lets only root profile")
    return run("sh", "-c", script, user=NOBODY, group=NOBODY, extra_groups=[], **options)


def under_sudo(*arguments, **options):
    environment = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    return run("./sepctl", *arguments, env=environment, **options)


@pytest.mark.statistical
def test_a_user_can_record_a_command(home):
    result = as_nobody("./sepctl record -F 5000 sh -c './phases 0.03; true'")
    assert "sudo" in result.stderr
    assert share(report(), function="second") == pytest.approx(75, abs=8)


def test_a_users_start_follows_the_shell(home):
    assert "second" in as_nobody("./sepctl start && ./phases 0.03 && ./sepctl stop").stdout


def test_a_user_is_told_of_time_that_could_not_be_sampled(home):
    loop = "for i in $(seq 300); do /bin/true; done"
    assert "has no samples" in as_nobody(f"./sepctl record -F 500 sh -c '{loop}'").stderr


def test_a_user_cannot_sample_or_control_others(home):
    assert "sudo" in as_nobody("./sepctl record -a true", status=1).stderr
    assert "sudo" in as_nobody(f"./sepctl record -p {os.getpid()} true", status=1).stderr
    run("./sepctl", "start", "-o", "roots.sep")
    try:
        as_nobody("./sepctl stop", status=1)
        assert run("./sepctl", "status").stdout.startswith("running")
    finally:
        run("./sepctl", "stop")


def test_sudo_is_for_the_sampling_alone(home):
    result = under_sudo("record", "sh", "-c", "id -u; id -G; ./phases 0.02; ./sepctl mark x")
    assert result.stdout.split() == [str(NOBODY)] * 2
    assert {path.stat().st_uid for path in home.glob("[rc]*/**/*")} <= {NOBODY}
    assert Path("r000.sep").stat().st_uid == NOBODY
    assert samples(report(), function="second")
    assert under_sudo("record", "--as-root", "id", "-u").stdout == "0\n"


def test_sudo_reads_and_writes_only_where_the_user_may(home):
    Path("roots").mkdir(mode=0o755)
    assert "denied" in under_sudo("record", "-o", "roots/run.sep", "true", status=1).stderr
    run("./sepctl", "record", "-o", "roots/run.sep", "true")
    assert "denied" in under_sudo("report", "roots/run.sep", status=1).stderr


def test_heap_profiling_needs_no_rights_and_works_under_sudo(home):
    build("scenes", PROGRAMS / "heap/scenes.c")
    command = "heap", "./scenes", "family", "./scenes", "commands"
    run("./sepctl", *command, user=NOBODY, group=NOBODY, extra_groups=[])
    assert "ld.so:" not in under_sudo(*command).stderr
    for recording in "r000.sep", "r001.sep":
        assert samples(report(recording), function="brief") == 20


def test_a_user_sees_long_waits_and_is_told_what_is_missing(home):
    build("waits", PROGRAMS / "waits.c")
    result = as_nobody("./sepctl record -q --off-cpu ./waits relay 0.3")
    assert "Wake-ups were not seen" in result.stderr and "CAP_PERFMON" in result.stderr
    blocked = report("--event", "blocked", "--thread", "listener", by="stack,syscall")["rows"][0]
    assert blocked["weight"] > 0.25e9
    if Path("/proc/sys/kernel/yama/ptrace_scope").exists() and not blocked["syscall"]:
        pytest.skip("this kernel does not let a user look at a child's stack")
    assert blocked["syscall"] == "read" and "await_byte" in blocked["stack"]
