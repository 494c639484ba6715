"""Stacks reach a thread's first frame, or say that they do not; and none is wrong."""
import os
import re
import shutil
from pathlib import Path

import pytest

import sep
from stack_cases import (CASES, SOURCE, WITH_FRAMES, assert_none_wrong, rows_through,
                         share_reaching)


def record(directory, program, *cases, stacks="auto", frequency=3000, **more):
    path = sep.record(directory / f"{program.name}-{stacks}.sep", program, *cases,
                      options=["--stacks", stacks], frequency=frequency, **more)
    return sep.report(path, by="module,function,line,stack")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return sep.build(tmp_path_factory.mktemp("stacks") / "plain", SOURCE, "-pthread")


@pytest.fixture(scope="module")
def profile(program):
    return record(program.parent, program, *CASES)


def has_run(stack, *frames):
    return any(tuple(stack[i:i + len(frames)]) == frames for i in range(len(stack)))


def test_no_stack_is_wrong(profile):
    assert_none_wrong(profile)


@pytest.mark.parametrize("function", ["tiny", "leaf", "poll_time", "split", "descend", "pong",
                                      "with_frame", "realigned", "compare", "copy_inlined",
                                      "handler"])
@pytest.mark.statistical
def test_stacks_reach_main(profile, function):
    assert share_reaching(profile, function) > 0.97


@pytest.mark.statistical
def test_the_vdso_has_callers(profile):
    rows = [row for row in rows_through(profile, "poll_time") if row["module"] == "[vdso]"]
    assert rows and all(has_run(row["stack"], "main", "poll_time") for row in rows)


@pytest.mark.statistical
def test_a_cold_part_is_its_functions(profile, program):
    assert "split.cold" in sep.run("nm", program).stdout
    line = SOURCE.read_text().split("the cold loop")[0].count("\n") + 1
    assert sep.samples(profile, function="split", line=line,
                       stack=lambda stack: stack[-3:] == ["main", "cold", "split"]) > 50


@pytest.mark.statistical
def test_deep_recursion_is_whole(profile):
    assert sep.samples(profile, function="spin",
                       stack=lambda stack: stack.count("descend") == 1501) > 50


def test_a_signal_on_a_first_instruction(profile):
    for row in rows_through(profile, "handler"):
        at = row["stack"].index("handler")
        assert row["stack"][at - 4:at - 1] == ["main", "signalled", "victim"]


@pytest.mark.statistical
def test_a_handler_on_an_alternate_stack(program, tmp_path):
    profile = record(tmp_path, program, "alternate")
    assert_none_wrong(profile)
    assert share_reaching(profile, "handler", root="victim") == 1
    assert share_reaching(profile, "handler") > 0.97


@pytest.mark.parametrize("function", ["worker", "coroutine"])
@pytest.mark.statistical
def test_other_stacks_than_mains_are_whole(profile, function):
    assert share_reaching(profile, function, root="[cut]") < 0.03


@pytest.mark.statistical
def test_stacks_cross_jit_code_of_every_shape(profile):
    for leaf in "inner", "helper":
        assert sep.samples(profile, stack=lambda stack: stack[-5:] == [
            "main", "jit", "outer", "middle", leaf]) > 0.9 * sep.samples(profile, function=leaf) > 9


def test_a_cut_stack_is_marked_counted_and_explained(profile):
    assert all(row["stack"][:2] == ["[cut]", "huge"] for row in rows_through(profile, "huge")
               if "spin" in row["stack"])
    marked = sep.samples(profile, stack=lambda stack: "[cut]" in stack)
    assert marked <= profile["cut_stacks"] <= marked + 10
    assert re.search("stacks are cut: .*deeper than the part", str(profile["notes"]))


@sep.needs_root
@pytest.mark.statistical
def test_pages_that_were_never_touched_cut_no_stack(program, tmp_path):
    path = sep.record(tmp_path / "run.sep", program, "untouched", options=["--off-cpu"],
                      frequency=1000)
    profile = sep.report(path, by="stack")
    assert_none_wrong(profile)
    assert share_reaching(profile, "spin") > 0.99
    assert share_reaching(profile, "usleep", least=1) == 1


@sep.needs_root
@pytest.mark.statistical
def test_root_gets_stacks_deeper_than_perf_event_copies(program, tmp_path):
    profile = record(tmp_path, program, "very_deep", frequency=1000)
    assert_none_wrong(profile)
    assert share_reaching(profile, "with_frame", root="[cut]") < 0.03
    assert min(share_reaching(profile, function, root="with_frame")
               for function in ("main", "very_deep_thread")) > 0.5


