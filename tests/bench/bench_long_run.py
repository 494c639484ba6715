"""Whether a rolling collection levels off while ever new programs come and go."""
import os
import re
import subprocess
import time
from pathlib import Path

from measure import WORK, result, sep

SECONDS = int(os.environ.get("LONG_RUN_SECONDS", 180))
SIZE = 256 << 10
# Each is a file that has never been seen, so each brings a process, a module and stacks.
JOBS = "n=0; while :; do n=$((n + 1)); cp job job$n; ./job$n 0.002; rm job$n; echo $n >jobs; done"

place = WORK / "long_run"
place.mkdir(exist_ok=True)
os.chdir(place)
os.environ["SEP_SESSION"] = "long-run"
sep.build("job", sep.PROGRAMS / "phases.c")
readings = []
with subprocess.Popen(["sh", "-c", JOBS]) as workload:
    try:
        sep.sepctl("start", "-g", "-F", 4000, "-p", workload.pid, "--max-size", SIZE, "--rolling",
                   "--force", "-o", "run.sep")
        collector = Path("/proc", re.search(r"pid (\d+)", sep.sepctl("status").stdout)[1])
        for _ in range(SECONDS):
            time.sleep(1)
            heap = int(re.search(r"RssAnon:\s*(\d+)", (collector / "status").read_text())[1])
            files = len(os.listdir(collector / "fd"))
            readings.append((Path("run.sep").stat().st_size / 1024, heap / 1024, files))
        jobs = Path("jobs").read_text().strip()
    finally:
        sep.sepctl("stop", status=None)
        workload.kill()

# Ended processes are remembered for up to a minute, so the first third is still filling up.
third = SECONDS // 3
for what, series in zip(("KiB of file", "MiB of memory", "open files"), zip(*readings)):
    middle, last = max(series[third:2 * third]), max(series[2 * third:])
    result(f"most {what}, {jobs} programs", f"middle third {middle:.0f}; last third {last:.0f}",
           "level within 25%", last <= 1.25 * middle)
report = sep.report("run.sep")
result("lost", f"{report['lost']} samples", "none", not report["lost"])
