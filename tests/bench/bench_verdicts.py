"""How often verdicts are right, on real runs. It takes five minutes; TRIALS=20 takes one.

Each bench, with the default runs and rate, has four commands: a program and its copy, each with
and without one function doing 5% more. Any two of them compare as they would in a bench of their
own, so it gives two independent trials of identical programs, and two of a slowdown.
"""
import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from measure import perf, result, sep

TRIALS = max(int(os.environ.get("TRIALS", 100)) // 2 * 2, 2)
RUN_SECONDS = 0.06
SLOWDOWN = 5
PHASE_RUNS = max(2, 6 * TRIALS // 100)
PHASE_SECONDS = 2  # with 1,000 samples, chance alone puts one run in 25 outside the target


def calibrate(program):
    """The argument with which the program runs for RUN_SECONDS."""
    before = os.times()
    sep.run(program, 20000)
    return round(20000 * RUN_SECONDS / (os.times().children_user - before.children_user))


def compare(directory, base, new):
    return json.loads(sep.sepctl("compare", "--format", "json",
                                 "--base", *directory.glob(f"{base}-*"),
                                 "--new", *directory.glob(f"{new}-*")).stdout)


def changed(rows):
    return {row.get("function") or row["event"]: row["verdict"] for row in rows
            if row["verdict"] in ("faster", "slower")}


def score_slowdown(score, rows, victim):
    truths = {f"work{i}": 0 for i in range(8)} | {victim: SLOWDOWN}
    covered = {row["function"] for row in rows if row["function"] in truths
               and row["low"] is not None and row["low"] <= truths[row["function"]] <= row["high"]}
    score["found"] += changed(rows).get(victim) == "slower"
    score["alone"] += changed(rows) == {victim: "slower"}
    score["covered"] += victim in covered
    score["all covered"] += covered == set(truths)


def verdicts(work):
    program = sep.build(work / "eight", sep.PROGRAMS / "eight.c")
    programs = program, shutil.copy(program, work / "copy")
    size = calibrate(program)
    score = Counter()
    for bench in range(TRIALS // 2):
        directory, victim = work / str(bench), bench % 8
        sep.sepctl("bench", "-o", directory, *(f"{each} {size} {victim} {more}"
                                               for more in (0, SLOWDOWN) for each in programs))
        for pair in ("base", "new1"), ("new2", "new3"):
            same = compare(directory, *pair)
            score["false"] += bool(changed(same["rows"] + same["totals"]))
        for pair in ("base", "new3"), ("new1", "new2"):
            score_slowdown(score, compare(directory, *pair)["rows"], f"work{victim}")
        shutil.rmtree(directory)
    result("identical programs: any false verdict", f"{score['false']} of {TRIALS}", "at most 9%",
           score["false"] <= 0.09 * TRIALS)
    result(f"one function of eight {SLOWDOWN}% slower: found",
           f"{score['found']} of {TRIALS}; with no other blamed, {score['alone']}", "90%",
           score["found"] >= 0.9 * TRIALS)
    result("all eight intervals cover the truth",
           f"{score['all covered']} of {TRIALS}; the changed one's, {score['covered']}",
           "about 95%", score["all covered"] >= 0.9 * TRIALS)


def perf_share(program, data):
    sep.run(perf(), "record", "-q", "-N", "-e", "cpu-clock", "-F", 1000, "-o", data, program,
            PHASE_SECONDS)
    symbols = sep.run(perf(), "script", "-i", data, "-F", "ip,sym").stdout.splitlines()
    return 100 * sum("short_phase" in line for line in symbols) / len(symbols)


def phases(work):
    program = sep.build(work / "phases", sep.PROGRAMS / "millisecond.c")
    ours, theirs = [], []
    for i in range(PHASE_RUNS):
        sep.sepctl("record", "-o", work / f"phases{i}.sep", "--", program, PHASE_SECONDS)
        rows = sep.report(work / f"phases{i}.sep", by="function")["rows"]
        ours.append(sum(row["percent"] for row in rows if row["function"] == "short_phase"))
        theirs.append(perf_share(program, work / f"perf{i}.data"))
    result(f"a phase of 30% of each millisecond, {PHASE_RUNS} runs",
           f"{min(ours):.1f} to {max(ours):.1f}%; perf {min(theirs):.0f} to {max(theirs):.0f}%",
           "27 to 33%", 27 <= min(ours) and max(ours) <= 33)


with tempfile.TemporaryDirectory() as scratch:
    verdicts(Path(scratch))
    phases(Path(scratch))
