"""tests/run.py itself: what it tries again, and what is final."""
import os
import shutil
import sys
from pathlib import Path

import pytest

from sep import ROOT, run

TEMPLATE = """
import subprocess, pathlib, pytest, sep

{mark}
def test_it():
    with open("tries", "a") as tries:
        tries.write("x")
    if pathlib.Path("tries").read_text() == "x":
        {first_try}
"""
STATISTICAL = "@pytest.mark.statistical"


def outcome(mark, first_try, status, **environment):
    """How often a test ran that goes wrong the first time, and what the runner said."""
    for name in ("run.py", "conftest.py", "pytest.ini", "cli/sep.py"):
        shutil.copy(ROOT / "tests" / name, ".")
    Path("test_it.py").write_text(TEMPLATE.format(mark=mark, first_try=first_try))
    said = run(sys.executable, "run.py", "test_it.py", "-n", 0, "--dist", "no", status=status,
               env={**os.environ, "CI": "", **environment}).stdout
    return len(Path("tries").read_text()), said


def test_a_missed_figure_is_tried_again_and_listed():
    tries, said = outcome(STATISTICAL, "assert 1 > 2", 0)
    assert tries == 2 and "Retried: \n  test_it.py::test_it (try 2)" in said


@pytest.mark.parametrize("mark, first_try", [
    ("", "assert 1 > 2"),
    (STATISTICAL, "sep.run('false')"),
    (STATISTICAL, "sep.run('sh', '-c', 'kill -TRAP $$', status=None)"),
    (STATISTICAL, "assert not subprocess.call('sh -c \"kill -BUS \\\\$$\"; exit', shell=True)"),
    (STATISTICAL, "sep.run('sleep', 60, timeout=0.01)"),
    (STATISTICAL, "sep.wait_until(lambda: False, 0)"),
], ids=["unmarked", "status", "signal", "signal under a shell", "time-out", "endless wait"])
def test_every_other_failure_is_final(mark, first_try):
    assert outcome(mark, first_try, 1)[0] == 1


@pytest.mark.parametrize("reason, status", [("needs perf", 1), ("this machine has a PMU", 0)])
def test_ci_permits_only_listed_skips(reason, status):
    said = outcome("", f"pytest.skip('{reason}')", status, CI="true")[1]
    assert ("Not permitted to skip" in said) == bool(status)
