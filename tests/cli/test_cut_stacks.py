"""No short or wrong stack passes for whole, and the note on a cut one gives its true cause."""
import os
import re

import pytest

import sep

SOURCE = sep.PROGRAMS / "cut_stacks.c"


def record(program, *arguments, stacks="auto", frequency=2000):
    path = sep.record(f"{stacks}.sep", program, *arguments, options=["--stacks", stacks],
                      frequency=frequency)
    return sep.report(path, "--raw", by="function,stack")


def stacks_in(profile, function):
    """One for each sample, with its frames joined by spaces."""
    stacks = [" ".join(map(str, row["stack"])) for row in profile["rows"]
              if row["function"] == function for _ in range(row["samples"])]
    assert stacks, function
    return stacks


def notes_on_stacks(profile):
    return "\n".join(note["text"] for note in profile["notes"] if note["topic"] == "stacks")


@pytest.mark.statistical
@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-static", "-fno-omit-frame-pointer"])
def test_a_32_bit_programs_stacks_are_whole(tmp_path, flags):
    stacks = stacks_in(record(sep.build(tmp_path / "narrow", SOURCE, "-m32", flags), "signals"),
                       "spin")
    for stack in stacks:
        assert re.fullmatch(r"(_start .*main (interrupted .* handler )?|\[cut\] .*)middle spin.*",
                            stack)
    assert sum(stack.startswith("_start") for stack in stacks) > 0.9 * len(stacks)
    assert sum("interrupted" in stack for stack in stacks) > 0.5 * len(stacks)


@pytest.mark.parametrize("flags", ["-m32", "-m64"])
def test_frame_pointer_stacks_of_code_with_nothing_to_go_by_are_marked(tmp_path, flags):
    program = sep.build(tmp_path / "bare", SOURCE, flags, "-fno-asynchronous-unwind-tables", "-g0",
                        "-fuse-ld=lld")
    for stack in stacks_in(record(program, "serve", stacks="fp"), "spin"):
        assert re.search(r"\[cut\]|\[missing frames\]|main serve middle spin", stack)


@pytest.mark.parametrize("flags", ["-m32", "-m64"])
def test_code_near_the_entry_point_is_not_a_first_frame(tmp_path, flags):
    program = sep.build(tmp_path / "small", flags, "-nostdlib", "-static", source=r"""
        __asm__(".globl _start; _start: xor %ebp, %ebp; call loop\n"
                ".type loop, @function\n"
                "loop: mov $300000000, %ecx; 1: dec %ecx; jnz 1b\n"
                "mov $1, %eax; xor %ebx, %ebx; int $0x80; hlt\n"
                ".size loop, . - loop");""")
    assert set(stacks_in(record(program), "loop")) == {"[cut] loop"}


def test_an_endless_loop_is_not_a_threads_first_frame(tmp_path):
    for stack in stacks_in(record(sep.build(tmp_path / "server", SOURCE), "serve", stacks="fp"),
                           "spin"):
        assert stack.startswith("[cut]")


@pytest.mark.parametrize("flags", ["-m32", "-m64"])
def test_a_frame_pointer_does_not_skip_a_caller_silently(tmp_path, flags):
    profile = record(sep.build(tmp_path / "skip", SOURCE, flags), "bare")
    assert all(stack.endswith("main [missing frames] bare") for stack in stacks_in(profile, "bare"))
    assert "no unwind table" in notes_on_stacks(profile)


@pytest.mark.statistical
def test_a_plt_with_no_table_has_its_caller(tmp_path):
    program = sep.build(tmp_path / "stubs", SOURCE, "-fuse-ld=lld", "-fno-omit-frame-pointer")
    stacks = stacks_in(record(program, "plt", frequency=5000), "strlen@plt")
    assert all(stack.endswith("main through_plt strlen@plt") for stack in stacks)


def test_a_jits_code_is_not_told_to_be_rebuilt(tmp_path):
    notes = notes_on_stacks(record(sep.build(tmp_path / "jit", SOURCE), "generated"))
    assert re.search("JIT code|generated code", notes) and "-fasynchronous" not in notes


@sep.needs_root
def test_recursion_past_the_limit_says_so(tmp_path):
    program = sep.build(tmp_path / "deep", SOURCE)
    path = sep.record("deep.sep", program, "recursion", options=["-g"], frequency=100)
    notes = notes_on_stacks(sep.report(path))
    assert "recursion is deeper than" in notes and "-fasynchronous" not in notes


@pytest.mark.parametrize("link", ["", "-s -w"])
@pytest.mark.statistical
def test_go_is_cut_only_on_its_system_stack(tmp_path, link):
    program = tmp_path / "goroutines"
    sep.run("go", "build", f"-ldflags={link}", "-o", program, sep.PROGRAMS / "goroutines.go",
            env={**os.environ, "GOCACHE": str(tmp_path.parent / "go-cache")})
    for stacks in "auto", "fp":
        profile = record(program, stacks=stacks)
        notes = notes_on_stacks(profile)
        assert "cut in goroutines: Go's runtime was on its system stack" in notes
        assert "-fasynchronous" not in notes
        assert sep.share(profile, stack=lambda stack: "[missing frames]" in stack) < 5
        if not link:
            assert {stack for stack in stacks_in(profile, "main.spin") if "[" not in stack} == {
                "runtime.goexit.abi0 runtime.main main.main " + "main.descend " * 41 + "main.spin"}
