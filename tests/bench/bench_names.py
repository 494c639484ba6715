"""
The part of `stop` that grows with the binaries rather than the samples. It is paid once, and
includes skid correction and stored code; perf pays for its lines again in each report.
"""
from pathlib import Path

from measure import PERF_FLAGS, WORK, cost, once, perf, result, sep, versus

PROGRAMS = {
    "ls": ["ls", "-lR", "/usr/include"],
    "python": ["/usr/bin/python3", Path(__file__).parent / "mix.py", 2],
    "javac": ["java", "-XX:+UseSerialGC", "-Xcomp", "-XX:-TieredCompilation", "-m",
              "jdk.compiler/com.sun.tools.javac.Main", "--version"],
}

for name, program in PROGRAMS.items():
    ours, theirs = WORK / "names.sep", WORK / "names.data"
    once(sep.SEPCTL, "record", "--source", "timer", "-F", 1000, "--force", "-o", ours, "--",
         *program)
    once(perf(), "record", *PERF_FLAGS, "-e", "cpu-clock", "-F", 1000, "-o", theirs, "--", *program)
    own = cost(sep.SEPCTL, "resolve", ours, runs=3)
    cached = once(sep.SEPCTL, "resolve", ours)
    peer = cost(perf(), "report", "--stdio", "--sort", "srcline", "-i", theirs, runs=3)
    versus(f"{name}: naming, CPU ({cached.cpu:.3f} s with the cache; {own.megabytes:.0f} MB)",
           own.cpu, peer.cpu, 2)
    rows = sep.report(ours, by="function")
    named = sep.share(rows, function=lambda function: function is not None)
    if name == "python":
        result(f"{name}: samples with a function", f"{named:.1f}%", "99%", named >= 99)
