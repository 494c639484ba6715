"""
Every command and output format beside the peer that does the same job, on a tiny input and on two
very large ones. Run by hand, it takes the parts to run (tiny, build, go, remote, others), and
`--cpu` to compare CPU time, as a busy machine needs.
"""
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from functools import cache
from pathlib import Path

from measure import PERF_FLAGS, WORK, annotated_by_perf, cost, mean, once, perf, result, sep, versus
from sshd import serving

HOME = WORK / "commands"
HOME.mkdir(exist_ok=True)
os.chdir(HOME)
os.environ.update(CCACHE_DISABLE="1", GOCACHE=str(HOME / "go-cache"),
                  PERF_BUILDID_DIR=str(HOME / "build-ids"), SEP_SESSION=f"bench-{os.getpid()}")
CLOCK = "cpu" if "--cpu" in sys.argv else "wall"
FORMATS = ("text", "csv", "json")
PERF_RECORD = ["record", *PERF_FLAGS, "-e", "cpu-clock"]
ARCHIVE = "/usr/lib/perf-core/perf-archive"
TIMER = ["--source", "timer", "--force"]

Input = namedtuple("Input", "name ours theirs")
SOURCES = [path for folder in ("profile", "analyse", "compare")
           for path in sorted(sep.ROOT.glob(f"user/{folder}/*.c"))]


def timed(*command):
    """The mean of several runs, the fewer the longer the first takes."""
    first = cost(*command, runs=1)
    seconds = getattr(first, CLOCK)
    more = 0 if seconds > 2 else 2 if seconds > 0.05 else 8
    return mean([first, *(cost(*command, runs=1) for _ in range(more))])


@cache
def peer(*arguments):
    """perf's seconds. One measurement serves every format, since it has only the one."""
    return getattr(timed(perf(), *arguments), CLOCK)


def race(what, ours, theirs):
    own = timed(sep.SEPCTL, *ours)
    versus(f"{what} ({own.megabytes:.0f} MB)", getattr(own, CLOCK), peer(*theirs), 2,
           peer=f"perf {theirs[0]}")


def flat_report(path, sort, callers="none"):
    return ["report", "--stdio", "-i", path, "--no-children", "-g", callers, "--sort", sort]


def seconds_to_end(process):
    """From an interrupt to its end."""
    def cpu():
        with open(f"/proc/{process.pid}/schedstat") as figures:
            return int(figures.read().split()[0]) / 1e9

    began, before = time.perf_counter(), cpu()
    process.send_signal(signal.SIGINT)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    taken = time.perf_counter() - began
    usage = os.wait4(process.pid, 0)[2]
    process.returncode = 0
    return taken if CLOCK == "wall" else usage.ru_utime + usage.ru_stime - before


