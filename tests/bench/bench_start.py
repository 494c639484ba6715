"""How soon sampling is on, on this machine and by whichever source it has."""
import statistics
import subprocess
import time

from measure import PERF_FLAGS, WORK, once, perf, result, sep, versus

PATH = WORK / "start.out"


def ours():
    start = once(sep.SEPCTL, "start", "--force", "-o", PATH).wall
    return start, once(sep.SEPCTL, "stop").wall


def theirs():
    command = [perf(), "record", *PERF_FLAGS, "-a", "-F", "1000", "-o", PATH, "--", "sh", "-c",
               "echo; read end"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        started = time.perf_counter()
        recorder.stdin.close()
    return started - began, time.perf_counter() - started


def means(measure):
    times = []
    for _ in range(5):
        # The kernel keeps its perf_event hooks warm for a second after their last use.
        time.sleep(1.2)
        times.append(measure())
        PATH.unlink()
    return map(statistics.mean, zip(*times))


(start, stop), (perf_start, perf_stop) = means(ours), means(theirs)
result("start", f"{1000 * start:.0f} ms; perf {1000 * perf_start:.0f} ms", "100 ms", start <= 0.1)
versus("stop of an idle system, with its hotspots", stop, perf_stop, 2)
