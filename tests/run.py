"""
run.py PATH [OPTION...]: runs pytest on every CPU. Samples are random, so a test that is marked
`statistical` and misses its figure gets three tries, each in a new process that records anew.
Every other failure is final. With CI set, so is a skip that is not listed here.
"""
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TRIES = 3
# What no installation can change about a machine.
PERMITTED_SKIPS = {
    "this machine has a PMU",
    "on this processor no interrupt waits for a fault's return",
    "this kernel runs no 32-bit programs",
    "this machine lets no cgroup be made for perf_event",
}


def pytest(*arguments: str) -> tuple[int, list[dict[str, str]]]:
    """Its exit status, and the tests that did not pass."""
    with tempfile.TemporaryDirectory() as work:
        outcomes = Path(work, "outcomes.json")
        status = subprocess.call([sys.executable, "-m", "pytest", "-q", "-rfEs",
                                  "-p", "no:cacheprovider", "-n", str(os.cpu_count()),
                                  "--dist", "loadfile", f"--outcomes={outcomes}", *arguments])
        return status, json.loads(outcomes.read_text()) if outcomes.exists() else []


def named(outcomes: list[dict[str, str]], outcome: str) -> list[str]:
    return [entry["test"] for entry in outcomes if entry["outcome"] == outcome]


def main(path: str, *options: str) -> int:
    status, outcomes = pytest(path, *options)
    forbidden = [entry for entry in outcomes if os.environ.get("CI")
                 and entry["outcome"] == "skipped" and entry["reason"] not in PERMITTED_SKIPS]
    retried = []
    for number in range(2, TRIES + 1):
        missed = named(outcomes, "missed")
        if status != 1 or not missed or named(outcomes, "failed"):
            break
        print(f"Try {number} of {TRIES}, for the figures that were missed:", flush=True)
        retried += [f"{test} (try {number})" for test in missed]
        status, outcomes = pytest(*(f"{Path(__file__).parent}/{test}" for test in missed), *options)
    print("Retried:", "".join(f"\n  {test}" for test in retried) or "nothing")
    for entry in forbidden:
        print(f"Not permitted to skip: {entry['test']}: {entry['reason']}")
    return status or int(bool(forbidden))


sys.exit(main(*sys.argv[1:]))
