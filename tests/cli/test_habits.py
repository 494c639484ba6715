"""What a user of perf types: it does what ours does, or names ours."""
import json
import random
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

from sep import ROOT, report, run, sepctl

KEPT = ROOT / "tests/recordings"
SIDES = " ".join(f"--{side} " + " ".join(f"bench/{side}-0{n}.sep" for n in range(1, 5))
                 for side in ("base", "new"))


@pytest.fixture
def kept():
    for name in ("stacks.sep", "memory.sep", "waits.sep", "flat.sep", "perf.data", "bench"):
        Path(name).symlink_to(KEPT / name)


def output(line, **options):
    return sepctl(*shlex.split(line), **options).stdout


@pytest.mark.parametrize("perfs, ours", [
    ("report -i stacks.sep --stdio --no-children -n -f", "report stacks.sep"),
    ("report", "report perf.data"),
    ("report --input=stacks.sep --sort comm,dso,sym",
     "report stacks.sep --by comm,module,function --flat"),
    ("report -istacks.sep -s overhead,tid,srcfile,srcline",
     "report stacks.sep --by thread,file,line --flat"),
    ("report memory.sep --by mem,symbol_daddr,dcacheline",
     "report memory.sep --by level,variable,cacheline"),
    ("report stacks.sep -c clerk -d shop -S 'add*'",
     "report stacks.sep --thread clerk --module shop --function 'add*'"),
    ("report stacks.sep -C 1", "report stacks.sep --cpu 1"),
    ("report stacks.sep --cpus 0", "report stacks.sep --cpu 0"),
    ("report waits.sep --events blocked", "report waits.sep --event blocked"),
    ("report stacks.sep -G", "report stacks.sep --tree top-down"),
    ("annotate -i stacks.sep --stdio haggle", "annotate stacks.sep --function haggle"),
    ("annotate stacks.sep -s haggle -M intel --no-source",
     "annotate stacks.sep --function haggle --syntax intel --view assembly"),
    ("script -i stacks.sep", "export stacks.sep --format perf-script"),
    ("list faults", "events faults"),
    ("diff flat.sep stacks.sep -s dso", "compare --base flat.sep --new stacks.sep --by module"),
    ("compare bench", f"compare {SIDES}"),
    ("help script", "export --help"),
    ("version", "--version"),
])
def test_the_same_meaning_gives_the_same_output(kept, perfs, ours):
    assert output(perfs) == output(ours) != ""


@pytest.mark.parametrize("line, pointer", [
    ("record -b true", "--estimate-calls"),
    ("record -qd -- true", "--preset memory"),
    ("record --all-user true", "-e cycles:u"),
    ("record -F 99 -c 1000 true", "give one of them"),
    ("report -g graph,0.5,caller", "--tree top-down"),
    ("report --call-graph=folded", "--tree top-down"),
    ("stat -d true", "--detailed"),
    ("stat -ddd true", "--detailed"),
    ("stat -x, --format csv true", "leave out --format"),
    ("script -F comm,ip", "--format csv"),
    ("c2c record true", "--preset memory"),
    ("lock contention", "--off-cpu"),
    ("diff", "OLD NEW"),
    ("bench --event page-faults true true", "use -e"),
])
def test_another_meaning_names_ours(line, pointer):
    assert pointer in sepctl(*line.split(), status=2).stderr


def test_comm_is_a_threads_name_whatever_its_tid(kept):
    by_name = Counter()
    for row in report("stacks.sep", by="thread")["rows"]:
        by_name[row["thread"]] += row["samples"]
    rows = report("stacks.sep", by="comm")["rows"]
    assert "clerk" in by_name
    assert sorted((row["comm"], row["samples"]) for row in rows) == sorted(by_name.items())


def test_a_function_may_have_the_name_of_a_program_here(kept):
    shutil.copy("/bin/true", "haggle")
    assert output("annotate stacks.sep haggle") == output("annotate stacks.sep --function haggle")
    assert "gone.sep" in sepctl("annotate", "gone.sep", status=1).stderr


