"""sepctl heap: exact figures on programs that allocate in known ways, and agreement with peers."""
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from heap import figures, heap, notes, rows
from sep import PROGRAMS, ROOT, SEPCTL, build, report, run, sepctl, wait_until


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return build(tmp_path_factory.mktemp("heap") / "scenes", PROGRAMS / "heap/scenes.c")


@pytest.fixture(scope="module")
def shape(scenes):
    sepctl("heap", "-o", scenes.parent / "shape.sep", scenes, "shape")
    return scenes.parent / "shape.sep"


def test_calls_bytes_peak_leaks_and_temporaries(shape):
    names = "samples", "bytes", "peak_bytes", "leaked_bytes", "temporary_calls"
    found, whole = rows(shape), report(shape)
    assert {name: figures(row, *names) for name, row in found.items()} == {
        "brief": (1000, 24000, 0, 0, 1000),
        "held": (100, 10_000_000, 10_000_000, 0, 0),
        "big": (1, 10_000_000, 10_000_000, 0, 1),
        "lost": (1, 1_000_000, 0, 1_000_000, 0),
        "early": (1, 11, 0, 0, 1),
        "late": (1, 13, 0, 0, 1),
    }
    assert figures(whole, *names) == (1104, 21_024_024, 20_000_000, 1_000_000, 1003)
    assert figures(whole, "source", "attribution", "cut_stacks") == ("heap", "exact", 0)
    assert list(rows(shape, "--event", "leaked")) == ["lost"]
    assert list(rows(shape, "--by-count"))[:2] == ["brief", "held"]


def test_stacks_lines_and_sizes(shape):
    source = (PROGRAMS / "heap/scenes.c").read_text().splitlines()
    (row,) = report(shape, "--function", "lost", by="stack,line")["rows"]
    assert row["stack"][0] == "_start" and row["stack"][-3:] == ["main", "shape", "lost"]
    assert source[row["line"] - 1] == "MAKER(lost)"
    assert {size: row["samples"] for size, row in rows(shape, by="size").items()} == {
        "8-15": 2, "16-31": 1000, "65536-131071": 100, "524288-1048575": 1, "8388608-16777215": 1}
    text = sepctl("report", shape).stdout
    assert re.search(r"share +allocated +calls +peak +leaked +temporary +function", text)
    assert "peak: 19.1 MiB in 101 blocks" in text


def test_trees_exports_and_comparisons_lead_with_allocations(shape):
    sepctl("export", shape, "--format", "folded", "-o", "folded")
    assert sum(int(line.split()[-1]) for line in Path("folded").read_text().splitlines()) == 1104
    assert "allocated" in sepctl("report", shape, "--tree", "top-down").stdout
    assert "leaked" not in sepctl("annotate", shape, "--function", "lost").stdout
    assert "19.1 MiB" in sepctl("compare", "--base", shape, "--new", shape).stdout


def test_live_bytes_over_time(shape):
    def levels(*filters):
        result = sepctl("report", shape, "--live-bytes", "--format", "json", *filters)
        return [row["live_bytes"] for row in json.loads(result.stdout)["rows"]]

    live = levels()
    top = live.index(20_000_000)
    assert max(live) == 20_000_000 and live[-1] in (1_000_000, 20_000_000)
    assert all(level <= 10_000_024 for level in live[:top])
    assert max(levels("--function", "lost")) == 1_000_000
    assert "19.1 MiB  ####" in sepctl("report", shape, "--live-bytes").stdout


def test_threads_that_free_each_others_blocks(scenes):
    heap(scenes, "threads")
    found = rows(by="thread,function")
    for name in "abcd":
        assert figures(found[name, "small"], "samples", "leaked_bytes") == (100000, 0)
        assert figures(found[name, "trade"], "bytes", "leaked_bytes") == (20_000_000, 0)
    whole = report("--thread", "a,b,c,d")
    assert 64 * 200 < whole["peak_bytes"] <= 68 * 200 and whole["cut_stacks"] == 0


