"""What naming JIT code costs, and how right its lines are."""
import contextlib
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from measure import cost, once, perf, result, sep, versus
import runtimes

RECORD = sep.SEPCTL, "record", "--force", "-o", "r.sep"


def stop_seconds(toy, functions):
    """The wall time of `sepctl stop` after a toy JIT has announced so many functions."""
    environment = {**os.environ, "SEP_SESSION": f"bench-{os.getpid()}"}
    with runtimes.running(toy, "wait", "dump", "many", functions, "wait") as child:
        sep.sepctl("start", "--force", "-o", "r.sep", "-p", child.pid, env=environment)
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        began = time.perf_counter()
        sep.sepctl("stop", env=environment)
        seconds = time.perf_counter() - began
    Path(f"jit-{child.pid}.dump").unlink()
    assert sep.samples(sep.report("r.sep"), function=f"function_{functions // 10}")
    return seconds


def many_functions():
    toy = sep.build("./toy", runtimes.SOURCES / "toy.c").resolve()
    few, many = (statistics.median(stop_seconds(toy, count) for _ in range(3))
                 for count in (10, 200000))
    result("200,000 announced functions add to `stop`", f"{many - few:.2f} s", "under 1 s",
           many - few < 1)

    # perf writes a file for each function, so it is given a hundredth of them.
    sep.run(perf(), "record", "-N", "-k", "mono", "-e", "cpu-clock", "-o", "perf.data", "--", toy,
            "dump", "many", 2000)
    theirs = once(perf(), "--buildid-dir", "ids", "inject", "--jit", "-i", "perf.data", "-o",
                  "injected.data")
    versus("Naming 2,000 functions in a perf.data, CPU",
           cost(sep.SEPCTL, "report", "perf.data").cpu, theirs.cpu, 2, peer="perf inject")


def commands():
    """Each runtime's name, the function with the two loops, their file, and how to run them."""
    if runtimes.find("dotnet8") and runtimes.find("dotnet10"):
        program = runtimes.compile_csharp("Loops.dll", runtimes.SOURCES / "Loops.cs")
        for version in 8, 10:
            yield (f".NET {version}", "Loops.Work(int, int)", "Loops.cs",
                   lambda rounds: [runtimes.find(f"dotnet{version}"), program, rounds])
    if shutil.which("node"):
        yield ("Node", "work", "loops.js",
               lambda rounds: ["node", runtimes.SOURCES / "loops.js", rounds])
    if shutil.which("javac"):
        sep.run("javac", "-d", ".", runtimes.SOURCES / "Loops.java")
        yield ("Java", "Loops.flat(int, int)", "Loops.java",
               lambda rounds: ["java", "Loops", rounds, "flat"])


def accuracy(name, function, source, command):
    sep.run(*RECORD, "-F", 5000, *["--jit-env"] * (name == "Node"), "--", *command)
    lines = sep.report("r.sep", by="module,function,line")
    three, one = (sep.samples(lines, function=function, line=runtimes.line_of(source, mark))
                  for mark in ("three parts", "one part"))
    share = 100 * three / (three + one)
    result(f"{name}: loops built to cost 3:1", f"{share:.1f} : {100 - share:.1f}", "75 ± 5",
           abs(share - 75) <= 5)
    named = 100 - 100 * (sep.samples(lines, module=runtimes.is_jit_module, function=None) /
                         sep.samples(lines, module=runtimes.is_jit_module))
    result(f"{name}: samples in JIT code that are named", f"{named:.2f}%", "99%", named >= 99)


def own_cpu(*options_and_command):
    """The CPU seconds of a recorded command alone, without sepctl's."""
    split = options_and_command.index("--") + 1

    def one_run():
        sep.run(*RECORD, *options_and_command[:split], "bash", "-c",
                'TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null; } 2>cpu', "bash",
                *options_and_command[split:])
        return sum(map(float, Path("cpu").read_text().split()))
    return statistics.median(one_run() for _ in range(5))


def overhead(what, *arguments):
    bare, asked = own_cpu("--no-jit", *arguments), own_cpu(*arguments)
    print(f"{what:<52} {1000 * bare:.0f} ms of CPU; {1000 * asked:.0f} ms when asked for its code")


def other_commands():
    """Interleaved, since the difference is far below the machine's drift."""
    added = statistics.median(once(*RECORD, "--", "true").cpu -
                              once(*RECORD, "--no-jit", "--", "true").cpu for _ in range(31))
    result("What JIT support adds to `record -- true`, CPU", f"{1000 * added:.1f} ms", "under 2 ms",
           added < 0.002)


with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
    many_functions()
    other_commands()
    for name, function, source, command in commands():
        accuracy(name, function, source, command(2000))
        overhead(f"{name}: starting and ending", "--java-agent", "--jit-env", "--",
                 *command(1))
    if runtimes.find("python"):
        calls = "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(30)"
        overhead("CPython with -g: nothing but calls", "-g", "--jit-env", "--",
                 runtimes.find("python"), "-c", calls)
