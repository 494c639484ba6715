"""What the benchmarks share: timing a command, finding the peer, and printing a result."""
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
import sep  # noqa: E402

# Inputs that are slow to make are kept here between runs.
WORK = Path(os.environ.get("SEP_BENCH_CACHE", sep.ROOT / "build/bench"))
WORK.mkdir(parents=True, exist_ok=True)

# perf at its best: no thread that it must wait for, and no last pass over its samples.
PERF_FLAGS = ["-q", "--no-bpf-event", "-B", "-N"]

Cost = namedtuple("Cost", "wall cpu megabytes")


def once(*command, **options):
    """Seconds of wall and CPU time, children included, and the largest process's peak memory."""
    options.setdefault("stdout", subprocess.DEVNULL)
    with tempfile.TemporaryFile() as errors, tempfile.NamedTemporaryFile("r") as peak:
        # A child of this interpreter would inherit its peak memory; one of time(1) does not.
        words = ["time", "-f", "%M", "-o", peak.name, *map(str, command)]
        start = time.perf_counter()
        child = subprocess.Popen(words, stderr=errors, **options)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = status
        errors.seek(0)
        assert status == 0, f"{command}: {errors.read().decode(errors='replace')}"
        return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def cost(*command, runs=5):
    """The mean of several runs, the first among them. Each begins with nothing in sep's cache."""
    def run():
        with tempfile.TemporaryDirectory() as cache:
            return once(*command, env={**os.environ, "XDG_CACHE_HOME": cache})

    return mean(run() for _ in range(runs))


def mean(costs):
    return Cost(*map(statistics.mean, zip(*costs)))


def perf():
    """The newest perf at hand: $PERF, the one that tests/bench/newest-perf unpacked, or PATH's."""
    unpacked = WORK / "perf/perf"
    return os.environ.get("PERF") or (str(unpacked) if unpacked.exists() else shutil.which("perf"))


def annotated_by_perf(path, seconds):
    """
    How many of the hottest functions perf takes on, and in what time. It is stopped after
    `seconds`, since it could need an hour, and is then credited with the one that it had begun.
    """
    began = time.perf_counter()
    perf_run = subprocess.run(["timeout", "-s", "KILL", str(seconds), perf(), "annotate", "--stdio",
                               "-i", path], capture_output=True, text=True, errors="replace")
    done = len(re.findall("Percent.*Disassembly", perf_run.stdout))
    return max(done + bool(perf_run.returncode), 1), time.perf_counter() - began


def result(what, figure, target, met):
    print(f"{what:<52} {figure:<46} {'met' if met else 'MISSED'}: {target}", flush=True)


def versus(what, ours, theirs, times, unit="s", peer="perf"):
    """Prints our figure beside the peer's, which it should beat by the factor `times`."""
    ratio = theirs / ours if ours > 0 else float("inf")
    result(what, f"{ours:.3g} {unit}; {peer} {theirs:.3g} {unit}; {ratio:.1f}x", f"{times}x",
           ratio >= times)
