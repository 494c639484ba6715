# SPDX-License-Identifier: MIT
"""A pytest plugin that notes when pytest-benchmark's timed rounds ran, for sepctl to read."""
import os
import sys
import time
from array import array
from typing import Any, List

HERE = os.path.dirname(__file__)
JOINED_GAP = 30e-6  # rounds that are closer than this have had no set-up between them
ends = array("d")  # of the present test's rounds


def note_rounds(name: str, iterations: int, means: List[float]) -> None:
    """Writes a line for each series of rounds that followed one another."""
    starts = [end - mean * iterations for end, mean in zip(ends, means)]
    first = 0
    with open(os.path.join(HERE, "../side/rounds"), "a", errors="replace") as rounds:
        for after in range(1, len(ends) + 1):
            if after < len(ends) and starts[after] - ends[after - 1] < JOINED_GAP:
                continue
            print(int(1e9 * starts[first]), int(1e9 * ends[after - 1]),
                  1e9 * sum(means[first:after]) / (after - first), " ".join(name.splitlines()),
                  file=rounds)
            first = after


def pytest_sessionstart() -> None:
    stats = sys.modules.get("pytest_benchmark.stats")
    if stats:
        update = stats.Stats.update

        def timed_update(self: Any, duration: float) -> None:
            ends.append(time.monotonic())
            update(self, duration)
        stats.Stats.update = timed_update


def pytest_runtest_teardown(item: Any) -> None:
    result = getattr((getattr(item, "funcargs", None) or {}).get("benchmark"), "stats", None)
    if result and len(result.stats.data) == len(ends):
        note_rounds(item.nodeid, result.iterations, result.stats.data)
    del ends[:]
