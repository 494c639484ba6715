"""sepctl export, each format through a real reader."""
import os
import re
import shutil
from pathlib import Path

import pytest

from sep import RUNTIMES, SEPCTL, build, record, report, run, samples, sepctl, share, wait_until

FLAME_TOOLS = Path("/usr/share/perl5/Devel/NYTProf")
FORMATS = ["pprof", "folded", "firefox", "perf-script", "callgrind"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    program = build(directory / "app", source=f"""
        #include <stdlib.h>
        #include "spin.h"
        static inline __attribute__((always_inline)) void inner(void) {{ SPIN(0.05); }}
        __attribute__((noinline)) void leaf(void) {{ inner(); }}
        __attribute__((noinline)) void once(void) {{ leaf(); __asm__ volatile(""); }}
        __attribute__((noinline)) void thrice(void) {{ for (int i = 0; i < 3; i++) leaf(); }}
        int main(void) {{ once(); if (system("'{SEPCTL}' mark late")) abort(); thrice(); }}""")
    return record(directory / "run.sep", program, options=["-g"], frequency=2000)


def export(recording, form, *options):
    sepctl("export", recording, "--process", "app", "--format", form, "-o", "out", *options)
    return Path("out")


def under(recording, function):
    """The percentage of the program's weight with that function on the stack."""
    rows = report(recording, "--process", "app", by="stack")["rows"]
    return sum(row["percent"] for row in rows if function in row["stack"])


@needs("go")
def test_pprof(recording):
    path = export(recording, "pprof")
    top = run("go", "tool", "pprof", "-top", "-cum", "-nodefraction=0", path).stdout
    for function in ("once", "thrice", "inner"):
        percent = re.search(rf"([\d.]+)%  {function}\b", top)[1]
        assert float(percent) == pytest.approx(under(recording, function), abs=0.05)
    assert "inner (inline)" in top
    tags = run("go", "tool", "pprof", "-tags", path).stdout
    assert re.search(r"mark:.*\n.*: late", tags) and re.search(r"thread:.*\n.*: app", tags)
    assert f": {os.uname().nodename}" in tags
    assert re.search(r"leaf .*app\.c:5", run("go", "tool", "pprof", "-top", "-lines", "-cum",
                                             path).stdout)


def test_folded_stacks_add_up(recording):
    lines = sepctl("export", recording, "--format", "Folded").stdout.splitlines()
    stacks = dict(line.rsplit(" ", 1) for line in lines)
    assert len(stacks) == len(lines)
    assert sum(map(int, stacks.values())) == report(recording)["samples"]
    assert sum(int(count) for stack, count in stacks.items() if "main;thrice;leaf;inner" in stack) \
        == samples(report(recording, by="stack"),
                   stack=lambda stack: "thrice" in stack and "inner" in stack)


@needs(FLAME_TOOLS / "flamegraph.pl")
def test_folded_stacks_make_a_flame_graph(recording):
    picture = run(FLAME_TOOLS / "flamegraph.pl", export(recording, "folded", "--weights")).stdout
    percent = re.search(r"<title>thrice \(.*?([\d.]+)%", picture)[1]
    assert float(percent) == pytest.approx(under(recording, "thrice"), abs=0.1)


@needs("callgrind_annotate")
def test_callgrind(recording):
    outcome = run("callgrind_annotate", "--inclusive=yes", "--auto=yes",
                  export(recording, "callgrind"))
    assert not outcome.stderr
    percent = re.search(r"([\d.]+)%\) .*:thrice", outcome.stdout)[1]
    assert float(percent) == pytest.approx(under(recording, "thrice"), abs=0.05)
    assert re.search(r"%\) .*SPIN", outcome.stdout)


def test_perf_script_has_every_sample_in_order(recording):
    text = export(recording, "perf-script").read_text()
    headings = re.findall(r"^app \d+/\d+ \[\d{3}\] (\d+\.\d{6}): (\d+) \S+:$", text, re.M)
    whole = report(recording, "--process", "app")
    assert len(headings) == whole["samples"]
    assert sum(int(weight) for _, weight in headings) == whole["events"][0]["weight"]
    times = [float(time) for time, _ in headings]
    assert times == sorted(times)
    assert re.search(r"inner\+0x\w+ \(inlined\)\n\t +\w+ leaf\+0x\w+ \(/.*/app\)\n.* once\+", text)


@pytest.mark.statistical
@needs(RUNTIMES / "firefox/node_modules/.bin/profiler-cli")
@pytest.mark.parametrize("form", ["firefox", "perf-script"])
def test_the_firefox_profiler_reads_it(recording, form, tmp_path_factory):
    reader = [RUNTIMES / "node/bin/node", RUNTIMES / "firefox/node_modules/.bin/profiler-cli"]
    environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": str(tmp_path_factory.mktemp("ff"))}
    # It gives its daemon only half a second to start, but the daemon goes on regardless.
    run(*reader, "load", export(recording, form).resolve(), env=environment, status=None)
    try:
        wait_until(lambda: not run(*reader, "status", env=environment, status=None).returncode)
        tree = run(*reader, "thread", "samples-top-down", env=environment).stdout
    finally:
        run(*reader, "stop", "--all", env=environment)
    percent = re.search(r"thrice.*?total: ([\d.]+)%", tree)[1]
    assert float(percent) == pytest.approx(under(recording, "thrice"), abs=3)


@pytest.mark.statistical
@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_selection_and_hostile_names_export(phases, form):
    shutil.copy(phases, "a;b\n#c")
    path = record("run.sep", "sh", "-c", "./a*c 0.005; true")
    assert share(report(path), function="second") > 30
    text = sepctl("export", path, "--format", form).stdout
    assert form == "pprof" or "a;b\n" not in text
    sepctl("export", path, "--format", form, "--function", "absent")


def test_nothing_is_overwritten_or_left_half_written(recording):
    Path("out").write_text("precious")
    assert "--force" in sepctl("export", recording, "--format", "folded", "-o", "out",
                               status=1).stderr
    sepctl("export", "absent.sep", "--format", "folded", "-o", "out", "--force", status=1)
    assert os.listdir() == ["out"] and Path("out").read_text() == "precious"
    assert "main" in export(recording, "folded", "--force").read_text()
    assert "pprof" in sepctl("export", recording, status=2).stderr
    for form in FORMATS:
        sepctl("export", recording, "--format", form, "-o", "/dev/full", status=1)
