"""Totals, trees, callers and call counts, on programs whose calls are known."""
import csv
import io
import json
import os
import random
import subprocess
from collections import Counter

import pytest

import perf_file
import sep

SOURCE = sep.PROGRAMS / "stacks.c"
needs_uprobes = pytest.mark.skipif(
    os.geteuid() or not os.path.exists("/sys/bus/event_source/devices/uprobe"),
    reason="uprobes need root")


def line_of(remark, source=SOURCE):
    return source.read_text().split(remark)[0].count("\n") + 1


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    program = sep.build(tmp_path_factory.mktemp("views") / "app", SOURCE, "-pthread")
    return sep.record(program.parent / "run.sep", program, "copies", "copies", "mutual", "deep",
                      "huge", "jit", options=["-g"])


def view(path, *options):
    """The rows of a view; those of a tree get their `path` of names from the top."""
    result = json.loads(sep.sepctl("report", path, *options, "--format", "json").stdout)
    for row in result["rows"]:
        above = result["rows"][row["parent"]]["path"] if row.get("parent") is not None else ()
        row["path"] = (*above, row["function"])
    return result["rows"]


def only(rows, **wanted):
    found, = [row for row in rows if all(row[key] == value for key, value in wanted.items())]
    return found


@pytest.fixture(scope="module")
def stacks(recording):
    return sep.report(recording, by="stack")


def test_totals_count_each_sample_once(recording, stacks):
    rows = view(recording, "--total")
    assert sum(row["self_samples"] for row in rows) == stacks["samples"]
    assert max(row["total_percent"] for row in rows) <= 100
    for name in "main", "descend", "ping", "spin", "copy_inlined", "[cut]":
        row = only(rows, function=name)
        assert row["total_samples"] == sep.samples(stacks, stack=lambda s: name in s) > 50
        assert row["self_samples"] == sep.samples(stacks, stack=lambda s: s[-1] == name)


@pytest.mark.parametrize("direction", ["top-down", "bottom-up"])
def test_a_tree_agrees_with_the_stacks(recording, stacks, direction):
    rows = view(recording, "--tree", direction, "--depth", 30, "--limit", 0)
    assert sum(row["total_samples"] for row in rows if row["depth"] == 0) == stacks["samples"]
    step = 1 if direction == "top-down" else -1
    for path in {row["path"] for row in rows if row["total_samples"] > 20}:
        assert (sum(row["total_samples"] for row in rows if row["path"] == path)
                == sep.samples(stacks, stack=lambda s: tuple(s[::step][:len(path)]) == path))
    for parent in {row["parent"] for row in rows}:
        weights = [row["total_weight"] for row in rows if row["parent"] == parent]
        assert weights == sorted(weights, reverse=True)


def test_a_cut_stack_is_not_a_root(recording):
    rows = view(recording, "--tree", "top-down")
    assert only(rows, function="huge")["path"] == ("[cut]", "huge")


@pytest.mark.statistical
def test_recursion_folds(recording):
    rows = view(recording, "--tree", "top-down", "--root", "main", "--fold-recursion")
    paths = {row["path"] for row in rows if row["total_percent"] > 5}
    assert {("main", "deep", "descend", "spin"), ("main", "mutual", "ping", "pong", "spin")} < paths
    rows = view(recording, "--tree", "bottom-up", "--root", "spin", "--fold-recursion")
    assert ("spin", "pong", "ping", "mutual", "main") in {row["path"] for row in rows}


@pytest.mark.statistical
def test_callers_have_their_lines(recording):
    itself, heavy, light = view(recording, "--callers", "copy_inlined")
    assert [(row["function"], row["line"], row["inlined"]) for row in (heavy, light)] == [
        ("copy_twice", line_of("the heavy call"), True),
        ("copy_twice", line_of("the light call"), True)]
    assert heavy["total_samples"] + light["total_samples"] == itself["total_samples"]
    assert 2 < heavy["total_weight"] / light["total_weight"] < 4.5
    assert view(recording, "--callees", "copy_twice")[1]["line"] == heavy["line"]

    rows = view(recording, "--tree", "bottom-up", "--root", "COPY_INLINED", "--by", "line",
                "--depth", 2)
    assert {row["line"] for row in rows if row["depth"]} == {heavy["line"], light["line"]}


def test_a_recursive_caller_stays_within_the_total(recording):
    itself, *callers = view(recording, "--callers", "descend")
    assert {row["function"] for row in callers} == {"deep", "descend"}
    assert max(row["total_samples"] for row in callers) == itself["total_samples"]


