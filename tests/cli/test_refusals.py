"""Every key, filter and view, against every kind of recording."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from sep import PROGRAMS, build, needs_root, record, report, run, sepctl

pytestmark = [needs_root, pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")]

# It marks a range, allocates, waits, makes system calls, and with an argument generates code.
PROGRAM = r"""#include <sep/marks.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"
int main(int count, char **words)
{
    if (count > 1) {
        void (*code)(long) = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
        sep_begin("compiled");
        for (double end = thread_seconds() + 0.03; thread_seconds() < end;)
            code(1000000);
        SPIN(0.02); /* annotate needs a marked sample in a function with a name */
        sep_end();
    }
    void *volatile block = malloc(100);
    usleep(1000);
    SPIN(0.02);
    for (double end = thread_seconds() + 0.02; thread_seconds() < end;)
        getppid();
    free(block);
}"""
KINDS = {"flat", "stacks", "waits", "heap", "jit", "perf", "untimed"}
STACKS = {"stacks", "waits", "heap", "jit"}
CPUS = {"flat", "stacks", "waits", "jit"}
TIMES = KINDS - {"untimed"}

# An option, the kinds of recording that it works on, and what the others are told to do.
KEYS = [
    ("benchmark", set(), "--benchmarks"),
    *((key, KINDS, None) for key in "host process pid thread comm event module function inlined "
                                    "file line address stack mark".split()),
    ("cpu", CPUS, "--sample-cpu"),
    ("state", {"waits"}, "--off-cpu"),
    ("waker", {"waits"}, "--off-cpu"),
    ("syscall", STACKS - {"heap"}, "with -g or --off-cpu"),
    ("size", {"heap"}, "sepctl heap"),
    ("tier", {"jit"}, "JIT"),
    ("core", CPUS if Path("/sys/devices/cpu_atom").exists() else set(), "hybrid|--sample-cpu"),
    *((key, set(), "--preset memory") for key in ("variable", "mapping", "cacheline", "level")),
]
FILTERS = [
    *((option, KINDS, None) for option in ("--process *", "--thread *", "--module *", "--raw",
                                           "--function *", "--event *")),
    ("--cpu 0-1023", CPUS, "--sample-cpu"),
    ("--time 0-100", TIMES, "perf record -T"),
    ("--mark compiled", {"jit"}, "sepctl mark"),
    ("--event blocked", {"waits"}, "--off-cpu"),
    ("--event allocated", {"heap"}, "sepctl heap"),
    ("--kernel-waits", {"waits"}, "--off-cpu"),
    ("--charge-to own", STACKS, "-g"),
    ("--charge-to managed", {"jit"}, "-g"),
    ("--benchmark any", set(), "--benchmarks"),
]
READERS = ["report FILE", "annotate FILE", "html FILE", "export FILE --format folded",
           "compare --base FILE --new FILE"]
CASES = [
    *((f"report FILE --by {key}", kinds, remedy) for key, kinds, remedy in KEYS),
    *((f"{reader} {option}", kinds, remedy) for option, kinds, remedy in FILTERS
      for reader in READERS),
    *((f"report FILE {view}", STACKS, "-g")
      for view in ("--total", "--tree top-down", "--callers main", "--callees main")),
    ("report FILE --calls", set(), "--count-calls"),
    ("report FILE --live-bytes", {"heap"}, "sepctl heap"),
    *((f"compare --base FILE --new FILE --by {key}", kinds, "-g") for key, kinds in
      dict(function=KINDS, line=KINDS, module=KINDS, stack=STACKS, inclusive=STACKS).items()),
    *((f"export FILE --format {name}", kinds, "perf record -T") for name, kinds in
      {"pprof": KINDS, "callgrind": KINDS, "firefox": TIMES, "perf-script": TIMES}.items()),
]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kinds")
    app = build(directory / "app", "-I", PROGRAMS / "../../include", source=PROGRAM)
    for kind, options in dict(flat=[], stacks=["-g"], waits=["--off-cpu"], jit=["-g"]).items():
        record(directory / kind, app, *["jit"] * (kind == "jit"), options=options, frequency=2000)
    sepctl("heap", "-o", directory / "heap", app)
    for kind, options in dict(perf=[], untimed=["--no-timestamp", "--per-thread"]).items():
        run("perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock", *options,
            "-o", directory / kind, app)
    return {kind: directory / kind for kind in KINDS}


def test_the_table_has_every_key():
    listed = re.search("Group by: (.*)", sepctl("report", "--help").stdout)[1].split()
    assert sorted(listed) == sorted(key for key, _, _ in KEYS)


@pytest.mark.parametrize("command, kinds, remedy", CASES, ids=[case[0] for case in CASES])
def test_it_works_or_is_refused_with_the_way_to_record(recordings, command, kinds, remedy):
    for kind, path in recordings.items():
        result = sepctl(*(path if word == "FILE" else word for word in command.split()),
                        status=0 if kind in kinds else 1)
        if kind in kinds:
            assert result.stdout and "No sample matches" not in result.stdout + result.stderr
        else:
            assert re.search(remedy, result.stderr) and str(path) in result.stderr
            assert not result.stdout


@pytest.mark.parametrize("key, remedy", [("stack", "-g"), ("mark", "sepctl mark")])
def test_a_key_that_shows_less_says_how_to_get_more(recordings, key, remedy):
    def notes(kind):
        return [note["text"] for note in report(recordings[kind], by=key)["notes"]
                if note["topic"] == "options"]
    assert remedy in notes("flat")[0] and not notes("jit")


def test_managed_frames_in_one_recording_will_do_but_all_need_stacks(recordings):
    sepctl("report", recordings["stacks"], recordings["jit"], "--charge-to", "managed")
    assert str(recordings["flat"]) in sepctl("report", recordings["jit"], recordings["flat"],
                                             "--charge-to", "managed", status=1).stderr


@pytest.mark.parametrize("option", ["--process", "--thread", "--module", "--function", "--mark",
                                    "--cpu", "--time"])
def test_a_filter_that_matches_nothing_is_named(recordings, option):
    value = {"--cpu": "1023", "--time": "100-"}.get(option, "nothing")
    path = recordings["jit"]
    for command in (["report", path], ["report", path, "--format", "csv"],
                    ["report", path, "--format", "json"], ["report", path, "--total"],
                    ["html", path, "-o", "page.html"], ["export", path, "--format", "folded"],
                    ["compare", "--base", path, "--new", path], ["annotate", path]):
        result = sepctl(*command, "--raw", option, value, status=int(command[0] == "annotate"))
        wanted = "no function named" if command[0] == "annotate" and option == "--function" \
            else f"No sample matches {option}"
        assert wanted in result.stdout + result.stderr, command


def test_filters_that_exclude_each_other_say_so(recordings):
    assert "all the filters together" in sepctl("report", recordings["jit"], "--module", "[jit]",
                                                "--function", "main").stdout


@pytest.mark.parametrize("command, remedy", [
    ("record --by state", "--off-cpu"), ("record --by syscall", "-g"),
    ("record --by variable", "--preset memory"), ("record -g --by size", "sepctl heap"),
    ("heap --by cpu", "sepctl record"), ("bench --charge-to own", "-g"),
    ("bench --kernel-waits", "--off-cpu"), ("bench --own app", "--charge-to")])
def test_what_a_run_cannot_give_is_refused_before_it(command, remedy):
    workload = ["touch ran"] * 2 if command.startswith("bench") else ["touch", "ran"]
    assert remedy in sepctl(*command.split(), *workload, status=2).stderr
    assert not os.listdir()


def test_after_a_run_the_recording_and_the_status_stay():
    assert "JIT code" in sepctl("record", "--by", "tier", "sh", "-c", "exit 3", status=3).stderr
    sepctl("start", "-p", os.getpid())
    notes = json.loads(sepctl("stop", "--by", "waker", "--format", "json").stdout)["notes"]
    assert any("--off-cpu" in note["text"] for note in notes)
    assert report("r000.sep")["complete"] and report("r001.sep")["complete"]


@pytest.mark.parametrize("command", [
    "export --format callgrind --weights", "export --format folded --arguments",
    "report --total --by-count", "report --live-bytes --event peak"])
def test_an_option_that_would_be_ignored_is_refused(recordings, command):
    assert sepctl(*command.split(), recordings["heap"], status=2).stderr