def test_fork_and_exec(scenes):
    shutil.copy(scenes, "successor")
    heap(scenes, "family", "./successor", "shape")
    found = report(by="pid,process,function")["rows"]
    lost = sorted(figures(row, "bytes", "process", "pid") for row in found
                  if row["function"] == "lost")
    assert [entry[:2] for entry in lost] == [(500, "scenes"), (501, "scenes"), (10**6, "successor")]
    assert lost[0][2] != lost[1][2] == lost[2][2]
    assert figures(rows("--process", "scenes")["held"], "samples", "leaked_bytes") == (1, 1000)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_nothing_is_lost_when_the_program_dies(scenes, number):
    heap(scenes, "die", int(number), status=-number)
    found = rows()
    assert (found["brief"]["samples"], found["lost"]["leaked_bytes"]) == (300000, 77)


def test_libraries_that_follow_each_other_at_one_address(scenes):
    source = """#include <stdlib.h>
        #include "heap/keep.h"
        SITE void NAME(void) { char room[ROOM]; KEEP(room); KEEP(malloc(ROOM)); }
        void run(void) { NAME(); KEEP(0); }"""
    libraries = [build(f"./{name}.so", "-shared", "-fPIC", f"-DNAME={name}", f"-DROOM={room}",
                       source=source).resolve() for name, room in (("one", 200), ("two", 900))]
    late_cpp = build("three.so", "-shared", "-fPIC", compiler="g++", source="""
        #include <new>
        #include "heap/keep.h"
        SITE void run() {
            try { KEEP(operator new(1UL << 62)); } catch (std::bad_alloc &) { KEEP(new char[7]); }
        }""").resolve()
    heap(scenes, "plugins", *libraries, libraries[0], late_cpp)
    found = {tuple(row["stack"][-3:]): row["bytes"] for row in report(by="stack")["rows"]}
    assert found["plugins", "run", "one"] == 400 and found["plugins", "run", "two"] == 900
    assert found["main", "plugins", "run"] == 7


def test_deep_signal_generated_and_realigned_frames(scenes):
    heap(scenes, "odd_stacks")
    stacks = {row["bytes"]: row["stack"] for row in report(by="stack")["rows"]}
    assert all(stacks[size][0] == "_start" and "odd_stacks" in stacks[size] for size in range(1, 5))
    assert stacks[1].count("descend") == 5001
    assert stacks[2][-2:] == ["handler", "held"]
    assert stacks[3][-3:] == ["odd_stacks", None, "lost"]
    assert stacks[4][-3:] == ["odd_stacks", "realigned", "brief"]


@pytest.mark.statistical
def test_sampling_is_unbiased_for_every_size(scenes):
    heap("--sample", "4k", scenes, "rhythm")
    found = rows()
    # The bounds are over five standard deviations.
    assert figures(found["brief"], "samples", "bytes", "temporary_calls") == pytest.approx(
        (4e6, 96e6, 4e6), rel=0.04)
    assert figures(found["held"], "samples", "bytes") == pytest.approx((4000, 16e6), rel=0.08)
    assert found["lost"]["leaked_bytes"] == pytest.approx(4e6, rel=0.16)
    assert figures(found["big"], "samples", "bytes") == (40, 40e6)
    assert found["brief"]["leaked_bytes"] == found["held"]["leaked_bytes"] == 0
    assert "estimates" in notes()


def test_marks_and_pauses(scenes):
    heap(scenes, "commands", f"{SEPCTL} mark x", f"{SEPCTL} pause", f"{SEPCTL} resume")
    found = rows("--function", "brief", by="mark")
    assert {mark: row["samples"] for mark, row in found.items()} == {None: 10, "x": 10100}


def test_programs_that_cannot_be_profiled_are_refused(scenes):
    static = build("static", "-static", source="int main(void) { return 0; }").resolve()
    Path("script").write_text(f"#! {static} -x\n")
    Path("script").chmod(0o755)
    Path(shutil.copy(scenes, "privileged")).chmod(0o4755)
    assert "statically linked" in heap(static, status=1).stderr
    assert f"{static} is statically linked" in heap("./script", status=1).stderr
    assert "setuid" in heap("./privileged", status=1).stderr
    assert "cannot run" in heap("./absent", status=1).stderr
    assert "--sample" in heap("--sample", "0", scenes, status=2).stderr
    assert "command" in heap(status=2).stderr
    assert not list(Path().glob("*.sep"))


