"""sepctl report: keys, filters and formats."""
import csv
import io
import json
import os
import pty
import re
import shutil
import subprocess
from collections import Counter

import pytest

from sep import SEPCTL, build, needs_root, record, report, run, samples, sepctl, share

KEYS = "host process pid thread cpu event module function inlined file line address stack mark"


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """Two named threads in one process, then a second process."""
    directory = tmp_path_factory.mktemp("workers")
    program = build(directory / "workers", "-pthread", source="""
        #define _GNU_SOURCE
        #include <pthread.h>
        #include "spin.h"
        SPINNER(shared)
        SPINNER(alone)
        static void *work(void *name) {
            shared(0.01);
            pthread_setname_np(pthread_self(), name);
            shared(0.04);
            return 0;
        }
        int main(int argc, char **argv) {
            pthread_t a, b;
            if (argc > 1) return alone(0.1), 0;
            pthread_create(&a, 0, work, "left"); pthread_create(&b, 0, work, "right");
            pthread_join(a, 0); pthread_join(b, 0);
        }""")
    shutil.copy(program, directory / "loner")
    return record(directory / "run.sep", "sh", "-c", f"{program}; {directory}/loner 1")


@pytest.mark.parametrize("key", KEYS.split())
def test_every_key_accounts_for_every_sample(workers, key):
    result = report(workers, by=key)
    assert all(key in row for row in result["rows"])
    assert sum(row["samples"] for row in result["rows"]) == result["samples"]
    assert sum(row["percent"] for row in result["rows"]) == pytest.approx(100, abs=0.1)
    assert result["samples"] == report(workers, "--raw", by="host")["samples"]


@pytest.mark.statistical
def test_threads_go_by_their_last_names(workers):
    result = report(workers, by="process,thread")
    for name in ("left", "right"):
        assert share(result, process="workers", thread=name) == pytest.approx(25, abs=4)
    assert share(result, process="loner") == pytest.approx(50, abs=5)


def test_addresses_are_those_of_nm(phases, phases_recording):
    start, size = re.search(r"(\w+) (\w+) T second", run("nm", "-S", phases).stdout).groups()
    rows = report(phases_recording, "--function", "second", by="address")["rows"]
    assert rows and all(0 <= int(row["address"], 16) - int(start, 16) < int(size, 16)
                        for row in rows)


@pytest.mark.parametrize("option, value, wanted", [
    ("--process", "lon*", {"process": "loner"}),
    ("--thread", "left, right", {"thread": lambda name: name in ("left", "right")}),
    ("--module", "workers", {"module": lambda path: str(path).endswith("/workers")}),
    ("--function", "alone", {"function": "alone"}),
    ("--cpu", "0", {"cpu": 0}),
])
def test_a_filter_keeps_just_its_rows(workers, option, value, wanted):
    everything = report(workers, by="process,thread,module,function,cpu")
    assert report(workers, option, value)["samples"] == samples(everything, **wanted)


@pytest.mark.statistical
def test_time_ranges_divide_the_recording(phases_recording):
    whole = report(phases_recording, by="address")
    cut = whole["recordings"][0]["duration"] / 1e9 * 0.7
    parts = [report(phases_recording, "--time", span, by="function,address")
             for span in (f"-{cut:.4f}", f"{cut:.4f}-")]
    assert samples(parts[1], function="first") == 0 < samples(parts[0], function="first")
    totals = Counter()
    for row in parts[0]["rows"] + parts[1]["rows"]:
        totals[row["module"], row["address"]] += row["samples"]
    assert totals == {(row["module"], row["address"]): row["samples"] for row in whole["rows"]}


def test_nested_text_has_subtotals(workers):
    text = sepctl("report", workers, "--by", "process,function,thread").stdout
    outline = [(len(indent), name, float(percent)) for percent, indent, name in re.findall(
        r"^ *([\d.]+)% +[\d.]+ +[\d.]+ .?s +[\d,]+  ( *)(\w+)", text, re.M)]
    at = [name for _, name, _ in outline].index("workers")
    assert [(depth, name) for depth, name, _ in outline[at:at + 2]] == [(0, "workers"),
                                                                        (2, "shared")]
    assert {name for _, name, _ in outline[at + 2:at + 4]} == {"left", "right"}
    assert outline[at + 1][2] == pytest.approx(outline[at + 2][2] + outline[at + 3][2], abs=0.2)


