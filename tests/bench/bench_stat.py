"""What it costs to count a command that does nothing."""
import statistics
import subprocess
import time

from measure import perf, sep, versus

ROUNDS = 100


def milliseconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - began)


for what, options in (("its default events", ()), ("two events", ("-e", "task-clock,faults"))):
    pairs = [[milliseconds(tool, "stat", *options, "true") for tool in (sep.SEPCTL, perf())]
             for _ in range(ROUNDS)]
    versus(f"stat of `true`, with {what}", *map(statistics.mean, zip(*pairs)), 2, unit="ms")
