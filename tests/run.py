"""
run.py DIRECTORY [OPTION...]: runs pytest, and gives a test that misses what it looks for three
tries, because samples are random. Each try is a new process, so it makes its recordings anew.
"""
import os
import re
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

from lab.seplab.guest import KERNEL_COMPLAINT

TRIES = 3
# A crash, a sanitizer's report and a complaint from the guest are faults however rare.
FAULT = re.compile(rf"\b(Crash|Complaint): |{KERNEL_COMPLAINT.pattern}")


def has_fault(results: str) -> bool:
    failures = [node.get("message", "") for node in ElementTree.parse(results).iter()
                if node.tag in ("failure", "error")]
    return any(FAULT.search(text) for text in failures)


def main(*arguments: str) -> int:
    with tempfile.TemporaryDirectory() as work:
        results = f"{work}/results.xml"
        command = [sys.executable, "-m", "pytest", "-q", "-rfEs", "-n", str(os.cpu_count()),
                   "--dist", "loadfile", "--last-failed", "-o", f"cache_dir={work}",
                   f"--junitxml={results}", *arguments]
        for number in range(1, TRIES + 1):
            if number > 1:
                print(f"Try {number} of {TRIES}, for the tests that failed:", flush=True)
            status = subprocess.call(command)
            if status != 1 or has_fault(results):
                break
    return status


sys.exit(main(*sys.argv[1:]))
