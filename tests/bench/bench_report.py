"""Reports, annotation and file size beside perf, on a million samples and on a hundred million."""
import signal
import subprocess
import time
from pathlib import Path

from measure import PERF_FLAGS, WORK, annotated_by_perf, cost, once, perf, result, sep, versus

HERE = Path(__file__).parent
PROGRAMS = {
    "python": ["/usr/bin/python3", HERE / "mix.py", 20],
    "javac": ["java", "-XX:+UseSerialGC", "-Xcomp", "-XX:-TieredCompilation", "-m",
              "jdk.compiler/com.sun.tools.javac.Main", "-d", WORK, WORK / "H.java"],
}
PERF_RECORD = [perf(), "record", *PERF_FLAGS, "-e", "cpu-clock", "-F", 50000, "-m", 1024]
NAME_CHUNKS = {2, *range(12, 21)}  # strings, code and the tables of names


def recordings(name):
    ours, theirs, packed = (WORK / f"flat-{name}.{ending}" for ending in ("sep", "data", "z.data"))
    (WORK / "H.java").write_text("class H { static int twice(int n) { return 2 * n; } }\n")
    if not packed.exists():
        once(*PERF_RECORD, "-o", theirs, "--", *PROGRAMS[name])
        once(*PERF_RECORD, "-z", "-o", packed, "--", *PROGRAMS[name])
    once(sep.SEPCTL, "record", "--source", "timer", "-F", 50000, "--force", "-o", ours, "--",
         *PROGRAMS[name])
    return ours, theirs, packed


def samples_in(path):
    return sep.report(path, by="event")["samples"]


def compare_reports(name, ours, theirs):
    for key, sort in (("function", "dso,sym"), ("line", "srcline")):
        peer = cost(perf(), "report", "--stdio", "-i", theirs, "--sort", sort, runs=3)
        for what, path, times in (("our file", ours, 10), ("perf.data", theirs, 2)):
            own = cost(sep.SEPCTL, "report", path, "--by", key, "--limit", 0, runs=5)
            versus(f"{name}: report by {key}, from {what} ({own.megabytes:.0f} MB; "
                   f"{peer.megabytes:.0f})", own.wall, peer.wall, times)


def compare_sizes(name, ours, packed):
    size = sum(24 + size for _, kind, _, size in sep.chunks(ours.read_bytes())
               if kind not in NAME_CHUNKS)
    versus(f"{name}: bytes a sample, apart from names and code", size / samples_in(ours),
           packed.stat().st_size / samples_in(packed), 2, "B", "perf -z")


def compare_annotation(name, ours, theirs):
    most, seconds = annotated_by_perf(theirs, 10)
    versus(f"{name}: annotate the hottest {most}",
           cost(sep.SEPCTL, "annotate", ours, "--limit", most, runs=3).wall, seconds, 50)


def compare_stop(name):
    """From the request to stop, to the end of the first report by line."""
    path = WORK / "stop.out"
    path.unlink(missing_ok=True)
    sep.sepctl("start", "--source", "timer", "-F", 50000, "-o", path)
    once(*PROGRAMS[name])
    own = once(sep.SEPCTL, "stop").wall + once(sep.SEPCTL, "report", path, "--by", "line").wall
    path.unlink()
    with subprocess.Popen([*map(str, PERF_RECORD), "-a", "-o", path]) as recorder:
        once(*PROGRAMS[name])
        start = time.perf_counter()
        recorder.send_signal(signal.SIGINT)
    peer = time.perf_counter() - start
    peer += once(perf(), "report", "--stdio", "-i", path, "--sort", "srcline").wall
    versus(f"{name}: stop, and the first report by line", own, peer, 2)


def measure_growth(ours):
    costs = {}
    for times in (1, 10, 100):
        path = WORK / "long.sep"
        writing = once(Path(sep.SEPCTL).parent / "tests/bench/lengthen", ours, path, times)
        totals = cost(sep.SEPCTL, "report", path, "--by", "line", runs=3)
        costs[times] = scan = once(sep.SEPCTL, "report", path, "--by", "line", "--time", "0.001-")
        result(f"{samples_in(path) / 1e6:.0f} million samples: by line; with --time; writing",
               "; ".join(f"{each.wall:.3f} s, {each.megabytes:.0f} MB"
                         for each in (totals, scan, writing)), "linear time, level memory",
               scan.wall <= 1.1 * times * costs[1].wall
               and scan.megabytes < 1.2 * costs[1].megabytes)
        path.unlink()


print(sep.run(perf(), "--version").stdout, end="")
for program in PROGRAMS:
    our_file, their_file, their_packed_file = recordings(program)
    print(f"{program}: {samples_in(our_file):,} samples; perf's file {samples_in(their_file):,}")
    compare_reports(program, our_file, their_file)
    compare_sizes(program, our_file, their_packed_file)
    compare_annotation(program, our_file, their_file)
compare_stop("python")
measure_growth(WORK / "flat-python.sep")
