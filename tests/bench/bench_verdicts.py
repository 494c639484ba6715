"""How often verdicts are right, on real runs. TRIALS=N in the environment runs fewer than 100.

Each trial is one bench, with the default runs and rate, of three commands: a program, a copy of
it, and the program with one function doing 5% more. Comparing the first with each of the others
is what a bench of those two alone would print, and saves a quarter of the runs.
"""
import json
import os
import shutil
import tempfile
from pathlib import Path

from measure import perf, result, sep

TRIALS = int(os.environ.get("TRIALS", 100))
RUN_SECONDS = 0.04
SLOWDOWN = 5
PHASE_RUNS = max(3, 8 * TRIALS // 100)
PHASE_SECONDS = 2  # with 1,000 samples, chance alone puts one run in 25 outside the target


def calibrate(program):
    """The argument with which the program runs for RUN_SECONDS."""
    before = os.times()
    sep.run(program, 20000)
    return round(20000 * RUN_SECONDS / (os.times().children_user - before.children_user))


def compare(directory, version):
    found = json.loads(sep.sepctl("compare", "--format", "json", "--base",
                                  *directory.glob("base-*"), "--new",
                                  *directory.glob(f"{version}-*")).stdout)
    return found["rows"], found["totals"]


def changed(rows):
    return {row.get("function") or row["event"]: row["verdict"] for row in rows
            if row["verdict"] in ("faster", "slower")}


def verdicts(work):
    program = sep.build(work / "eight", sep.PROGRAMS / "eight.c")
    copy = shutil.copy(program, work / "copy")
    size = calibrate(program)
    false = found = alone = covered = all_covered = 0
    for trial in range(TRIALS):
        directory, victim = work / str(trial), trial % 8
        sep.sepctl("bench", "-o", directory, f"{program} {size}", f"{copy} {size}",
                   f"{program} {size} {victim} {SLOWDOWN}")
        rows, totals = compare(directory, "new1")
        false += bool(changed(rows + totals))
        rows, _ = compare(directory, "new2")
        found += changed(rows).get(f"work{victim}") == "slower"
        alone += changed(rows) == {f"work{victim}": "slower"}
        truths = {f"work{i}": SLOWDOWN * (i == victim) for i in range(8)}
        covers = {row["function"]: row["low"] <= truths[row["function"]] <= row["high"]
                  for row in rows if row["function"] in truths and row["low"] is not None}
        covered += covers.get(f"work{victim}", False)
        all_covered += sum(covers.values()) == len(truths)
        shutil.rmtree(directory)
    result("identical programs: any false verdict", f"{false} of {TRIALS}", "at most 9%",
           false <= 0.09 * TRIALS)
    result(f"one function of eight {SLOWDOWN}% slower: found",
           f"{found} of {TRIALS}; with no other blamed, {alone}", "90%", found >= 0.9 * TRIALS)
    result("all eight intervals cover the truth",
           f"{all_covered} of {TRIALS}; the changed one's, {covered}", "about 95%",
           all_covered >= 0.9 * TRIALS)


def perf_share(program, data):
    sep.run(perf(), "record", "-q", "-N", "-e", "cpu-clock", "-F", 1000, "-o", data, program,
            PHASE_SECONDS)
    symbols = sep.run(perf(), "script", "-i", data, "-F", "ip,sym").stdout.splitlines()
    return 100 * sum("short_phase" in line for line in symbols) / len(symbols)


def phases(work):
    program = sep.build(work / "phases", sep.PROGRAMS / "phases.c")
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