def test_descendants_that_cannot_be_profiled_are_named():
    build("static", "-static", source="int main(void) { return 0; }")
    launcher = build("launcher", source="""
        #include <spawn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **words, char **environment) {
            if (!vfork())
                execl("./absent", "a", NULL), execlp("echo", "echo", "one", "two", NULL), _exit(1);
            wait(NULL);
            posix_spawn(NULL, "./static", NULL, NULL, words, environment);
            wait(NULL);
            execle("/usr/bin/printenv", "printenv", NULL, (char *[]){ "A=b", NULL });
        }""")
    result = heap("sh", "-c", f"./missing 2>&-; /bin/true; ./{launcher}")
    assert result.stdout == "one two\nA=b\n"
    assert "missing: static did not load" in result.stderr


@pytest.mark.parametrize("options", [[], ["--sample", "1"]])
def test_a_program_that_scribbles_on_its_ring_spoils_only_its_figures(options):
    program = build("wild", "-D_GNU_SOURCE", "-I", ROOT / "user", source=r"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        #include "formats/heap_protocol.h"
        int main(void) {
            struct heap_ring *ring = NULL;
            char line[512], *start, *end;
            for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof(line), maps);)
                if (strstr(line, "sep-heap ") && sscanf(line, "%p-%p", &start, &end) == 2 &&
                    end - start == sizeof(*ring))
                    ring = (void *)start;
            for (uint64_t at = ring->head; at < 50000; at++) {
                uint64_t words[3];
                for (int i = 0; i < 3; i++)
                    words[i] = rand() % 2 ? rand() % 50 : -(uint64_t)rand() << rand() % 64;
                memcpy(ring->events[at].text, words, sizeof(words));
                ring->events[at].tid = rand() % 3;
                ring->events[at].stamp = heap_stamp(at, rand() % 16);
            }
            ring->head = -1;
            _exit(0);
        }""")
    heap(*options, f"./{program}")
    assert report(by="thread,size,stack")["complete"]
    sepctl("report", "--live-bytes")


def keepers(collector):
    def holds_memory(descriptor):
        try:
            return str(descriptor.stat().st_ino) in inodes and "sep-heap" in os.readlink(descriptor)
        except OSError:
            return False

    children = Path(f"/proc/{collector}/task/{collector}/children").read_text().split()
    maps = "".join(Path(f"/proc/{child}/maps").read_text() for child in children)
    inodes = re.findall(r"(\d+) +/memfd:sep-heap", maps)
    return [process for process in Path("/proc").glob("[0-9]*")
            if process.name != str(collector) and holds_memory(process / "fd/3")]


def is_gone(process):
    try:
        return not (process / "cmdline").read_text()
    except OSError:
        return True


def test_the_command_outlives_a_killed_sepctl_and_nothing_is_left(scenes):
    script = f"{scenes} outlive; /bin/echo end"
    with subprocess.Popen([SEPCTL, "heap", "sh", "-c", script], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as collector:
        assert collector.stdout.readline() == "ready\n"
        helpers = keepers(collector.pid)
        assert len(helpers) == 1
        collector.kill()
        collector.wait()
        collector.stdin.close()
        assert collector.stdout.read() == "done\nend\n"
    wait_until(lambda: all(map(is_gone, helpers)))


REAL_PROGRAM = ["/usr/bin/python3", "-S", "-c", "print(sorted(map(str, range(9999))))"]
STEADY = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def python_totals(scenes):
    heap("-o", scenes.parent / "python.sep", *REAL_PROGRAM, env={**os.environ, **STEADY})
    return report(scenes.parent / "python.sep", by="process")


def number_after(label, text):
    return float(re.search(label + r"\s*([\d,.]+)", text)[1].replace(",", ""))


# Python copies its environment, to which each tool adds a few variables of its own.
def test_totals_agree_with_valgrind(python_totals):
    text = run("valgrind", "--tool=dhat", "--dhat-out-file=/dev/null", *REAL_PROGRAM,
               env={**os.environ, **STEADY}).stderr
    assert python_totals["cut_stacks"] == 0
    assert figures(python_totals, "bytes", "samples", "peak_bytes") == pytest.approx(
        (number_after("Total:", text), number_after("Total:.* in", text),
         number_after("At t-gmax:", text)), rel=0.003)


def test_totals_agree_with_heaptrack(python_totals):
    text = run("heaptrack", *REAL_PROGRAM, env={**os.environ, **STEADY}).stderr
    assert figures(python_totals, "samples", "temporary_calls") == pytest.approx(
        (number_after("\tallocations:", text), number_after("temporary allocations:", text)),
        rel=0.003)
