"""What the tests of names share: small programs, and ways to look into files and reports."""
import re
import shutil
from pathlib import Path

from sep import build, record, report, run, share

SHORT = 0.08

INLINED_HEADER = """\
#include "spin.h"
static inline __attribute__((always_inline)) void inner(double seconds)
{
    SPIN(seconds);
}
static inline __attribute__((always_inline)) void middle(double seconds)
{
    inner(seconds);
}
"""
INLINED_PROGRAM = """\
#include "inlined.h"
__attribute__((noinline)) static void outer(double seconds)
{
    middle(seconds);
}
int main(void) { outer(%g); return 0; }
""" % SHORT
INLINED_TRUTH = {"function": "outer", "inlined": "inner", "file": "inlined.h", "line": 4,
                 "stack": ["outer", "middle", "inner"]}


def inlined(output, *flags, compiler="gcc"):
    """A program whose time goes to `inner`, inlined into `middle`, inlined into `outer`."""
    header = Path(output).parent / "inlined.h"
    if not header.exists():
        header.write_text(INLINED_HEADER)
    return build(output, *flags, source=INLINED_PROGRAM, compiler=compiler)


def spinner(output, function, *flags, seconds=SHORT, before="", after=""):
    """A program that spins in one function. Those with names of one length have one layout."""
    return build(output, *flags, source=f"""
        #include <stdio.h>
        #include <unistd.h>
        #include "spin.h"
        SPINNER({function})
        int main(int argc, char **argv) {{ {before}; {function}({seconds}); {after}; return 0; }}
    """)


def profile(*command, output="run.sep", options=(), **more):
    program = Path(command[0])
    return record(output, program.resolve() if program.exists() else program, *command[1:],
                  options=("--force", *options), **more)


def hottest(recording, *options):
    """What the report says of the heaviest line, which must have most of the samples."""
    result = report(recording, *options, by="function,inlined,line,stack")
    row = result["rows"][0]
    assert row["percent"] > 50, result["rows"][:5]
    return {"function": row["function"], "inlined": row["inlined"], "line": row["line"],
            "file": row["file"] and Path(row["file"]).name, "stack": row["stack"]}


def functions_in(result, module):
    return {row["function"] for row in result["rows"] if (row["module"] or "").endswith(module)}


def assert_spins_in(recording, function, never=None, least=60):
    result = report(recording)
    assert share(result, function=function) > least, result
    assert never is None or share(result, function=never) == 0, result
    return result


def notes(recording, containing, *options):
    """The notes on names and lines that contain some text."""
    return [note["text"] for note in report(recording, *options, by="line")["notes"]
            if note["topic"] in ("names", "lines") and containing in note["text"]]


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def symbol_ranges(path, *options):
    """Each sized symbol's addresses, from nm."""
    rows = [line.split() for line in run("nm", "-S", *options, path).stdout.splitlines()]
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4}


def split_debug(program, debug, link=False):
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)
    return Path(debug)


def by_id(directory, path, suffix=".debug"):
    """Where a file belongs in a build-id tree."""
    identity = build_id(path)
    return Path(directory, ".build-id", identity[:2], identity[2:] + suffix)


def move(path, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(path, target))
