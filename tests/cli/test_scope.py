"""Recording by thread, user and cgroup, and processes' titles."""
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, report, samples, sepctl, wait_until


@pytest.fixture(scope="module")
def roles(tmp_path_factory):
    return build(tmp_path_factory.mktemp("roles") / "roles", PROGRAMS / "roles.c", "-pthread")


@pytest.fixture
def threads(roles):
    """The process, and the tid of a thread that works for 0.1 s on each byte of its input."""
    with subprocess.Popen([roles, "threads"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        yield process, int(process.stdout.readline())
        process.kill()


def is_running():
    return sepctl("status", status=None).returncode == 0


@pytest.mark.parametrize("options", [[], ["--off-cpu"]])
def test_a_thread_is_recorded_alone_until_it_ends(threads, options):
    process, tid = threads
    with subprocess.Popen([SEPCTL, "record", "-q", "-t", str(tid), *options]) as recorder:
        wait_until(is_running)
        process.stdin.write(b"x")
        process.stdin.close()
        assert recorder.wait(60) == 0
    result = report(by="thread,function")
    assert {row["tid"] for row in result["rows"]} == {tid}
    assert samples(result, function="chosen") > 50 and not samples(result, function="other")
    assert not [note for note in result["notes"] if note["topic"] == "totals"]


@pytest.mark.statistical
def test_a_thread_is_counted_alone_until_it_ends(threads):
    process, tid = threads
    with subprocess.Popen([SEPCTL, "stat", "-t", str(tid), "-e", "task-clock", "-I", "20ms", "-x,"],
                          stderr=subprocess.PIPE, text=True) as counter:
        counter.stderr.readline()
        process.stdin.write(b"x")
        process.stdin.close()
        counted = sum(float(line.split(",")[1]) for line in counter.stderr if "msec" in line)
    assert counter.returncode == 0 and counted == pytest.approx(100, abs=15)


@needs_root
@pytest.mark.statistical
def test_a_users_processes_are_recorded_from_when_they_become_theirs(phases):
    user = 2_000_000 + os.getpid()
    become = ["setpriv", "--reuid", str(user)]
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        before, later = (shutil.copy(phases, f"{directory}/{name}") for name in ("before", "later"))
        with subprocess.Popen([*become, before, "100"]) as running:
            sepctl("record", "-u", user, "sh", "-c",
                   f"{phases} 0.02; {' '.join(become)} sh -c '{later} 0.05; :'")
            running.kill()
    result = report(by="process")
    names = {row["process"] for row in result["rows"]}
    assert {"before", "later"} <= names <= {"before", "later", "setpriv", "sh"}
    assert samples(result, process="later") == pytest.approx(200, rel=0.3)


@pytest.fixture(scope="module")
def mover(tmp_path_factory):
    return build(tmp_path_factory.mktemp("mover") / "mover", PROGRAMS / "mover.c")


def sides():
    result = report("--process", "mover")
    return samples(result, function="before"), samples(result, function="after")


@needs_root
@pytest.mark.parametrize("options", [[], ["--off-cpu"]])
def test_no_sample_falls_on_the_wrong_side_of_a_change_of_user(mover, options):
    user = 2_000_000 + os.getpid()
    sepctl("record", "-u", user, *options, mover, 3, 0.03, 0.3, user)
    before, after = sides()
    assert not before and after
    assert "doubted" in {note["topic"] for note in report()["notes"]}
    sepctl("record", "-u", "root", *options, mover, 10, 0.01, 0.01, user)
    assert not sides()[1]


@pytest.fixture
def cgroup():
    """A new one below our own, with another below that."""
    own = re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)
    mount = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    if not own or not mount:
        pytest.skip("this machine lets no cgroup be made for perf_event")
    directory = Path(mount[1] + own[1], f"sep-test-{os.getpid()}")
    (directory / "below").mkdir(parents=True)
    try:
        if sepctl("stat", "-G", directory, "true", status=None).returncode:
            pytest.skip("this machine lets no cgroup be made for perf_event")
        yield directory
    finally:
        (directory / "below").rmdir()
        directory.rmdir()


@needs_root
@pytest.mark.statistical
def test_a_cgroup_has_all_of_its_short_processes_and_nothing_else(mover, cgroup):
    sepctl("record", "-G", cgroup, mover, 20, 0.005, 0.01, cgroup / "below/cgroup.procs")
    assert sides() == (0, pytest.approx(200, rel=0.2))


@pytest.mark.parametrize("words, status, message", [
    ("record -t 4194304", 1, "no thread 4194304"),
    ("stat -t 4194304", 1, "no thread 4194304"),
    ("record -t 1 -p 1", 2, "leave out"),
    ("record -u root -p 1", 2, "leave out"),
    ("record --user= true", 2, "need a name"),
    ("stat -u root true", 2, "-G or -p"),
    pytest.param("record -u no-such-user", 1, "no user 'no-such-user'", marks=needs_root),
    pytest.param("record -G no/such", 1, "no cgroup 'no/such'", marks=needs_root),
    pytest.param("stat -G ../../../../tmp", 1, "no cgroup", marks=needs_root),
])
def test_mistakes(words, status, message):
    assert message in sepctl(*words.split(), status=status).stderr
    assert not list(Path().glob("*.sep"))


# A title, and what is kept of it by default and with --arguments.
TITLES = [
    ("roles: checkpointer ", "roles: checkpointer", "roles: checkpointer"),
    ("roles: 15/main: logical replication launcher", *["roles: logical replication launcher"] * 2),
    ("roles: alice shop 10.0.0.1(5432) SELECT", "roles", "roles: alice shop"),
    ("roles: worker hunter --password=secret", "roles: worker", "roles: worker hunter"),
    ("other: secret", "roles", "roles"),
    ("roles: secret\n secret", "roles", "roles"),
    ("roles: \x1b[2J", "roles", "roles"),
]


def record_titles(roles, titles, *options):
    """The children are let go once each has done its work, and the collector has seen that."""
    with subprocess.Popen([SEPCTL, "record", "-q", *options, roles, "server", *titles],
                          stdin=subprocess.PIPE) as recorder:
        wait_until(lambda: int(re.sub(r"\D", "", sepctl("status", status=None).stdout
                                      .partition("samples")[0]) or 0) > 80 * len(titles))
        recorder.stdin.close()
    return {row["process"] for row in report(by="process")["rows"]}


@pytest.mark.statistical
def test_a_servers_processes_are_told_apart_by_their_roles_alone(roles):
    titles, kept, _ = zip(*TITLES)
    assert record_titles(roles, titles) == set(kept)
    everything = report()["samples"]
    for option in ("--process", "--thread"):
        assert report(option, "roles")["samples"] == everything
        assert 0 < report(option, "*checkpointer")["samples"] < everything / 3
    for text in (json.dumps(report(by="process,thread")),
                 sepctl("export", "--format", "perf-script").stdout):
        assert not re.search("secret|alice|hunter", text)


@pytest.mark.statistical
def test_other_words_are_kept_as_arguments(roles):
    titles, _, kept = zip(*TITLES)
    assert record_titles(roles, titles, "--arguments") == set(kept)


def test_any_title_gives_plain_words_or_none(roles):
    chance = random.Random(21)
    parts = [b" ", b":", b"word", b"\xff", b"\n", b"-", b"x" * 70]
    titles = [b"roles: " + b"".join(chance.choices(parts, k=3)) for _ in range(5)]
    for name in record_titles(roles, titles, "--arguments"):
        assert re.fullmatch(r"roles(:( [\w-]+){1,3})?", name, re.ASCII)
