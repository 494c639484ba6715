"""What --off-cpu adds to a pipe ping-pong, and its size, beside perf on the same switches."""
import os
import statistics
import tempfile
from pathlib import Path

from measure import once, perf, result, sep, versus

ROUNDS, RUNS = 50000, 5


def compare(name, our_options, their_stacks):
    """Both sample CPU time at 1 kHz and take every switch with its stack; ours adds wakes."""
    # On one CPU every pass is a switch, and no time goes on waking an idle CPU.
    command = ("taskset", "-c", max(os.sched_getaffinity(0)), "./waits", "ping-pong", ROUNDS)
    ours = (sep.SEPCTL, "record", "-q", "--off-cpu", "--source", "timer", *our_options,
            "-o", "ours.sep", "--force", *command)
    theirs = (perf(), "record", "-q", "--no-bpf-event", "--no-buildid", "-m", "64M", "-o",
              "perf.data", "--switch-events", "--call-graph", their_stacks,
              "-e", "context-switches/period=1/", "-e", "cpu-clock/freq=1000/", "--", *command)
    runs = [[once(*words).cpu for words in (command, ours, theirs)] for _ in range(RUNS)]
    plain, our_time, their_time = map(statistics.median, zip(*runs))
    facts = sep.report("ours.sep")["recordings"][0]
    print(f"{name}: {2 * ROUNDS:,} passes in {plain:.2f} s of CPU time")
    versus("  CPU time added, the collector's included", our_time - plain, their_time - plain, 1)
    versus("  size", Path("ours.sep").stat().st_size / 1e6, Path("perf.data").stat().st_size / 1e6,
           10, unit="MB")
    result("  switches lost; stacks lost",
           f"{facts['lost_switches']}; {facts['lost_wait_stacks']}", "no switch",
           not facts["lost_switches"])


with tempfile.TemporaryDirectory() as directory:
    os.chdir(directory)
    sep.build("waits", sep.PROGRAMS / "waits.c")
    compare("Unwound stacks", (), "dwarf")
    compare("Frame pointers", ("--stacks", "fp"), "fp")