def test_inlined_frames_can_be_left_out(recording):
    rows = view(recording, "--callees", "copy_twice", "--no-inline")
    assert "libc" in rows[1]["module"] and rows[1]["line"] == line_of("the heavy call")


@pytest.mark.statistical
def test_library_time_goes_to_own_code(recording, stacks):
    charged = sep.report(recording, "--charge-to", "own", by="module,line")
    assert charged["samples"] == stacks["samples"]
    # The function's other lines get a sample now and then.
    assert sep.samples(charged, line=line_of("the inlined copy")) == pytest.approx(
        sep.samples(stacks, stack=lambda s: "copy_inlined" in s), rel=0.02)
    assert sep.share(charged, module=lambda path: "libc" in path) < 1
    row = only(view(recording, "--total", "--charge-to", "own"), function="copy_inlined")
    assert row["self_samples"] == pytest.approx(row["total_samples"], rel=0.01)
    kept = sep.report(recording, "--charge-to", "own", "--own", "libc.so*", by="module")
    assert sep.share(kept, module=lambda path: "libc" in path) > 20


def test_a_stub_is_charged_to_its_caller():
    # The stub waits for its slot, which is never in the cache.
    program = sep.build("stubs", "-fno-builtin", source="""#include <stdlib.h>
        #include <x86intrin.h>
        volatile int kept;
        int main(void) {
            char *slot;
            __asm__("lea _GLOBAL_OFFSET_TABLE_ + 24(%%rip), %0" : "=r"(slot));
            for (int i = 0; i < 300000; i++) {
                _mm_clflush(slot); _mm_mfence(); kept = abs(i); _mm_lfence();
            }
        }""")
    path = sep.record("run.sep", program.resolve(), options=["-g"], frequency=20000)
    assert sep.samples(sep.report(path), function="abs@plt")
    assert not sep.samples(sep.report(path, "--charge-to", "own"), function="abs@plt")


@pytest.mark.statistical
def test_native_time_goes_to_managed_code(recording, stacks):
    charged = sep.report(recording, "--charge-to", "managed", by="module,function")
    assert sep.samples(stacks, stack=lambda s: s[-1] == "helper") > 50
    assert not sep.samples(charged, function="helper")
    assert sep.samples(charged, function="spin") > 50


def test_annotate_shows_time_under_calls(recording):
    text = sep.sepctl("annotate", recording, "--function", "copies").stdout
    line = next(line for line in text.splitlines() if "copy_twice(sizeof(to))" in line)
    assert "%" in line


@pytest.mark.parametrize("options", ["--total", "--tree top-down", "--tree bottom-up",
                                     "--callers spin", "--callees main"])
def test_formats_agree(recording, options):
    rows = view(recording, *options.split())
    table = list(csv.DictReader(io.StringIO(
        sep.sepctl("report", recording, *options.split(), "--format", "csv").stdout)))
    assert [(row["function"] or None, int(row["total_samples"])) for row in table] == [
        (row["function"], row["total_samples"]) for row in rows]
    text = sep.sepctl("report", recording, *options.split()).stdout
    assert "stacks are cut" in text and f"{rows[0]['total_percent']:.1f}%"[:2] in text
    assert max(map(len, text.split("Total")[-1].split("\n\n")[0].splitlines())) < 200


@pytest.mark.parametrize("options, status, words", [
    ("--callers nobody", 1, "no stack holds"), ("--tree sideways", 2, "top-down"),
    ("--total --callers spin", 2, "one of"), ("--fold-recursion", 2, "--tree"),
    ("--tree top-down --min-percent 200", 2, "0 to 100"), ("--total --by cpu", 2, "filter"),
    ("--calls", 1, "--count-calls"), ("--own libc", 2, "--charge-to")])
def test_mistakes_are_explained(recording, options, status, words):
    assert words in sep.sepctl("report", recording, *options.split(), status=status).stderr


@pytest.mark.parametrize("options", ["--total", "--charge-to own"])
def test_a_recording_without_stacks_says_so(phases_recording, options):
    assert "-g" in sep.sepctl("report", phases_recording, *options.split(), status=1).stderr


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return sep.build(tmp_path_factory.mktemp("calls") / "calls", sep.PROGRAMS / "calls.c",
                     "-pthread")


