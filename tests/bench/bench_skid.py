"""Misplaced samples on real timer interrupts, beside perf; and what the correction costs."""
import statistics
import sys
from collections import Counter
from pathlib import Path

import measure
import sep
import skid

WORK = measure.WORK / "skid"
WORK.mkdir(exist_ok=True)
FREQUENCY = 8000
BUILDS = [("gcc", "-O1"), ("gcc", "-O2"), ("gcc", "-O3"), ("clang", "-O1"), ("clang", "-O2"),
          ("clang", "-Os")]
VERBOSE = "-v" in sys.argv


def perf_addresses(program, seconds):
    data = WORK / "perf.data"
    sep.run(measure.perf(), "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F",
            FREQUENCY, "-o", data, program, seconds)
    listed = sep.run(measure.perf(), "script", "-i", data, "-F", "ip").stdout
    return Counter(int(address, 16) for address in listed.split())


def errors(source, compiler, level, seconds, commented, with_perf=True):
    """Ours by instruction and by line, then perf's. Addresses are fixed, for perf's sake."""
    program = sep.build(WORK / source.stem, source, level, "-no-pie", "-fno-math-errno", "-lm",
                        compiler=compiler)
    key = skid.Key(program, source if commented else None)
    recording = sep.record(WORK / "run.sep", program, seconds, frequency=FREQUENCY,
                           options=["--force", "-e", "cpu-clock:u"])
    ours = key.errors(skid.addresses(recording, program, "--raw"),
                      skid.addresses(recording, program))
    theirs = perf_addresses(program, seconds) if with_perf else None
    figures = ours + (key.errors(theirs, theirs) if theirs else ())
    if VERBOSE:
        print(f"  {source.stem:<22}{compiler:<6}{level}", *(f"{x:6.1f}" for x in figures),
              flush=True)
    return figures


def summarise(what, runs, target):
    for column, unit in enumerate(("instruction", "line")):
        ours = statistics.mean(run[column] for run in runs)
        theirs = statistics.mean(run[column + 2] for run in runs if len(run) > 2)
        measure.result(f"{what}: on the wrong {unit}", f"{ours:.1f}%; perf {theirs:.1f}%",
                       f"{target}%", ours <= target)


def twelve():
    summarise("the twelve workloads", [errors(source, "gcc", "-O2", 0.5, False)
                                       for source in skid.TWELVE], 3)


def limits():
    for source in sorted(skid.WORKLOADS.glob("limits/*.c")):
        ours, _, theirs, _ = errors(source, "gcc", "-O2", 0.3, False)
        print(f"{'beyond repair: ' + source.stem:<52} {ours:.1f}%; perf {theirs:.1f}%")


def shapes():
    """perf, whose figure hardly varies, is run on one build of each compiler."""
    sources = sorted(skid.WORKLOADS.glob("shapes/*.c"))
    summarise(f"{len(sources)} shapes in plain C, {len(BUILDS)} builds",
              [errors(source, compiler, level, 0.1, True, level == "-O2")
               for source in sources for compiler, level in BUILDS], 8)


def cost():
    """An interpreter is the hard case: one huge function, and hundreds of indirect jumps."""
    recording = sep.record(WORK / "python.sep", "/usr/bin/python3",
                           Path(__file__).parent / "mix.py", 20, frequency=50000,
                           options=["--force", "--source", "timer"])
    millions = sep.report(recording, by="event")["samples"] / 1e6
    plain, *corrected = map(float, sep.run(Path(sep.SEPCTL).parent / "tests/bench/skid_cost",
                                           recording).stdout.split())
    for what, seconds in zip(("timer", "skid of 20"), corrected):
        measure.result(f"correcting {millions:.2f} million samples of python: {what}",
                       f"adds {1000 * (seconds - plain):.0f} ms of CPU", "100 ms",
                       seconds - plain < 0.1)


PARTS = {part.__name__: part for part in (twelve, limits, shapes, cost)}
for name in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
    PARTS[name]()