def watch(script, recorder, path):
    """Has a recorder follow a shell script, and returns what stopping it then takes."""
    path.unlink(missing_ok=True)
    with subprocess.Popen(["sh", "-c", f"read go; {script}; echo; read end"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as shell:
        process = subprocess.Popen(list(map(str, [*recorder, "-p", shell.pid, "-o", path])),
                                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        sep.wait_until(lambda: path.exists() and path.stat().st_size)
        time.sleep(1)  # perf begins its file before it samples
        shell.stdin.write(b"\n")
        shell.stdout.readline()
        return seconds_to_end(process)


def sampled_by_both(name, script, frequency, stacks):
    """One after the other: two timers at such rates leave a virtual machine no time to work."""
    given = Input(name, HOME / f"{name}.sep", HOME / f"{name}.data")
    own = watch(script, [sep.SEPCTL, "record", *TIMER, *["--stacks", "fp"] * stacks, "-F",
                         frequency], given.ours)
    others = watch(script, [perf(), *PERF_RECORD, *["-g"] * stacks, "-m", 4096, "-F", frequency],
                   given.theirs)
    print(f"{name}: " + "; perf's file ".join(f"{sep.report(path, by='event')['samples']:,} samples"
                                              for path in given[1:]), flush=True)
    versus(f"{name}: stop, and the first report by line",
           own + getattr(once(sep.SEPCTL, "report", given.ours, "--by", "line"), CLOCK),
           others + peer(*flat_report(given.theirs, "srcline")), 2)
    return given


def reports(given):
    ours = ["report", given.ours, "--limit", 0]
    for what, keys, sort in (("function", "function", "dso,sym"), ("line", "line", "srcline"),
                             ("address", "address", "dso,symoff"),
                             ("four keys", "process,module,function,thread", "comm,dso,sym,pid")):
        for form in FORMATS:
            race(f"{given.name}: report by {what}, {form}", [*ours, "--by", keys, "--format", form],
                 flat_report(given.theirs, sort))
    by_function = flat_report(given.theirs, "dso,sym")
    race(f"{given.name}: report with --time", [*ours, "--time", "0.001-"], by_function)
    race(f"{given.name}: report on the perf.data", ["report", given.theirs, "--limit", 0],
         by_function)


def call_views(given, function):
    """Ours have inlined frames, with which perf would take minutes."""
    theirs = ["report", "--stdio", "--no-inline", "-i", given.theirs]
    total = [*theirs, "--children", "-g", "none"]
    views = [
        (["--by", "stack", "--limit", 0], [*theirs, "--no-children", "-g", "folded,0,caller"]),
        (["--total", "--limit=0"], total),
        (["--tree", "top-down"], [*theirs, "--children", "-g", "caller"]),
        (["--tree", "bottom-up"], [*theirs, "--no-children", "-g", "callee"]),
        ([f"--callers={function}"], [*theirs, "--no-children", "-g", "callee", "-S", function]),
        ([f"--callees={function}"], [*theirs, "--children", "-g", "caller", "-S", function]),
    ]
    for words, equal in views:
        what = " ".join(word.split("=")[0] for word in words[:2]).removesuffix(" --limit")
        for form in FORMATS:
            race(f"{given.name}: report {what}, {form}",
                 ["report", given.ours, *words, "--format", form], equal)
    race(f"{given.name}: report --total on the perf.data",
         ["report", given.theirs, "--total", "--no-inline"], total)


def annotations(given, function):
    theirs = ["annotate", "--stdio", "-i", given.theirs]
    most, seconds = annotated_by_perf(given.theirs, 4)
    for form in FORMATS:
        ours = ["annotate", given.ours, "--format", form]
        race(f"{given.name}: annotate one function, {form}", [*ours, "--function", function],
             [*theirs, function])
        versus(f"{given.name}: annotate the hottest {most}, {form}",
               getattr(timed(sep.SEPCTL, *ours, "--limit", most), CLOCK), seconds, 2,
               peer="perf annotate")


def comparisons(given):
    twins = [shutil.copy(path, f"twin{path.suffix}") for path in given[1:]]
    for form in (*FORMATS, "markdown"):
        race(f"{given.name}: compare, {form}",
             ["compare", "--base", given.ours, "--new", twins[0], "--limit", 0, "--format", form],
             ["diff", given.theirs, twins[1]])


def exports(given):
    """Every converter for perf begins with `perf script`, so its time is their lower bound."""
    theirs = ["script", "--no-inline", "-i", given.theirs]
    for form in ("perf-script", "folded", "pprof", "firefox", "callgrind"):
        race(f"{given.name}: export as {form}", ["export", given.ours, "--format", form, "-o", "-"],
             theirs)
    race(f"{given.name}: html", ["html", given.ours, "-o", "-"], theirs)


def every_way(name, script, frequency, stacks):
    given = sampled_by_both(name, script, frequency, stacks)
    function = next(row["function"] for row in sep.report(given.ours)["rows"]
                    if row["function"] and row["module"].startswith("/"))
    reports(given)
    if stacks:
        call_views(given, function)
    annotations(given, function)
    comparisons(given)
    exports(given)
    race(f"{name}: resolve", ["resolve", given.ours], flat_report(given.theirs, "srcline"))


def phases():
    return sep.build(HOME / "phases", "-fno-omit-frame-pointer", sep.PROGRAMS / "phases.c")


def tiny():
    every_way("tiny", shlex.join([str(phases()), "0.01"]), 1000, True)


def build():
    """Many short processes, in compilers whose samples spread over megabytes of code."""
    flags = [*sep.run("pkg-config", "--cflags", "glib-2.0").stdout.split(), "-O2", "-g", "-w",
             "-D_GNU_SOURCE", f"-I{sep.ROOT}/user", f"-I{sep.ROOT}/include", "-c", "-o", os.devnull]
    sources = shlex.join(map(str, SOURCES))
    every_way("build", f'for cc in gcc clang; do for source in {sources}; do $cc '
              f'{shlex.join(flags)} "$source"; done & done; wait', 30000, False)


def go():
    """Many threads and processes, with deep stacks, frame pointers and no unwind tables."""
    every_way("go", "go build -a go/types", 20000, True)


def remote():
    """Over loopback. perf's way to report elsewhere is to bring its binaries by `perf archive`."""
    with tempfile.TemporaryDirectory() as name, serving(there := Path(name), bare=False):
        environment = {**os.environ, "PATH": f"{there}:{os.environ['PATH']}"}
        (there / "perf").symlink_to(perf())
        bring = (f"ssh north 'cd {there}; {ARCHIVE} run.data' && scp -S ssh -O "
                 f"north:{there}/run.data north:{there}/run.data.tar.bz2 . && "
                 "mkdir -p binaries && tar xf run.data.tar.bz2 -C binaries")

        def seconds(*command):
            return once(*command, env=environment, stdin=subprocess.DEVNULL).wall

        ours = [sep.SEPCTL, "record", "--host", "north", *TIMER, "-o", "far.sep", "true"]
        seconds(*ours)  # the first puts the collector there
        versus("record --host -- true", seconds(*ours),
               seconds("sh", "-c", "ssh north perf record -q --no-bpf-event -e cpu-clock "
                       f"-o {there}/run.data true && {bring}"), 2, peer="ssh, perf, scp")
        for given in ("tiny", "build"):
            (run := there / "north/sep/runs/north/left-behind").mkdir(parents=True)
            shutil.copy(f"{given}.sep", run / "out")
            sep.run(perf(), "inject", "-b", "-i", f"{given}.data", "-o", there / "run.data")
            binaries = [row["module"] for row in sep.report(f"{given}.sep", by="module")["rows"]
                        if os.path.isfile(row["module"])]
            sep.run(perf(), "--buildid-dir", there / ".debug", "buildid-cache", "-a",
                    ",".join(binaries))
            versus(f"{given}: fetch", seconds(sep.SEPCTL, "fetch", "--host", "north"),
                   seconds("sh", "-c", bring), 2, peer="perf archive, scp")
            assert Path(f"binaries{binaries[0]}").exists()
            shutil.rmtree("binaries")
            os.unlink("r000.sep")


def top():
    """Three refreshes a second apart, beside one busy program. Always in CPU time."""
    with subprocess.Popen([phases(), "3"]) as busy:
        ours = once(sep.SEPCTL, "top", "--source", "timer", "-F", 1000, "-d", 1, "-n", 3)
        _, terminal = pty.openpty()
        # Killed, because after an interrupt it may wait for a key.
        theirs = once("sh", "-c", 'timeout --foreground -s KILL 3.5 "$@"; [ $? = 137 ]', "-",
                      perf(), "top", "--stdio", "-e", "cpu-clock", "-F", 1000, "-d", 1,
                      stdin=terminal)
        busy.kill()
    versus("top: CPU for three refreshes", ours.cpu, theirs.cpu, 2, peer="perf top")


def alone(what, seconds):
    result(what, f"{seconds:.3g} s; no peer", "0.1 s", seconds <= 0.1)


def control():
    """`make bench TOPIC=start` sets start and stop beside perf."""
    once(sep.SEPCTL, "start", *TIMER, "-o", "control.sep")
    for words in (["status"], ["mark", "here"], ["pause"], ["resume"]):
        alone(words[0], getattr(once(sep.SEPCTL, *words), CLOCK))
    once(sep.SEPCTL, "stop")


def others():
    for what, ours, theirs in (("", [], []), (" -g", ["-g"], ["--call-graph", "dwarf"])):
        race(f"record{what} -- true", ["record", *TIMER, *ours, "-o", "true.sep", "--", "true"],
             [*PERF_RECORD, *theirs, "-o", "true.data", "--", "true"])
    versus("bench of 2 x 5 runs of true",
           getattr(once(sep.SEPCTL, "bench", "--source", "timer", "--runs", 5, "--warmup", 0, "-o",
                        "runs", "true", "true"), CLOCK),
           10 * peer(*PERF_RECORD, "-o", "true.data", "--", "true"), 2, peer="10 perf records")
    shutil.rmtree("runs")
    for form, options in zip(FORMATS, ([], ["-x,"], ["-j"])):
        race(f"stat -- true, {form}", ["stat", "--format", form, "--", "true"],
             ["stat", *options, "--", "true"])
        race(f"events, {form}", ["events", "--format", form], ["list", *["-j"] * (form != "text")])
    race("--help", ["--help"], ["--help"])
    control()
    top()
    doctor = timed("sh", "-c", '"$0" doctor; true', sep.SEPCTL)
    alone("doctor, beyond the 0.25 s that it watches the load",
          doctor.cpu if CLOCK == "cpu" else doctor.wall - 0.25)


PARTS = {part.__name__: part for part in (tiny, build, go, remote, others)}
for chosen in [word for word in sys.argv[1:] if word in PARTS] or PARTS:
    PARTS[chosen]()
