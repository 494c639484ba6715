"""
What the collector takes while the job runs, by timer, beside `perf record -B -N`. It needs root and
an idle machine. Run by hand, it takes the parts to run: cost, slowing, rings, forks, blocks, views.
"""
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import namedtuple
from itertools import product

from measure import PERF_FLAGS, WORK, once, perf, result, sep

RUNS = int(os.environ.get("RUNS", 5))
HOME = WORK / "collector"
HOME.mkdir(exist_ok=True)
os.chdir(HOME)
os.environ["CCACHE_DISABLE"] = "1"

Use = namedtuple("Use", "percent wakes_a_second")

ZLIB = "/usr/share/doc/zlib1g-dev/examples"
BUILD = f"for name in enough gun gzappend gzjoin gzlog zran; do gcc -O2 -g -c {ZLIB}/$name.c; done"
STEADY = "timeout 5 xz -c /dev/urandom >/dev/null"
BUSY = f"for n in $(seq {os.cpu_count()}); do head -c 400M /dev/zero | sha1sum & done; wait"


def recorders(stacks):
    return ([sep.SEPCTL, "record", "--source", "timer", "--force", "-o", "ours.sep",
             *["-g"] * stacks],
            [perf(), "record", *PERF_FLAGS, "-e", "cpu-clock", "-F", 1000,
             "-o", "theirs.data", *["--call-graph", "dwarf"] * stacks])


def watched(recorder, script):
    """The recorder is the script's parent. Its threads' figures are read before and after."""
    look = "cat /proc/$PPID/task/*/schedstat | paste -s"
    timed = f"time -f '%e %U %S' -o job.txt sh -c {shlex.quote(script + '; true')}"
    once(*recorder, "--", "sh", "-c", f"sleep .1; {look} >use.txt; {timed}; {look} >>use.txt")
    before, after = ([sum(map(int, line.split()[field::3])) for field in (0, 2)]
                     for line in (HOME / "use.txt").read_text().splitlines())
    wall, user, system = map(float, (HOME / "job.txt").read_text().split())
    return wall, Use((after[0] - before[0]) / 1e7 / (user + system), (after[1] - before[1]) / wall)


def mean_use(recorder, script):
    return Use(*map(statistics.mean, zip(*(watched(recorder, script)[1] for _ in range(RUNS)))))


def cost():
    for job, script, stacks, most in (("a build", BUILD, False, 0.3),
                                      ("a build, -g", BUILD, True, 1),
                                      ("a steady job", STEADY, False, 0.05)):
        ours, theirs = (mean_use(recorder, script) for recorder in recorders(stacks))
        result(f"{job}: the collector's share of its CPU time",
               f"{ours.percent:.3f}%; perf {theirs.percent:.3f}%", f"{most}%", ours.percent <= most)
        wakes = f"{ours.wakes_a_second:.1f}; perf {theirs.wakes_a_second:.1f}"
        if script == STEADY:
            result(f"{job}: wake-ups a second", wakes, "2", ours.wakes_a_second <= 2)
        else:
            print(f"{job + ': wake-ups a second':<52} {wakes}")


def slowing():
    for stacks in False, True:
        ours, theirs = zip(*([watched(recorder, BUSY)[0] for recorder in recorders(stacks)]
                             for _ in range(3 * RUNS)))
        longer = [100 * (own / other - 1) for own, other in zip(ours, theirs)]
        mean, margin = statistics.mean(longer), 2 * statistics.stdev(longer) / len(longer) ** 0.5
        result(f"every CPU busy{', -g' * stacks}: the job, against perf's",
               f"{mean:+.1f}% ± {margin:.1f}", "no longer", mean <= margin)


