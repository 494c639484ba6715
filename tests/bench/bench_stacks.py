"""Whole stacks, callers, file size, total cost and loss, beside perf."""
import json
import os
import re
import sys
from pathlib import Path

from measure import PERF_FLAGS, WORK, Cost, cost, once, perf, result, sep, versus

HERE = Path(__file__).parent
NAME_CHUNKS = {2, *range(12, 21)}  # strings, code and the tables of names
JAVAC = ["java", "-XX:+PreserveFramePointer", "-XX:+UseSerialGC", "-Xcomp",
         "-XX:-TieredCompilation", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-d", WORK,
         WORK / "H.java"]
PYTHON = ["/usr/bin/python3", HERE / "mix.py"]
STACKS = 233_000
OUR_RECORD = [sep.SEPCTL, "record", "-q", "--source", "timer", "--force"]
PERF_RECORD = [perf(), "record", *PERF_FLAGS, "-e", "cpu-clock"]
PERF_CALLERS = [perf(), "report", "--stdio", "--no-children", "-g", "callee"]


def samples_in(path):
    return sep.report(path, by="event")["samples"]


def compiler():
    source = WORK / "regex.cpp"
    source.write_text('#include <regex>\nint main() { return std::regex_match("a", '
                      'std::regex("a|b")); }\n')
    return ["g++", "-O2", "-S", "-o", os.devnull, source]


def rust():
    once("rustc", "-O", "-o", WORK / "words", sep.PROGRAMS / "words.rs")
    return [WORK / "words", 3]


def whole():
    path = WORK / "whole.sep"
    for name, command in (("python3", [*PYTHON, 4]), ("cc1plus", compiler()), ("Rust", rust())):
        once(*OUR_RECORD, "-g", "-F", 4000, "-o", path, "--", *command)
        profile = sep.report(path, by="event")
        broken = profile["cut_stacks"] + profile["recordings"][0].get("gapped_stacks", 0)
        share = 100 - 100 * broken / profile["samples"]
        result(f"whole stacks: {name}", f"{share:.3f}% of {profile['samples']:,}", "99.9%",
               share >= 99.9)


def jvm_recordings():
    """Both at the rate that gives about STACKS samples on this machine. perf's is kept."""
    ours, theirs = WORK / "jvm-stacks.sep", WORK / "jvm-stacks.data"
    rate = WORK / "jvm-stacks.rate"
    (WORK / "H.java").write_text("class H { static int twice(int n) { return 2 * n; } }\n")
    if not rate.exists():
        once(*PERF_RECORD, "-F", 16000, "-g", "-m", 1024, "-o", theirs, "--", *JAVAC)
        frequency = 16000 * STACKS // samples_in(theirs)
        if abs(frequency - 16000) > 1600:
            once(*PERF_RECORD, "-F", frequency, "-g", "-m", 1024, "-o", theirs, "--", *JAVAC)
        rate.write_text(str(frequency))
    once(*OUR_RECORD, "--stacks", "fp", "-F", rate.read_text(), "-o", ours, "--", *JAVAC)
    return ours, theirs


def perf_with_inlining(theirs):
    """It takes minutes, so it runs once for each perf.data."""
    kept = WORK / "jvm-stacks.inline.json"
    if not kept.exists() or kept.stat().st_mtime < theirs.stat().st_mtime:
        kept.write_text(json.dumps(once(*PERF_CALLERS, "--inline", "-i", theirs)))
    return Cost(*json.loads(kept.read_text()))


def callers():
    ours, theirs = jvm_recordings()
    print(f"libjvm.so: {samples_in(ours):,} stacks in our file, {samples_in(theirs):,} in perf's")
    tree = [sep.SEPCTL, "report", "--tree", "bottom-up"]
    peer = once(*PERF_CALLERS, "--no-inline", "-i", theirs)
    own, imported = (cost(*tree, "--no-inline", path) for path in (ours, theirs))
    versus(f"callers: CPU ({imported.cpu:.2f} s from perf.data)", own.cpu, peer.cpu, 20)
    versus(f"callers: memory ({imported.megabytes:.0f} MB from perf.data)", own.megabytes,
           peer.megabytes, 10, "MB")
    peer = perf_with_inlining(theirs)
    for what, path, times in ("our file", ours, 100), ("perf.data", theirs, 20):
        own = cost(*tree, path, runs=3)
        versus(f"with inlined frames, from {what} ({own.megabytes:.0f} MB; {peer.megabytes:.0f})",
               own.cpu, peer.cpu, times)
    sizes("frame pointers", ours, theirs, 10)


def sizes(what, ours, theirs, target):
    count = samples_in(ours)
    size = sum(24 + size for _, kind, _, size in sep.chunks(ours.read_bytes())
               if kind not in NAME_CHUNKS) / count
    result(f"bytes a sample, {what}, apart from names and code",
           f"{size:.1f} ({ours.stat().st_size / count:.1f} with them); "
           f"perf {theirs.stat().st_size / samples_in(theirs):.0f}", target, size <= target)


def own_cpu(*command):
    """The CPU time of a recorder, without that of the program, which reports its own."""
    clock = WORK / "program.time"
    whole_run = once(*command, "--", "time", "-f", "%U %S", "-o", clock, *PYTHON, 4.8)
    return whole_run.cpu - sum(map(float, clock.read_text().split()))


def dwarf():
    ours, theirs = WORK / "dwarf.sep", WORK / "dwarf.data"
    own = own_cpu(*OUR_RECORD, "-g", "-F", 4000, "-o", ours)
    own += once(sep.SEPCTL, "report", "--tree", "bottom-up", ours).cpu
    peer = own_cpu(*PERF_RECORD, "-F", 4000, "--call-graph", "dwarf", "-m", 2048, "-o", theirs)
    for what, option in ("", "--inline"), (" (perf without inlining)", "--no-inline"):
        versus(f"DWARF stacks, record and report: CPU{what}", own,
               peer + once(*PERF_CALLERS, option, "-i", theirs).cpu, 2)
    sizes("DWARF", ours, theirs, 15)
    theirs.unlink()


def loss():
    path = WORK / "loss.sep"
    busy = f"for cpu in $(seq $(nproc)); do {PYTHON[0]} {PYTHON[1]} 3 & done; wait"
    once(*OUR_RECORD, "-a", "-g", "-F", 4000, "-o", path, "--", "sh", "-c", busy)
    profile = sep.report(path, by="event")
    result("samples lost at 4 kHz on every CPU", f"{profile['lost']} of {profile['samples']:,}",
           "none", not profile["lost"])


def counting():
    program = sep.build(WORK / "calls", sep.PROGRAMS / "calls.c", "-pthread")
    path, calls = WORK / "calls.sep", 5000 * 200
    bare = once(*OUR_RECORD, "-o", path, "--", program, 200)
    probed = once(*OUR_RECORD, "--count-calls", "counted_*", "-o", path, "--", program, 200)
    text = sep.sepctl("report", "--calls", "--format", "csv", path).stdout
    counted = sum(map(int, re.findall(r"^calls,0,.*,(\d+),true$", text, re.M)))
    result("--count-calls", f"{counted:,} of {calls:,}; "
           f"{1e6 * (probed.cpu - bare.cpu) / calls:.2f} us a call", "exact", counted == calls)


PARTS = {part.__name__: part for part in (whole, callers, dwarf, loss, counting)}
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