def test_csv_agrees_with_json(workers):
    text = sepctl("report", workers, "--by", "function,line", "--format", "CSV").stdout
    rows = report(workers, by="function,line")["rows"]
    assert [(row["function"], row["line"], row["samples"])
            for row in csv.DictReader(io.StringIO(text))] == [
        (row["function"] or "", str(row["line"] or ""), str(row["samples"])) for row in rows]


def test_a_limit_shortens_the_rows_but_not_the_total(workers):
    result = json.loads(sepctl("report", workers, "--limit", 1, "--format", "json").stdout)
    assert len(result["rows"]) == 1 and result["samples"] == report(workers)["samples"]


def test_names_from_a_program_stay_text(phases):
    name = os.fsdecode(b'=1+1,"\x1b[2J\xff\n')
    shutil.copy(phases, name)
    path = record("run.sep", f"./{name}", 0.01)
    text = sepctl("report", path, "--by", "process,module", "--flat").stdout
    assert "\x1b" not in text and r"\x1b[2J" in text
    cells = list(csv.reader(io.StringIO(
        sepctl("report", path, "--by", "process", "--format", "csv").stdout)))
    assert cells[1][0].startswith("'=1+1,\"")
    assert report(path, by="process")["rows"][0]["process"] == '=1+1,"\x1b[2J\ufffd\n'


def on_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    with subprocess.Popen([SEPCTL, *arguments], stdout=theirs,
                          env={**os.environ, "TERM": "xterm", **variables}):
        os.close(theirs)
        output = b""
        try:
            while piece := os.read(ours, 65536):
                output += piece
        except OSError:
            pass
    os.close(ours)
    return output.decode()


def test_a_terminal_gets_colour_a_pager_and_lines_that_fit(workers):
    assert "\x1b[" in on_a_terminal("report", workers, PAGER="")
    assert on_a_terminal("report", workers, PAGER="sed s/^/paged/").startswith("paged")
    plain = on_a_terminal("report", workers, "--by", "module,function", "--flat", PAGER="",
                          NO_COLOR="1", COLUMNS="64")
    assert "\x1b" not in plain
    assert max(map(len, plain[plain.index("share"):].splitlines())) <= 64
    assert "\x1b" not in sepctl("report", workers).stdout


@pytest.mark.statistical
@needs_root
def test_kernel_code_is_named_and_its_addresses_are_offsets():
    path = record("run.sep", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30")
    result = report(path, "--module", "[kernel]", by="function,address")
    assert share(result, function=lambda name: name is not None) > 95
    assert result["samples"] > report(path)["samples"] / 2
    assert all(int(row["address"], 16) < 1 << 32 for row in result["rows"] if row["function"])


def test_mistakes_get_a_remedy(workers):
    assert "sepctl record" in sepctl("report", status=1).stderr
    assert "absent.sep" in sepctl("report", "absent.sep", status=1).stderr
    assert "function" in sepctl("report", workers, "--by", "funcion", status=2).stderr
    assert "json" in sepctl("report", workers, "--format", "xml", status=2).stderr
    assert "after" in sepctl("report", workers, "--time", "2-1", status=2).stderr
    assert "filters" in sepctl("report", workers, "--function", "absent").stdout
    assert "--help" in sepctl("profile", status=2).stderr
    run("sh", "-c", f"'{SEPCTL}' report {workers} >/dev/full", status=1)


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\w+)  ", sepctl("--help").stdout, re.M)
    assert {"start", "stop", "record", "report"} <= set(commands)
    for command in commands:
        assert re.search(r"Example:\n.*sepctl", sepctl(command, "--help").stdout), command


@pytest.fixture(scope="module")
def scoped(tmp_path_factory):
    program = build(tmp_path_factory.mktemp("scoped") / "app", compiler="g++", source="""
        #include "spin.h"
        namespace app { struct Parser { __attribute__((noipa)) void next(int) { SPIN(0.03); } }; }
        int main() { app::Parser().next(1); }""")
    return record(program.parent / "run.sep", program, options=["-g"])


@pytest.mark.statistical
@pytest.mark.parametrize("typed", ["app::Parser::next", "Parser::next", "next", "*Parser*",
                                   "APP::parser::NEXT"])
def test_every_command_takes_a_name_alike(scoped, typed):
    assert samples(report(scoped, "--function", typed), function="app::Parser::next") > 20
    assert "Parser::next  in" in sepctl("annotate", scoped, "--function", typed).stdout
    assert "main" in sepctl("report", scoped, "--callers", typed).stdout
