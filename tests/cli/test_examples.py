"""The programs of docs/examples.md lead to the lines that it names."""
import pytest

import sep

EXAMPLES = sep.ROOT / "docs/example"


def top_line(name, *recorder, event=(), flags=()):
    compiler = "g++" if name.endswith(".cpp") else "gcc"
    program = sep.build("app", EXAMPLES / name, *flags, compiler=compiler).resolve()
    sep.sepctl(*recorder, "-q", "--force", "-o", "run.sep", "--", program)
    return sep.report("run.sep", "--charge-to", "own", "--idle=hide" if "--off-cpu" in recorder
                      else "--raw", *event, by="line")["rows"][0]["line"]


def test_the_hotspot():
    assert top_line("visitors.cpp", "record", "-g") == 13


@sep.needs_root
@pytest.mark.statistical
def test_the_slow_server():
    blocked = "--event", "blocked"
    assert top_line("server.c", "record", "--off-cpu", event=blocked) in (12, 18)
    assert sep.samples(sep.report("run.sep", "--charge-to", "own", *blocked, by="line"), line=18)
    assert top_line("server.c", "record", "--off-cpu", event=blocked, flags=["-DFIXED"]) == 12


def test_the_leak():
    leaked = "--event", "leaked"
    assert top_line("sessions.cpp", "heap", event=leaked) == 5
    assert top_line("sessions.cpp", "heap", event=leaked, flags=["-DFIXED"]) is None
