"""Misplaced samples on real timer interrupts; and what the correction costs."""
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


def previous(key, raw):
    """Blames the instruction above each sample."""
    addresses = sorted(key.code)
    return Counter({above: raw[address] for above, address in zip(addresses, addresses[1:])})


def errors(source, compiler, level, seconds):
    """By instruction and by line: raw, which is what perf shows; the previous one; and ours."""
    program = sep.build(WORK / source.stem, source, level, "-no-pie", "-fno-math-errno", "-lm",
                        compiler=compiler)
    key = skid.Key(program, None if "COSTLY(" in source.read_text() else source)
    recording = sep.record(WORK / "run.sep", program, seconds, frequency=FREQUENCY,
                           options=["--force", "-e", "cpu-clock:u"])
    raw = skid.addresses(recording, program, "--raw")
    figures = [key.errors(raw, blamed)
               for blamed in (raw, previous(key, raw), skid.addresses(recording, program))]
    if VERBOSE:
        print(f"  {source.stem:<22}{compiler:<6}{level}",
              *(f"{x:6.1f}" for pair in figures for x in pair), flush=True)
    return figures


def describe(runs, column):
    raw, above, ours = (statistics.mean(pair[column] for pair in pairs) for pairs in zip(*runs))
    return f"raw {raw:.1f}%, previous {above:.1f}%, ours {ours:.1f}%", ours


def summarise(what, runs, target):
    for column, unit in enumerate(("instruction", "line")):
        figures, ours = describe(runs, column)
        measure.result(f"{what}: on the wrong {unit}", figures, f"{target}%", ours <= target)


def twelve():
    summarise("the twelve workloads", [errors(source, "gcc", "-O2", 0.5)
                                       for source in skid.TWELVE], 3)


def limits():
    for source in sorted(skid.WORKLOADS.glob("limits/*.c")):
        print(f"{'beyond full repair: ' + source.stem:<52}",
              describe([errors(source, "gcc", "-O2", 0.3)], 0)[0])


def in_all_builds(folder):
    sources = sorted(skid.WORKLOADS.glob(f"{folder}/*.c"))
    summarise(f"{len(sources)} in {folder}/, {len(BUILDS)} builds",
              [errors(source, compiler, level, 0.1)
               for source in sources for compiler, level in BUILDS], 5)


def shapes():
    in_all_builds("shapes")


def unseen():
    in_all_builds("unseen")


def compiler_recording(name, events, times):
    """Kept, since it takes many seconds."""
    recording = WORK / f"{name}.sep"
    compile_once = f"g++ -O2 -S -o /dev/null {Path(__file__).parent / 'documents.cpp'}"
    if not recording.exists():
        sep.sepctl("record", "-o", recording, "--buffer-size", "64M", "-e", ",".join(events), "--",
                   "sh", "-c", "; ".join([compile_once] * times), timeout=1800)
    return recording


def naming_cost(recording, *events):
    """CPU seconds and peak megabytes: the least of three runs."""
    program = Path(sep.SEPCTL).parent / "tests/bench/skid_cost"
    runs = [sep.run("time", "-f", "%M", program, recording, *events) for _ in range(3)]
    return min(float(run.stdout) for run in runs), min(int(run.stderr) for run in runs) / 1024


def cost():
    """A compiler is the hard case: its samples are spread over megabytes of code."""
    one = compiler_recording("one-event", ["cpu-clock:u:sa=10007"], 70)
    eight = compiler_recording("eight-events",
                               [f"cpu-clock:u:sa={160001 + 1002 * i}" for i in range(8)], 1)
    counted = ["cycles", "branches", "branch-misses", "cache-misses"]
    for recording, cases in (one, [[name] for name in ("timer", *counted)]), (eight, [counted]):
        samples = sep.report(recording, by="event")["samples"]
        plain = naming_cost(recording, "raw")
        for events in cases:
            seconds, megabytes = (cost - base for cost, base
                                  in zip(naming_cost(recording, *events), plain))
            measure.result(f"correcting {samples:,} samples of g++: "
                           + (events[0] if recording == one else "eight events"),
                           f"adds {seconds:.2f} s of CPU and {megabytes:.0f} MB", "0.3 s, 100 MB",
                           seconds < 0.3 and megabytes < 100)


def paths():
    """The same samples, with branch records that add_paths makes up."""
    one, made = compiler_recording("one-event", ["cpu-clock:u:sa=10007"], 70), WORK / "paths.sep"
    sep.run(Path(sep.SEPCTL).parent / "tests/bench/add_paths", one, made, "branch-misses", 50,
            timeout=600)
    seconds, megabytes = (cost - base for cost, base
                          in zip(naming_cost(made, "timer"), naming_cost(made, "raw")))
    measure.result("correcting a million samples of g++ along paths",
                   f"adds {seconds:.2f} s of CPU and {megabytes:.0f} MB; "
                   f"{made.stat().st_size / 1e6:.1f} bytes a sample", "0.3 s, 100 MB",
                   seconds < 0.3 and megabytes < 100)


PARTS = {part.__name__: part for part in (twelve, limits, shapes, unseen, cost, paths)}
for name in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
    PARTS[name]()
