"""Runs the benchmarks named on the command line, or all of them."""
import subprocess
import sys
from pathlib import Path

here = Path(__file__).parent
scripts = [here / f"bench_{topic}.py" for topic in sys.argv[1:]] or sorted(here.glob("bench_*.py"))
failed = []
for script in scripts:
    print(f"\n== {script.stem.removeprefix('bench_')}", flush=True)
    if subprocess.run([sys.executable, script]).returncode:
        failed.append(script.name)
sys.exit(f"did not finish: {', '.join(failed)}" if failed else 0)
