"""A recording needs nothing else, and `sepctl resolve` only ever adds to it."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sep import SEPCTL, build, report, run, sepctl, share
from symbols import (INLINED_HEADER, INLINED_TRUTH, by_id, hottest, inlined, move, notes, profile,
                     spinner, split_debug)

EVERYTHING = "module,function,inlined,line,address,stack"


def views(recording):
    listing = sepctl("annotate", recording, "--function", "outer", "--view", "assembly").stdout
    return report(recording, by=EVERYTHING)["rows"], listing.split("\n\n", 1)[1]


def source_view(recording, *options):
    result = sepctl("annotate", recording, "--function", "outer", "--view", "source", *options)
    return " ".join((result.stdout + result.stderr).split())


def forget_cached_sources():
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"], "sep/sources"), ignore_errors=True)


def edit(path, later=10):
    Path(path).write_text(INLINED_HEADER.replace("SPIN(seconds);", "SPIN(seconds); /* REWORDED */"))
    then = Path(path).stat().st_mtime + later
    os.utime(path, (then, then))


@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_same_report_after_a_rebuild_and_with_the_binary_gone(identity):
    recording = profile(inlined("app", identity), options=["-g"])
    before = views(recording)
    for change in lambda: None, lambda: spinner("app", "wrong", identity), lambda: os.unlink("app"):
        change()
        assert views(recording) == before
        sepctl("resolve", recording)
        assert views(recording) == before and not notes(recording, " app")


def test_resolve_keeps_lines_when_only_the_debug_file_is_gone():
    program = inlined("app")
    debug = split_debug(program, "app.debug", link=True)
    recording = profile(program)
    before = views(recording)
    debug.unlink()
    sepctl("resolve", recording)
    assert views(recording) == before and not notes(recording, " app")


@pytest.mark.parametrize("found", ["debug file", "unstripped copy", "debug file alone"])
def test_resolve_adds_what_is_found_later(found):
    program = inlined("app")
    Path("found").mkdir()
    if found == "unstripped copy":
        shutil.copy(program, "found")
    split_debug(program, "unused.debug" if "copy" in found else by_id("found", program))
    recording = profile(program, output="r000.sep")
    recording.chmod(0o640)
    total = report(recording)["samples"]
    assert hottest(recording)["function"] is None and notes(recording, " app")
    if found != "debug file":
        program.unlink()

    assert "have a function" in sepctl("resolve", "--search-binaries", "found").stdout
    shutil.rmtree("found")
    assert hottest(recording) == INLINED_TRUTH and not notes(recording, " app")
    assert "imul" in views(recording)[1]
    assert report(recording)["samples"] == total and recording.stat().st_mode & 0o777 == 0o640


def cut_before_names(recording):
    """As a killed collector leaves it: the samples are there, and the names are not."""
    whole = recording.read_bytes()
    for size in range(len(whole) - 200, 0, -200):
        recording.write_bytes(whole[:size])
        run("mv", "app", "hidden")
        unnamed = share(report(recording), function="outer") == 0
        run("mv", "hidden", "app")
        if unnamed:
            return recording


def test_unfinished_recording_is_named_from_its_identities():
    recording = cut_before_names(profile(inlined("app")))
    assert hottest(recording) == INLINED_TRUTH

    here = Path.cwd()
    move("app", "moved/app")
    spinner("app", "wrong")
    assert hottest(recording)["function"] is None and notes(recording, "build id mismatch")
    for options in (["--search-binaries", "moved"], ["--search-binaries", "moved/app"],
                    ["--map-path", f"{here}/={here}/moved"]):
        assert hottest(recording, *options) == INLINED_TRUTH

    sepctl("resolve", recording, "--search-binaries", "moved")
    assert hottest(recording) == INLINED_TRUTH and report(recording)["complete"] is False


def test_resolve_leaves_a_running_recording_alone():
    command = [SEPCTL, "record", "-o", "run.sep", "--", "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        refusal = sepctl("resolve", "run.sep", status=1).stderr
        recorder.communicate(b"\n")
    assert "still being recorded" in refusal and report("run.sep")["complete"]


@pytest.mark.parametrize("arguments, status, message", [
    ([], 1, "no recording"),
    (["absent.sep"], 1, "absent.sep"),
    (["--search-binaries", "absent"], 2, "does not exist"),
    (["--map-path", "nonsense"], 2, "OLD=NEW"),
])
def test_resolve_refuses(arguments, status, message):
    assert message in sepctl("resolve", *arguments, status=status).stderr


def test_source_is_the_profiled_one_or_none():
    recording = profile(inlined("app"))
    assert b"SPIN" not in recording.read_bytes()
    move("inlined.h", "old/inlined.h")
    edit("inlined.h")
    sepctl("resolve", recording)
    assert "SPIN(seconds);" in source_view(recording) and "REWORDED" not in source_view(recording)

    forget_cached_sources()
    assert "has changed" in source_view(recording) and "SPIN" not in source_view(recording)
    os.utime("old/inlined.h")
    assert "SPIN(seconds);" in source_view(recording, "--search-sources", "old")
    assert "SPIN(seconds);" in source_view(recording, "--map-path", f"{Path.cwd()}=old")


@pytest.mark.parametrize("compiler, later", [("gcc", 10), ("clang", -1000)])
def test_source_edited_before_the_run(compiler, later):
    """gcc gives no checksum, so the time decides; clang's MD5 sees through an old time."""
    program = inlined("app", "-gdwarf-5", compiler=compiler)
    forget_cached_sources()
    edit("inlined.h", later)
    shown = source_view(profile(program))
    assert "has changed" in shown and "REWORDED" not in shown


def test_checksum_vouches_for_a_fresh_checkout():
    program = inlined("app", "-gdwarf-5", compiler="clang")
    os.utime("inlined.h", (2**31, 2**31))
    assert "SPIN(seconds);" in source_view(profile(program))


def test_source_that_is_a_pipe_is_not_opened():
    program = build("app", source='#include "spin.h"\n#line 1 "pipe.c"\n'
                    "SPINNER(outer) int main(void) { outer(0.05); }")
    os.mkfifo("pipe.c")
    assert hottest(profile(program))["file"] == "pipe.c"
