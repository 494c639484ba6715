"""What the benchmarks share: timing a command, finding the peer, and printing a result."""
import os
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


def median(costs):
    return Cost(*map(statistics.median, zip(*costs)))


def cost(*command, runs=5, **options):
    """The median of several runs."""
    return median(once(*command, **options) for _ in range(runs))


def without_cache(*command, runs=1):
    """The same, with a cache that is empty each time."""
    def run():
        with tempfile.TemporaryDirectory() as cache:
            return once(*command, env={**os.environ, "XDG_CACHE_HOME": cache})

    return median(run() for _ in range(runs))


def perf():
    """The newest perf at hand: $PERF, the one that tests/bench/newest-perf unpacked, or PATH's."""
    unpacked = WORK / "perf/perf"
    return os.environ.get("PERF") or (str(unpacked) if unpacked.exists() else shutil.which("perf"))


def result(what, figure, target, met):
    print(f"{what:<52} {figure:<46} {'met' if met else 'MISSED'}: {target}", flush=True)


def versus(what, ours, theirs, times, unit="s", peer="perf"):
    """Prints our figure beside the peer's, which it should beat by the factor `times`."""
    ratio = theirs / ours if ours > 0 else float("inf")
    result(what, f"{ours:.3g} {unit}; {peer} {theirs:.3g} {unit}; {ratio:.1f}x", f"{times}x",
           ratio >= times)
