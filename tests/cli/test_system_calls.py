"""--by syscall names the system call of a sample from its kernel frames."""
import pytest

import sep

pytestmark = sep.needs_root
CALLS = "read", "pread64", "fstat", "uname", "getrandom", "openat"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    program = sep.build(tmp_path_factory.mktemp("calls") / "calls", sep.PROGRAMS / "system_calls.c")
    return sep.record(program.parent / "calls.sep", program, options=["-g"])


def test_a_plain_recording_with_stacks_has_system_calls(recording):
    result = sep.report(recording, "--raw", by="syscall,stack")
    for call in CALLS:
        inside = [row for row in result["rows"] if f"in_{call}" in row["stack"]
                  and "do_syscall_64" in row["stack"] and "syscall" in row["stack"]]
        assert {row["syscall"] for row in inside} == {call}
    assert sep.samples(result, syscall="[page fault]", stack=lambda stack: "in_faults" in stack)
    assert {row["syscall"] for row in result["rows"] if row["stack"][-1] == "in_none"} == {None}


def test_time_that_is_charged_to_its_caller_keeps_its_system_call(recording):
    result = sep.report(recording, "--charge-to", "own", by="syscall,function")
    for call in CALLS:
        assert sep.samples(result, syscall=call, function=f"in_{call}")