@pytest.mark.statistical
def test_frame_pointers_carry_on_past_the_copy(tmp_path):
    program = sep.build(tmp_path / "framed", SOURCE, *WITH_FRAMES)
    assert share_reaching(record(tmp_path, program, "huge"), "spin") > 0.97

    profile = record(tmp_path, program, "edges", "mutual", "threads", "callback", "poll_time",
                     stacks="fp")
    assert_none_wrong(profile)
    for function in "leaf", "tiny", "pong", "poll_time":
        assert share_reaching(profile, function) > 0.9
    assert share_reaching(profile, "pong", root="[cut]") < 0.1
    assert share_reaching(profile, "worker", root="[cut]") < 0.1


def test_frame_pointer_stacks_of_code_without_them_are_cut(program, tmp_path):
    profile = record(tmp_path, program, "deep", "edges", stacks="fp")
    assert_none_wrong(profile)
    assert share_reaching(profile, "descend", root="[cut]") == 1
    assert "keeps no frame pointer" in str(profile["notes"])


@pytest.mark.parametrize("flags", ["-fuse-ld=lld -pie", "-fuse-ld=lld -no-pie", "-fuse-ld=mold",
                                   "-fuse-ld=lld -shared -fPIC", "-static",
                                   "-fno-asynchronous-unwind-tables",
                                   "-fno-asynchronous-unwind-tables -g0"])
@pytest.mark.statistical
def test_every_layout_and_kind_of_table(flags, tmp_path):
    program = sep.build(tmp_path / "built", SOURCE, "-pthread", *flags.split())
    if "-shared" in flags:
        program = sep.build(tmp_path / "shell", program, source="")
    profile = record(tmp_path, program, "edges", "mutual")
    assert_none_wrong(profile)
    assert min(share_reaching(profile, "leaf"), share_reaching(profile, "pong")) > 0.97


@pytest.mark.statistical
def test_a_distributions_python(tmp_path):
    script = "import ast; [ast.dump(ast.parse(open(ast.__file__).read())) for _ in range(12)]"
    path = sep.record(tmp_path / "python.sep", "/usr/bin/python3", "-c", script, options=["-g"])
    profile = sep.report(path, by="stack")
    assert sep.share(profile, stack=lambda stack: "[cut]" in stack) < 0.5
    assert sep.share(profile, stack=lambda stack: "Py_BytesMain" in stack) > 90


def test_no_stack_bytes_reach_the_recording(tmp_path):
    secret = os.urandom(16).hex()
    program = sep.build(tmp_path / "keeper", source="""
        #include <stdlib.h>
        #include <string.h>
        #include "spin.h"
        SPINNER(spin)
        int main(void) { char copy[64]; strcpy(copy, getenv("SECRET")); spin(0.05);
                         return !strlen(copy); }""")
    path = sep.record(tmp_path / "run.sep", program, options=["-g"],
                      env={**os.environ, "SECRET": secret})
    assert secret.encode() not in path.read_bytes()
    assert path.stat().st_size < 100_000


@pytest.mark.parametrize("mode", ["dwarf", "fp"])
@pytest.mark.statistical
def test_stacks_in_a_perf_data(mode, program, tmp_path):
    if mode == "fp":
        program = sep.build(tmp_path / "framed", SOURCE, *WITH_FRAMES)
    data = tmp_path / "perf.data"
    sep.run(shutil.which("perf"), "record", "-q", "--buildid-mmap", "--no-bpf-event", "-F", 4000,
            "-e", "cpu-clock", "--call-graph", mode, "-o", data, program, "edges", "mutual",
            "large")
    profile = sep.report(data, "--raw", by="function,stack")
    assert_none_wrong(profile)
    assert min(share_reaching(profile, "edges"), share_reaching(profile, "pong")) > 0.9
    if mode == "dwarf":
        assert share_reaching(profile, "with_frame", root="[cut]") > 0.9
    else:
        # perf shows these under their callers' callers.
        gaps = ["edges", "[missing frames]", "leaf"], ["main", "[missing frames]", "tiny"]
        assert sep.samples(profile, stack=lambda stack: stack[-3:] in gaps) > 2


@pytest.fixture(autouse=True, scope="module")
def remove_perf_maps():
    yield
    for path in Path("/tmp").glob("perf-*.map"):
        if path.owner() == Path.home().owner() and path.read_bytes().endswith(b" inner\n"):
            path.unlink()
