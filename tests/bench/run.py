"""Runs the benchmarks named on the command line, or all of them. A missed target fails."""
import subprocess
import sys
from pathlib import Path

here = Path(__file__).parent
scripts = [here / f"bench_{topic}.py" for topic in sys.argv[1:]] or sorted(here.glob("bench_*.py"))
failed = []
for script in scripts:
    print(f"\n== {script.stem.removeprefix('bench_')}", flush=True)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as benchmark:
        for line in benchmark.stdout:
            print(line, end="", flush=True)
            if " MISSED: " in line:
                failed.append(" ".join(line.split()))
    if benchmark.returncode:
        failed.append(f"{script.name} did not finish")
sys.exit("\n".join(["", "Failed:", *failed]) if failed else 0)
