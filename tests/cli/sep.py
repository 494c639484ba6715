"""What the command-line tests share: running sepctl, and building programs to profile."""
import json
import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
RUNTIMES = Path(os.environ.get("SEP_RUNTIMES", ROOT / "build/runtimes"))
SEPCTL = os.environ.get("SEPCTL", str(ROOT / "build/sepctl"))
SANITIZER = re.compile("Sanitizer|runtime error")


class Fault(Exception):
    """A wrong exit status, a death by signal or a sanitizer's report: never bad luck."""


def run(*command, status=0, **options):
    """Runs a command and returns the result. A `status` of None is any but a death by signal."""
    options.setdefault("timeout", 180)
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            errors="replace", **options)
    died = result.returncode < 0 or 128 < result.returncode <= 128 + signal.SIGSYS
    if (died if status is None else result.returncode != status) or SANITIZER.search(result.stderr):
        raise Fault(f"status {result.returncode} from {result.args}:\n"
                    f"{result.stdout}{result.stderr}")
    return result


def sepctl(*arguments, **options):
    return run(SEPCTL, *arguments, **options)


def build(output, *arguments, source=None, compiler="gcc"):
    """Compiles files named in `arguments`, or the text `source`, with -O2 -g unless overridden."""
    if source is not None:
        path = Path(str(output) + (".cpp" if "++" in str(compiler) else ".c"))
        path.write_text(source)
        arguments = (path, *arguments)
    run(compiler, "-O2", "-g", "-I", PROGRAMS, "-o", output, *arguments)
    return Path(output)


def record(output, *command, options=(), frequency=5000, **more):
    sepctl("record", "-F", frequency, "-o", output, *options, "--", *command, **more)
    return Path(output)


def report(*arguments, by="module,function", **options):
    """The JSON report, with every row."""
    result = sepctl("report", *arguments, "--by", by, "--limit", 0, "--format", "json", **options)
    return json.loads(result.stdout)


def samples(result, **wanted):
    """The samples in the rows whose fields equal the wanted values, or satisfy wanted functions."""
    def matches(row):
        return all(want(row[key]) if callable(want) else row[key] == want
                   for key, want in wanted.items())
    return sum(row["samples"] for row in result["rows"] if matches(row))


def share(result, **wanted):
    """The same, in percent of all samples."""
    return 100 * samples(result, **wanted) / result["samples"]


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            raise TimeoutError(f"waited for {seconds} s")
        time.sleep(0.01)


def chunks(stored):
    """The offset, kind, rows and stored size of each chunk in a recording's bytes."""
    at = 16
    while at < len(stored):
        kind, rows, size = struct.unpack_from("<III", stored, at)
        yield at, kind, rows, size
        at += 24 + size
