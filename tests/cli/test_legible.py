"""On real C++, Rust and Go, no line overflows and no two of the top 30 rows look the same."""
import re
import shlex
import shutil

import pytest

from sep import PROGRAMS, ROOT, record, report, run
from tables import lines_above_table, rows_of, shown

INPUTS = ROOT / "tests/field/inputs"
TABLES = ("", "--by inlined", "--by line", "--by stack", "--total")
VIEWS = (*TABLES, "--by function,line", "--by address", "--by thread,module,function --flat",
         "--tree top-down", "--tree bottom-up", "--full-names --all-notes")


def check_legible(recording):
    """Returns how many rows were told apart."""
    count = 0
    for columns in (80, 100):
        for view in VIEWS:
            lines = shown(columns, "report", recording, "--limit", 30, *view.split())
            assert lines_above_table(lines) <= 4, view
            if view in TABLES:
                rows = ["".join(row.split()) for row in rows_of(lines)]
                assert len(set(rows)) == len(rows), "\n".join(lines)
                count += len(rows)
        shown(columns, "annotate", recording, "--limit", 3)
    return count


def check_names_can_be_typed(recording, count):
    """Each of the first names chooses its function, with all its samples."""
    lines = shown(0, "report", recording, "--limit", 30)
    for line in lines[lines_above_table(lines) + 1:][:count]:
        samples, name = re.split("  +", line.strip())[3:5]
        if name != "[unknown]":
            assert report(recording, "--function", name)["samples"] >= int(samples.replace(",", ""))
            assert rows_of(shown(100, "report", recording, "--callers", name))


REAL = {
    "clang": f"clang++ -O1 -c {INPUTS}/words.cc",
    "node": f"node {INPUTS}/words.js",
    "rustc": f"rustc -O --emit=obj {PROGRAMS}/words.rs",
    "words.rs": "./words 0.5",
    "gofmt": "gofmt -l /src/net/http",
}


@pytest.mark.parametrize("program", REAL)
def test_real_programs_are_legible(program):
    command = shlex.split(REAL[program])
    if program == "words.rs":
        run("rustc", "-O", "-g", "-o", "words", PROGRAMS / "words.rs")
    if program == "gofmt":
        command[-1] = run("go", "env", "GOROOT").stdout.strip() + command[-1]
    shutil.copy(ROOT / "LICENSE", "words.txt")
    recording = record("r.sep", *command, options=["-g"], frequency=1000)
    assert check_legible(recording) > 100
    check_names_can_be_typed(recording, 4)
