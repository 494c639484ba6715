"""The real runtimes that the JIT tests and benchmarks use, and the programs built for them."""
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from sep import PROGRAMS, RUNTIMES, SEPCTL, run, sepctl, wait_until

SOURCES = PROGRAMS / "jit"
PLACES = {"dotnet10": "dotnet10/lib/dotnet/dotnet", "dotnet8": "dotnet8/lib/dotnet/dotnet",
          "python": "python/bin/python3", "new node": "node/bin/node"}


def find(name):
    """A runtime's program, or None."""
    return shutil.which(RUNTIMES / PLACES[name] if name in PLACES else name)


def need(name):
    return find(name) or pytest.skip(f"{name} is not installed; see docs/jit.md")


def compile_csharp(output, source, debug="portable"):
    """Builds an assembly that runs on .NET 8 and later. The compiler alone is far quicker than
    `dotnet build`."""
    sdk, oldest = Path(find("dotnet10")), Path(find("dotnet8"))
    framework = next(oldest.parent.glob("shared/Microsoft.NETCore.App/*"))
    references = [f"-r:{framework}/System.{name}.dll"
                  for name in ("Private.CoreLib", "Runtime", "Console")]
    run(sdk, next(sdk.parent.glob("sdk/*/Roslyn/bincore/csc.dll")), "-nologo", "-optimize",
        f"-debug:{debug}", *references, f"-out:{output}", source,
        env={**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"})
    Path(output).with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
        "rollForward": "LatestMajor",
        "configProperties": {"System.Globalization.Invariant": True}}}))
    return Path(output)


def is_jit_module(path):
    return path == "[jit]" or (path or "").endswith(".dll")


def line_of(source, mark):
    """The number of the line that ends with the comment `mark`."""
    lines = (SOURCES / source).read_text().splitlines()
    return 1 + next(i for i, text in enumerate(lines) if text.endswith(f"// {mark}"))


@contextlib.contextmanager
def running(*command, **options):
    """A program that has printed its first line, which is its `greeting`."""
    child = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    try:
        child.greeting = child.stdout.readline().strip()
        yield child
    finally:
        child.terminate()
        child.wait()


def record_until(wanted, *options):
    """Collects into r.sep until there are that many samples, however busy the machine is."""
    def has_enough():
        time.sleep(0.2)
        count = re.search(r"([\d,]+) samples", sepctl("status").stdout)[1]
        return int(count.replace(",", "")) > wanted
    sepctl("start", "--force", "-F", 5000, "-o", "r.sep", *options)
    try:
        wait_until(has_enough, 150)
    finally:
        sepctl("stop")


@contextlib.contextmanager
def recording_to_kill(*arguments, **options):
    """A `record` into r.sep. Whatever of it and its command still runs is killed afterwards."""
    child = subprocess.Popen([SEPCTL, "record", "-F", "5000", "-o", "r.sep", *map(str, arguments)],
                             stdout=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def wait_for_report(condition, by="module,function"):
    """Waits until the report on r.sep, which is still being recorded, satisfies the condition."""
    def holds():
        time.sleep(0.5)
        result = sepctl("report", "r.sep", "--by", by, "--limit", 0, "--format", "json",
                        status=None)
        return not result.returncode and condition(json.loads(result.stdout))
    wait_until(holds, 150)
