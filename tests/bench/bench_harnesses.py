"""Verdicts under real harnesses, on a real suite, and by the sequential test. It takes 25 minutes.

PARTS chooses among harnesses, suite and sequential; TRIALS shortens the last two. HARNESSES
chooses among those. JMH needs SEP_JMH: see tests/cli/harnesses.py.
"""
import json
import os
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from measure import result, sep

import harnesses

TRIALS = int(os.environ.get("TRIALS", 100))
EFFORT = 20000
# Twenty-odd of the benchmarks of Go's own library.
SUITE = "unicode/utf8", "."


def bench(directory, *arguments):
    shutil.rmtree(directory, ignore_errors=True)
    return json.loads(sep.sepctl("bench", "-o", directory, "--format", "json", *arguments,
                                 timeout=3600).stdout)


def verdicts(comparison):
    return {(row["benchmark"], row.get("function"))
            for row in comparison["rows"] + comparison["totals"]
            if row["verdict"] in ("faster", "slower")}


def under_harness(name, command, work):
    both = bench(work / "runs", *(f"env EFFORT={round(EFFORT * factor)} {command}"
                                  for factor in (1, 2, 1.1)))
    for comparison, size in (both, "2x"), (both["others"][0], "10%"):
        row, = (row for row in comparison["rows"]
                if re.search(r"\bchanged\b", row["function"] or "")
                and "Changed" in row["benchmark"])
        own, = (total["change_percent"] for total in comparison["totals"]
                if total["benchmark"] == row["benchmark"] and total["event"] == "elapsed")
        others = len({found for found, _ in verdicts(comparison)} - {row["benchmark"]})
        result(f"{name}: a function {size} slower",
               f"{row['change_percent']:+.1f}% {row['verdict']}; "
               f"its own {own:+.1f}%; {others} others",
               "within 5 points",
               row["verdict"] == "slower" and abs(row["change_percent"] - own) <= 5)
    profile = sep.report(*(work / "runs").iterdir(), "--benchmark", "*", by="benchmark,function")
    outside = max(100 * sep.samples(profile, benchmark=each,
                                    function=lambda function: is_outside(each, function or ""))
                  / sep.samples(profile, benchmark=each)
                  for each in {row["benchmark"] for row in profile["rows"]})
    result(f"{name}: samples from outside the timed part", f"{outside:.2f}% at worst", "under 1%",
           outside < 1)


def is_outside(benchmark, function):
    owners = {"changed": "Changed", "steady": "Paused", "other": "Other"}
    return "untimed" in function or any(
        re.search(rf"\b{name}\b", function) and owner not in benchmark
        for name, owner in owners.items())


def each_harness(work):
    builders = [harnesses.google, harnesses.go, harnesses.pytest_benchmark, harnesses.criterion,
                *([harnesses.jmh] if "SEP_JMH" in os.environ else [])]
    for build in builders:
        if build.__name__ in os.environ.get("HARNESSES", build.__name__).split():
            (work / build.__name__).mkdir()
            under_harness(build.__name__, build(work / build.__name__, 0.2), work)


def identical_suites(work):
    """One bench of four copies gives two independent comparisons."""
    sep.run("go", "test", "-c", "-o", work / "suite", SUITE[0], cwd=work)
    copies = [shutil.copy(work / "suite", work / f"copy{n}") for n in range(4)]
    wrong, runs = 0, work / "runs"
    for _ in range(TRIALS // 2):
        bench(runs, *(f"{copy} -test.run - -test.bench {SUITE[1]} -test.benchtime 5ms"
                      for copy in copies))
        for base, new in ("base", "new1"), ("new2", "new3"):
            comparison = json.loads(sep.sepctl("compare", "--format", "json",
                                               "--base", *runs.glob(f"{base}-*"),
                                               "--new", *runs.glob(f"{new}-*")).stdout)
            wrong += bool(verdicts(comparison))
    count = len({total["benchmark"] for total in comparison["totals"]})
    result(f"identical builds of {count} benchmarks: any false verdict", f"{wrong} of {TRIALS}",
           "at most 5%", wrong <= 0.05 * TRIALS)


def sequential(work):
    program = sep.build(work / "worker", harnesses.SOURCES / "worker.c", "-I", sep.ROOT / "include")

    def trial(factor, *options):
        comparison = bench(work / "runs", "--until-settled", 10, *options,
                           *(f"{program} {round(700000 * each)} once" for each in (1, factor)))
        return len(comparison["new"]["runs"]), {total["verdict"] for total in comparison["totals"]}

    runs, found = zip(*(trial(1.1) for _ in range(TRIALS // 2)))
    right = sum("slower" in each for each in found)
    result("a change of 10%, until settled",
           f"{statistics.mean(runs):.1f} runs; found {right} of {len(runs)}", "5 runs",
           statistics.mean(runs) <= 5)
    runs, found = zip(*(trial(1) for _ in range(TRIALS // 2)))
    wrong = sum(bool(each & {"faster", "slower"}) for each in found)
    result("no change, until settled",
           f"{statistics.mean(runs):.1f} runs; {wrong} of {len(runs)} false",
           "at most 5%", wrong <= 0.05 * len(runs))


PARTS = {"harnesses": each_harness, "suite": identical_suites, "sequential": sequential}
for part in os.environ.get("PARTS", " ".join(PARTS)).split():
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[part](Path(scratch))
