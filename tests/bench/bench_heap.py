"""What heap profiling adds, and how quick its report is, beside heaptrack."""
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import cost, once, result, sep, versus

PYTHON_WORK = """
import ast, inspect, json, typing
for _ in range({}):
    json.loads(json.dumps(ast.dump(ast.parse(inspect.getsource(typing))).split()))
"""
SAMPLED_PAIRS = 3


def added(name, command):
    """CPU time includes the collector's and the naming, on both sides."""
    plain = cost(*command, runs=3)
    ours = cost(sep.SEPCTL, "heap", "-q", "-o", "ours.sep", "--force", *command, runs=3)
    calls = sep.report("ours.sep", by="process")["samples"]
    print(f"{name}: {calls:,} allocations in {plain.cpu:.2f} s of CPU time")
    # See documents.cpp for how heaptrack can take all the memory that there is.
    theirs = once("prlimit", f"--as={6 << 30}", "heaptrack", "-o", "theirs", *command)
    versus("  CPU time added", ours.cpu - plain.cpu, theirs.cpu - plain.cpu, 2, peer="heaptrack")
    versus("  wall time added", ours.wall - plain.wall, theirs.wall - plain.wall, 2,
           peer="heaptrack")
    versus("  report by stack, CPU time",
           cost(sep.SEPCTL, "report", "ours.sep", "--by", "stack", runs=3).cpu,
           once("heaptrack_print", *Path().glob("theirs.*")).cpu, 3, peer="heaptrack_print")


def sampled(command):
    """Both run at once on one CPU, so that the machine's changes of pace fall on them alike."""
    pin = "taskset", "-c", max(os.sched_getaffinity(0))
    profiler = sep.SEPCTL, "heap", "-q", "--sample", "1M", "-o", "ours.sep", "--force"
    percents = []
    once(*profiler, *command)  # fills the cache of inflated debug information
    with ThreadPoolExecutor(2) as pool:
        for _ in range(SAMPLED_PAIRS):
            plain, ours = pool.map(lambda words: once(*pin, *words, *command).cpu, ((), profiler))
            percents.append(100 * (ours / plain - 1))
    middle = statistics.median(percents)
    result(f"  --sample 1M, CPU time added to {plain:.1f} s",
           f"{middle:+.1f}% (from {min(percents):+.1f} to {max(percents):+.1f})", "under 5%",
           middle < 5)


with tempfile.TemporaryDirectory() as directory:
    source = Path(__file__).resolve().parent / "documents.cpp"
    os.chdir(directory)
    os.environ["PYTHONMALLOC"] = "malloc"
    documents = sep.build("documents", source, "-pthread", compiler="g++").resolve()
    python = ("/usr/bin/python3", "-c")
    for name, short, long in (
            ("C++, one thread", (documents, 1, 300), (documents, 1, 4000)),
            ("C++, four threads", (documents, 4, 75), (documents, 4, 1000)),
            ("Python", (*python, PYTHON_WORK.format(8)), (*python, PYTHON_WORK.format(60)))):
        added(name, short)
        sampled(long)
    # Debian's, which has no allocator of its own for heaptrack to miss.
    added("rustc, with four threads generating code",
          ("/usr/bin/rustc", "-O", "-Ccodegen-units=4", "--emit=obj", sep.PROGRAMS / "words.rs"))
