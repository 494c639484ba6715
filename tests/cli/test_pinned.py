"""The exact output of every reading command on the recordings in tests/recordings/."""
import base64
import difflib
import gzip
import hashlib
import json
import os
import re
import shlex
import shutil
import zlib
from pathlib import Path

import pytest

from sep import ROOT, sepctl

KEPT = ROOT / "tests/recordings"
LINES_SHOWN = 12

KEYS = ("host process pid thread cpu event module function inlined file line address stack mark "
        "state syscall waker size tier core variable mapping cacheline level").split()
FILTERS = ("--process shop", "--thread clerk", "--module 'libc*'", "--function 'add*'",
           "--mark evening", "--cpu 1", "--time 0.02-0.1", "--charge-to own",
           "--charge-to managed", "--raw", "--kernel-waits", "--event leaked,blocked,cpu-clock")
VIEWS = ("", "--by function,line", "--by thread,function --flat", "--by-count", "--live-bytes",
         "--total", "--tree top-down", "--tree bottom-up", "--tree top-down --by line",
         "--tree top-down --fold-recursion --no-inline --root serve", "--callers add_up",
         "--callees haggle", "--calls")
READINGS = [
    *(f"report --by {key} --limit 0 --format json" for key in KEYS),
    *(f"report --by function,line --format csv {options}" for options in FILTERS),
    *(f"report {view} --format {form}" for view in VIEWS for form in ("text", "csv", "json")),
    *(f"annotate --limit 3 --format {form}" for form in ("text", "csv", "json")),
    "annotate --function 'add*' --view assembly --syntax intel",
    *(f"export -o out --format {form}" for form in
      ("pprof", "folded", "folded --weights", "firefox", "perf-script", "callgrind")),
    "html -o out",
]
SIDES = " ".join(f"--{side} " + " ".join(f"bench/{side}-0{n}.sep" for n in range(1, 5))
                 for side in ("base", "new"))
COMMANDS = {
    **{name: [f"{reading} {files}" for reading in READINGS] for name, files in {
        "flat": "flat.sep", "stacks": "stacks.sep", "waits": "waits.sep", "heap": "heap.sep",
        "jit": "jit.sep", "memory": "memory.sep", "topdown": "topdown.sep",
        "perf-data": "perf.data", "two": "stacks.sep bench/new-01.sep"}.items()},
    "bench": [*(f"compare {SIDES} --by {what} --format {form}"
                for what in ("function", "line", "stack", "module", "inclusive")
                for form in ("text", "markdown", "csv", "json")),
              f"compare {SIDES} --fail-if-slower 5", "compare --base heap.sep --new heap.sep",
              "compare --base waits.sep --new flat.sep", "html -o out bench"],
}


def digest(data):
    return hashlib.sha1(data).hexdigest()[:12]


def unpacked(value):
    """The page's data, whatever deflate made of its columns."""
    if isinstance(value, dict):
        return {key: unpacked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(unpacked, value))
    try:
        return zlib.decompress(base64.b64decode(value, validate=True)).hex()
    except (TypeError, ValueError, zlib.error):
        return value


def written():
    """What a command wrote to `out`, as text."""
    if not Path("out").exists():
        return ""
    data = Path("out").read_bytes()
    Path("out").unlink()
    if data.startswith(b"\x1f\x8b"):
        return digest(gzip.decompress(data))
    if page := re.search(rb'id="data">(.*?)</script>', data, re.DOTALL):
        return " ".join(f"{part}={digest(json.dumps(value, sort_keys=True).encode())[:6]}"
                        for part, value in sorted(unpacked(json.loads(page[1])).items()))
    return data.decode()


def transcript(command):
    """Text is shown as far as LINES_SHOWN, and a digest covers all of the output."""
    # A search for binaries would name a recording again, from this machine's libraries.
    search = ["--search-binaries", "."] if "perf.data" in command else []
    result = sepctl(*shlex.split(command), "--search-sources", "sources", *search,
                    status=None, env={**os.environ, "TZ": "UTC", "LC_ALL": "C.UTF-8"})
    output = (result.stdout + written() + result.stderr).replace(os.getcwd(), ".")
    shown = output.splitlines()[:LINES_SHOWN] if result.returncode or command.startswith("html") \
        or "--format text" in command else []
    return [f"$ {command.replace(SIDES, 'SIDES')}  # {result.returncode} {digest(output.encode())}",
            *(line[:160] for line in shown)]


@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_as_pinned(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(KEPT, ".", dirs_exist_ok=True)
    for path in ("shop", "perf.data"):  # their times show in the output, and git keeps none
        os.utime(path, (0, 1e9))
    found = [line for command in COMMANDS[name] for line in transcript(command)]
    expected = KEPT / f"expected/{name}.txt"
    if os.environ.get("SEP_REPIN"):
        expected.write_text("\n".join(found) + "\n")
    changes = list(difflib.unified_diff(expected.read_text().splitlines(), found, n=0, lineterm=""))
    assert not changes, "\n".join(changes)
