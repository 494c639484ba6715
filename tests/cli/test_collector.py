"""How the collector shares the machine with the job, and how it spreads a heavy load."""
import os
import subprocess
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, needs_root, report, run, sepctl

pytestmark = needs_root
MANY_RINGS = Path(SEPCTL).parent / "tests/bench/many_rings"
DIRECTIONS = {"north", "east", "south", "west"}


@pytest.fixture(scope="module")
def wander(tmp_path_factory):
    return build(tmp_path_factory.mktemp("wander") / "wander", PROGRAMS / "wander.c")


@pytest.mark.statistical
def test_it_keeps_its_priority_and_leaves_the_jobs_cpu(wander):
    first, *others = sorted(os.sched_getaffinity(0))
    look = "/usr/bin/python3 -Sc \"import os; print(os.getpriority(0, $PPID), " \
           "*sorted(os.sched_getaffinity($PPID)))\""
    said = sepctl("record", "-q", "-g", "--", "taskset", "-c", first, "sh", "-c",
                  f"{wander} 1.7; {look}").stdout
    assert list(map(int, said.split())) == [os.nice(0), *others]


def test_threads_unwind_a_perf_data_as_one_does():
    busy = "import ast, os\nfor _ in range(25): ast.dump(ast.parse(open(os.__file__).read()))"
    run("perf", "record", "-qN", "--no-bpf-event", "-F", 8000, "-m", "64M", "-e", "cpu-clock",
        "--call-graph", "dwarf,16384", "-o", "p.data", "/usr/bin/python3", "-c", busy)
    words = [SEPCTL, "report", "p.data", "--by", "stack", "--limit", 0, "--format", "csv"]
    alone = run("taskset", "-c", min(os.sched_getaffinity(0)), *words).stdout
    assert alone.count("\n") > 100 and run(*words).stdout == alone


def test_the_samples_of_hundreds_of_rings_are_whole_and_accounted_for(wander):
    with subprocess.Popen([wander, "100"]) as subject:
        try:
            run(MANY_RINGS, "record", "-q", "-o", "r.sep", "-g",
                "--source", "driver", "-p", subject.pid, "-d", 0.5,
                env={**os.environ, "RINGS": "256", "RECORDED": "3000"})
        finally:
            subject.kill()
    result = report("r.sep", by="stack")
    cpus = result["recordings"][0]["cpus"]
    assert len(cpus) == 256 and all(0 < cpu["kept"] == cpu["taken"] - cpu["lost"] for cpu in cpus)
    assert result["samples"] == sum(cpu["kept"] for cpu in cpus) and not result["cut_stacks"]
    depths = [sum(name in DIRECTIONS for name in row["stack"])
              for row in result["rows"] for _ in range(row["samples"])]
    assert max(depths) <= 17 and depths.count(17) > len(depths) / 2


def test_a_deep_stack_is_whole_with_the_small_rings_of_a_large_machine():
    program = build("deep", source=r"""#include "spin.h"
        SPINNER(spin)
        __attribute__((noipa)) void descend(int depth)
        {
            volatile char frame[1000] = { 0 };
            depth ? descend(depth - 1) : spin(0.1);
            frame[0]++;
        }
        int main(void) { descend(39); }""")
    run(MANY_RINGS, "record", "-q", "-o", "r.sep", "-g", "--source", "timer", "--",
        program.resolve(), env={**os.environ, "RINGS": "512"})
    result = report("r.sep", by="stack")
    stacks = [row["stack"] for row in result["rows"] if row["stack"][-1] == "spin"]
    assert stacks and all(stack.count("descend") == 40 and "main" in stack for stack in stacks)
    assert "buffers" not in {note["topic"] for note in result["notes"]}
