"""Runs the commands that docs/from-perf.md gives, and those that our own advice names."""
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from sep import ROOT, build, needs_root, sepctl

pytestmark = needs_root
SOURCES = (ROOT / "docs/from-perf.md", ROOT / "user/cli/habits.c")
# The self-test and a background collection take long, and have tests of their own.
ONLY_PARSED = ("doctor", "start", "resume", "pause")
COMMANDS = sorted({command for path in SOURCES
                   for command in re.findall(r"`sepctl ([^`]+)`", path.read_text())})
STAND_INS = {"COMMAND": "./app", "FILE.html": "page.html", "FORMAT": "folded", "NAME": "main",
             "DIR": ".", "BYTES": "1M", "KEY,...": "thread", "system.slice": "/", "1": "0.05"}
NO_PMU = "no PMU|this processor|branch records"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A directory with a program whose main() is busy, and two recordings of it."""
    directory = tmp_path_factory.mktemp("from-perf")
    build(directory / "app", source='#include "spin.h"\n'
          "int main(int argc, char **argv) { SPIN(argc > 1 ? 1000 : 0.02); }")
    for _ in range(2):
        sepctl("record", "-g", "./app", cwd=directory)
    with subprocess.Popen([directory / "app", "long"]) as busy:
        busy.send_signal(signal.SIGSTOP)
        yield directory, busy.pid
        busy.kill()


def test_the_page_is_read():
    assert len(COMMANDS) > 60


@pytest.mark.parametrize("command", COMMANDS)
def test_it_works_or_lacks_only_a_pmu(prepared, command):
    directory, pid = prepared
    shutil.copytree(directory, Path(), dirs_exist_ok=True)
    words = [{**STAND_INS, "4711": pid}.get(word, word) for word in shlex.split(command)]
    if words[0] in ONLY_PARSED or words in (["record"], ["record", "-a"]):
        words.append("--help")
    elif words[0] == "record" and not {"--", "-d"} & set(words):
        words.append("./app")
    elif words[0] == "top":
        words += ["-n", 1, "-d", 0.05]
    result = sepctl(*words, status=None)
    assert result.returncode == 0 or re.search(NO_PMU, result.stderr.splitlines()[-1]), \
        result.stderr