def test_a_directory_stands_for_its_recordings(kept):
    for side in ("base", "new"):
        Path(side).mkdir()
        for path in KEPT.glob(f"bench/{side}-*.sep"):
            shutil.copy(path, side)
    rows = [json.loads(output(f"compare {what} --format json"))["rows"]
            for what in (SIDES, "base new", "--base base --new new")]
    assert rows[0] == rows[1] == rows[2] != []
    assert "several versions" in sepctl("compare", "bench", "new", status=1).stderr
    assert "not one that" in sepctl("compare", "base", status=1).stderr


def test_the_header_comes_first(kept):
    header = output("report stacks.sep --header-only")
    facts = report("stacks.sep")["recordings"][0]
    assert f"kernel    : {facts['kernel']}\n" in header and facts["cpu"] in header
    assert output("report stacks.sep --header") == header + output("report stacks.sep")


def test_recording_options(phases):
    def facts(options):
        sepctl("record", "--force", "-o", "a.sep", *options.split(), phases, 0.005)
        return report("a.sep")["recordings"][0]

    highest = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    assert 1000 <= facts("-F max")["frequency"] <= highest
    taken = facts("--call-graph dwarf,4096 --freq 777 --event cpu-clock --cpu 0 -T -P --sample-cpu")
    assert (taken["stacks"], taken["frequency"]) == ("dwarf", 777)


def test_a_period_is_given_to_events_that_have_none():
    sepctl("record", "-o", "a.sep", "-c", 3, "-e", "page-faults,minor-faults:sa=2", "sh", "-c", ":")
    assert [event["weight"] / event["samples"] for event in report("a.sep")["events"]] == [3, 2]


def test_milliseconds_are_not_taken_for_seconds_unsaid():
    assert "write 1000ms" in sepctl("stat", "-I", 1000, "true").stderr
    assert "is in seconds" not in sepctl("record", "-D", 500, "true").stderr
    first = sepctl("stat", "-x,", "--interval-print", 20, "-e", "task-clock", "sleep", 0.3).stderr
    assert first.count("msec,task-clock") > 1 and float(first.split(",")[0]) >= 0.02


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
@pytest.mark.parametrize("options", ["-x,", "-x; -r 2"])
def test_separated_fields_are_perfs(options):
    def shapes(text):
        """Each line's fields, with its numbers blanked, and without the metric."""
        return [re.sub(r"\d+(\.\d\d)?", lambda number: "N.NN" if number[1] else "N",
                       line.strip()).split(options[2])[:-2]
                for line in text.splitlines() if not line.startswith("#")]

    words = ["stat", *options.split(), "-e", "task-clock:u,page-faults:u", "true"]
    ours = shapes(sepctl(*words).stderr)
    assert len(ours) == 2 and ours == shapes(run("perf", *words).stderr)


def test_counts_go_to_a_file_and_the_commands_output_stays():
    words = ["stat", "-o", "counts", "--format", "json", "-e", "page-faults", "echo", "hello"]
    result = sepctl(*words)
    assert (result.stdout, result.stderr) == ("hello\n", "")
    assert json.loads(Path("counts").read_text())["rows"][0]["count"] > 10
    assert "--force" in sepctl(*words, status=1).stderr
    detailed = json.loads(output("stat --detailed --format json true"))
    assert {"task-clock", "llc-load-misses"} <= {row["event"] for row in detailed["rows"]}


def test_any_mixture_of_perfs_options_is_taken_or_refused():
    table = (ROOT / "user/cli/habits.c").read_text()
    options = [f"--{name}" for name in re.findall(r", (?:0|'.'), \"([\w-]+)\"", table)]
    chance = random.Random(21)
    for command in ("record", "start", "top", "bench", "stat", "report", "annotate", "script",
                    "html", "diff", "history"):
        for _ in range(12):
            words = [chance.choice([option, option + "=1", option + "=%s,", "-" + option[2] + "1"])
                     for option in chance.sample(options, 2)]
            # Neither half of the line can be a value that is then acted on.
            result = sepctl(command, *words, "-h", "-h", status=None)
            assert "Usage:" in result.stdout or result.returncode == 2, (command, words)
