"""What export, html and resolve write appears whole or not at all, and never over an input."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, record, report, run, sepctl

WRITERS = [["html"], ["export", "--format", "perf-script"]]


@pytest.fixture
def original(phases_recording):
    return Path(shutil.copy(phases_recording, "r000.sep")).read_bytes()


@pytest.fixture(scope="module", params=["local", "as on NFS"])
def prefix(request, tmp_path_factory):
    return [] if request.param == "local" else [
        build(tmp_path_factory.mktemp("nfs") / "without", PROGRAMS / "without_tmpfile.c")]


@pytest.mark.parametrize("writer", WRITERS, ids=lambda words: words[0])
@pytest.mark.parametrize("files", ["r000.sep -o r000.sep", "-o ./r000.sep", "soft -o r000.sep",
                                   "r000.sep -o soft", "r000.sep -o hard"])
def test_an_input_is_never_the_output(original, writer, files):
    os.symlink("r000.sep", "soft")
    os.link("r000.sep", "hard")
    assert "an input" in sepctl(*writer, *files.split(), "--force", status=1).stderr
    assert all(Path(name).read_bytes() == original for name in os.listdir())


@pytest.mark.parametrize("command", ["report", "html -o /dev/stdout", "export --format folded"])
def test_nor_is_it_appended_to(original, command):
    run("sh", "-c", f'"$0" {command} >>r000.sep', SEPCTL, status=1)
    assert Path("r000.sep").read_bytes() == original


@pytest.mark.parametrize("name", ["app", "app.c"])
def test_the_program_and_its_source_are_inputs_too(name):
    build(Path("app").resolve(), source='#include "spin.h"\nint main(void) { SPIN(0.03); }')
    before = Path(name).read_bytes()
    sepctl("html", record("run.sep", "./app"), "-o", name, "--force", status=1)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("writer", WRITERS, ids=lambda words: words[0])
@pytest.mark.parametrize("name", ["new", "old"])
def test_a_signal_leaves_nothing(prefix, writer, name):
    os.mkfifo("input")
    Path("old").write_text("kept")
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP] + [signal.SIGKILL] * (not prefix):
        with subprocess.Popen(["env", "--default-signal", *prefix, SEPCTL, *writer, "input",
                               "-o", name, "--force"]) as process:
            # The output is opened first.
            with open("input", "wb"):
                process.send_signal(number)
                assert process.wait(60) == -number
        assert sorted(os.listdir()) == ["input", "old"] and Path("old").read_text() == "kept"


@pytest.mark.parametrize("command", ["resolve", "html -o new", "export --format firefox -o new"])
def test_a_death_in_the_middle_of_a_write_leaves_nothing(prefix, original, command):
    run("prlimit", "--fsize=1000", "--core=0", *prefix, SEPCTL, *command.split(),
        status=-signal.SIGXFSZ)
    assert os.listdir() == ["r000.sep"] and Path("r000.sep").read_bytes() == original


@needs_root
@pytest.mark.parametrize("command", ["resolve", "html -o old --force", "html -o new",
                                     "export --format pprof -o old --force"])
def test_a_full_disk_leaves_what_was_there(prefix, original, command):
    os.mkdir("disk")
    script = ("mount -t tmpfs -o size=1m none disk; cd disk; cp ../r000.sep .; echo kept >old;"
              '! cat /dev/zero >rest 2>/dev/null; "$@" || echo $?; ls -A; cat old;'
              "cmp r000.sep ../r000.sep")
    result = run("unshare", "-m", "sh", "-ec", script, "sh", *prefix, SEPCTL, *command.split())
    assert result.stdout.split() == ["1", "old", "r000.sep", "rest", "kept"]
    assert "No space" in result.stderr


def test_files_are_made_and_replaced(prefix, original):
    export = [*prefix, SEPCTL, "export", "--format", "folded", "-o", "out"]
    run(*export, "--function", "first")
    assert "--force" in run(*export, status=1).stderr and "second " not in Path("out").read_text()
    run(*export, "--force")
    run(*prefix, SEPCTL, "resolve")
    assert "second " in Path("out").read_text() and report()["complete"]
    assert sorted(os.listdir()) == ["out", "r000.sep"]


@pytest.mark.parametrize("way", ["-o /dev/stdout >out", "-o /dev/stdout | cat >out",
                                 "-o /proc/self/fd/3 3>out", "-o fifo & cat fifo >out; wait $!"])
def test_streams_are_written_in_place(original, way):
    os.mkfifo("fifo")
    run("sh", "-c", f'"$0" export --format folded {way}', SEPCTL)
    assert "second " in Path("out").read_text() and Path("fifo").is_fifo()