MANY_RINGS = sep.ROOT / "build/tests/bench/many_rings"
SUBJECTS = {
    "Python": ["/usr/bin/python3", "-c", "import glob, ast\nwhile True:\n for name in "
               "glob.glob('/usr/lib/python3*/*.py'): "
               "compile(ast.parse(open(name).read()), '', 'exec')"],
    "Perl": ["perl", "-MPod::Text", "-e", "while (1) { Pod::Text->new->parse_from_file($_, "
             "'/dev/null') for glob '/usr/share/perl/*/*.p*' }"],
}


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as status:
        return sum(map(int, status.read().rsplit(")", 1)[1].split()[11:13])) / 100


def rings(seconds=6):
    """See many_rings.c. The collector's time is read while the rings are being fed."""
    for count, (name, words) in product((512, 256, 128), SUBJECTS.items()):
        with subprocess.Popen(words) as subject:
            time.sleep(0.3)
            with subprocess.Popen(
                    [MANY_RINGS, "record", "-q", "--force", "-o", "ours.sep", "--source", "driver",
                     "-g", "-p", str(subject.pid), "-d", str(seconds + 0.5)],
                    env={**os.environ, "RINGS": str(count), "RECORDED": "30000"},
                    stdout=subprocess.PIPE) as collector:
                ring_bytes = int(collector.stdout.readline())
                before = cpu_seconds(collector.pid)
                time.sleep(seconds)
                used = (cpu_seconds(collector.pid) - before) / seconds
            subject.kill()
        found = sep.report("ours.sep")
        used *= 1 + found["lost"] / found["samples"]
        result(f"{count} rings of {ring_bytes >> 10} KB, {name} with -g: lost",
               f"{found['lost']:,} of {found['samples'] + found['lost']:,}", "none",
               not found["lost"])
        result(f"{count} rings, {name}: the collector's share of the machine",
               f"{used / count:.3%}; {1000 * used / count:.2f} us a sample", "1%",
               used < count / 100)


def forks():
    program = sep.build(HOME / "forks", sep.PROGRAMS / "forks.c")
    ours, theirs = (once(*recorder, "--", program, 30000, 300, "one by one").megabytes
                    for recorder in recorders(False))
    print(f"{'30,000 forks with 300 mappings':<52} {ours:.0f} MB; perf {theirs:.0f} MB")


LEAKER = r"""#include <stdlib.h>
int main(int argc, char **argv)
{
    for (long left = atol(argv[1]); left--;)
        *(volatile char *)malloc(16) = 0;
    return system("sleep .5; grep VmHWM /proc/$(ps -o ppid= $PPID | tr -d ' ')/status >peak.txt");
}"""


def blocks():
    program = sep.build(HOME / "leaker", source=LEAKER)

    def peak(count):
        once(sep.SEPCTL, "heap", "--force", "-o", "ours.sep", "--", program, count)
        return 1024 * int((HOME / "peak.txt").read_text().split()[1])

    few = 200000
    base = peak(few)
    most = max((peak(count) - base) / (count - few) for count in range(3000000, 9000000, 1100000))
    result("a live heap block, at the collector's peak", f"{most:.0f} bytes", "32", most <= 32)


VIEWS = ["report --total", "report --tree top-down", "report --tree bottom-up",
         "report --callers north", "report --by stack", "html --force -o view.out",
         *(f"export --force -o view.out --format {name}"
           for name in ("folded", "pprof", "firefox", "callgrind", "perf-script"))]


def views():
    if not (HOME / "wander.sep").exists():
        program = sep.build(HOME / "wander", sep.PROGRAMS / "wander.c", "-fno-omit-frame-pointer")
        once(sep.SEPCTL, "record", "--source", "timer", "--stacks", "fp", "-F", 25000,
             "-o", "wander.sep", "--", program, 45)
    stacks = sep.report("wander.sep")["samples"]
    for view in VIEWS:
        megabytes = once(sep.SEPCTL, *view.split(), "wander.sep").megabytes * 1e6 / stacks
        result(view.replace(" --force -o view.out", ""),
               f"{megabytes:.0f} MB a million, of {stacks:,} stacks", "200", megabytes <= 200)


PARTS = {part.__name__: part for part in (cost, slowing, rings, forks, blocks, views)}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