@needs_uprobes
def test_calls_are_counted_exactly(caller):
    with subprocess.Popen([caller, "5"]):  # a bystander
        path = sep.record("run.sep", caller, options=["--count-calls", "counted_*, fork@libc"])
    rows = view(path, "--calls")
    assert {row["path"]: row["calls"] for row in rows} == {
        ("counted_quick",): 4000, ("counted_quick", "often"): 3000,
        ("counted_quick", "seldom"): 1000, ("counted_slow",): 1000,
        ("counted_slow", "seldom"): 1000, ("fork",): 1, ("fork", "main"): 1}
    assert all(row["exact"] for row in rows)
    assert only(rows, calls=3000)["line"] == line_of("the frequent call", sep.PROGRAMS / "calls.c")
    profile = sep.report(path)
    assert "microsecond each" in str(profile["notes"]) and len(profile["events"]) == 1
    assert "4,000" in sep.sepctl("report", path, "--calls").stdout


@needs_uprobes
def test_lost_calls_are_admitted(caller):
    stall = f"kill -STOP $PPID; {caller}; kill -CONT $PPID"
    path = sep.record("run.sep", "sh", "-c", stall,
                      options=["--count-calls", f"counted_quick@{caller}", "--buffer-size", "16k"])
    result = sep.report(path)
    counted = view(path, "--calls")[0]["calls"]
    assert counted + result["recordings"][0]["lost_calls"] == 4000 > counted
    assert "counts are too low" in str(result["notes"])


@needs_uprobes
@pytest.mark.parametrize("pattern, words", [("absent", "no function is called absent"),
                                            ("strlen", "ifunc"), ("x@/no/file", "/no/file")])
def test_what_cannot_be_counted_is_refused(caller, pattern, words):
    result = sep.sepctl("record", "--count-calls", pattern, "--", caller, status=1)
    assert words in result.stderr and not os.listdir()


def test_a_library_function_is_found_under_its_variants_name():
    program = sep.build("variant", source="""
        #include "spin.h"
        SPINNER(__memmove_avx_unaligned)
        SPINNER(__memcpy_chk_fail)
        static void namesake(double) __asm__("memcpy") __attribute__((noipa));
        static void namesake(double seconds) { SPIN(seconds); }
        int main(void) { __memmove_avx_unaligned(.01); __memcpy_chk_fail(.01); namesake(.01); }""")
    sep.record("variant.sep", program.resolve(), options=["-g"])
    callers = sep.sepctl("report", "variant.sep", "--callers", "memcpy").stdout
    assert "__memmove_avx_unaligned" in callers and "__memcpy_chk_fail" not in callers


@pytest.mark.parametrize("seed", range(3))
def test_every_view_agrees_on_random_stacks(seed):
    """Long chains, forks, recursion, and stacks that end inside others."""
    chance, places = random.Random(seed), {"[a]": 0x10000, "[b]": 0x20000, "[c]": 0x30000}
    stacks = [tuple(chance.choices(list(places), k=chance.randint(1, 12))) for _ in range(400)]
    chains = [[places[name] + chance.choice([16, 32]) for name in s[::-1]] for s in stacks]
    path = perf_file.write(
        perf_file.event(perf_file.IP | perf_file.TID | perf_file.TIME | perf_file.PERIOD
                        | perf_file.CALLCHAIN),
        *(perf_file.mapping(f"/missing/{name[1]}", at, 4096) for name, at in places.items()),
        *(perf_file.sample(chain[0], len(chain) + 1, perf_file.CONTEXT_USER, *chain)
          for chain in chains))

    def uncut(names):
        return tuple(name for name in names if name != "[cut]")

    folded = sep.sepctl("export", path, "--format", "folded").stdout.splitlines()
    grouped = csv.reader(io.StringIO(
        sep.sepctl("report", path, "--by", "stack", "--limit", 0, "--format", "csv").stdout))
    for rows in [line.split() for line in folded], list(grouped)[1:]:
        assert (sorted((uncut(row[0].split(";")), int(row[1])) for row in rows)
                == sorted(Counter(stacks).items()))
    for direction, step in ("top-down", 1), ("bottom-up", -1):
        rows = view(path, "--tree", direction, "--min-percent", 0, "--limit", 0)
        for row in rows:
            above = () if row["parent"] is None else rows[row["parent"]]["path"]
            row["path"] = (*above, f"[{(row['module'] or 'cut').split('/')[-1]}]")
        assert ({uncut(row["path"]): row["total_samples"] for row in rows
                 if row["path"][-1] != "[cut]"}
                == Counter(stack[::step][:depth + 1]
                           for stack in stacks for depth in range(len(stack))))
    rows = view(path, "--total")
    for name in places:
        row = only(rows, module=f"/missing/{name[1]}")
        assert row["total_samples"] == sum(name in stack for stack in stacks)
        assert row["self_samples"] == sum(name == stack[-1] for stack in stacks)
