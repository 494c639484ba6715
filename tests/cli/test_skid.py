"""Skid correction on real timer interrupts. tests/unit/test_skid.c has each rule on its own."""
import json
import statistics

import pytest

import sep
import skid


def profile(source, *flags, options=(), seconds=0.1):
    program = sep.build(source.stem, source, *flags).resolve()
    recording = sep.record(f"{source.stem}.sep", program, seconds, frequency=10000,
                           options=["-e", "cpu-clock:u", *options])
    return program, recording


@pytest.mark.statistical
def test_the_twelve_workloads():
    errors = {}
    for source in skid.TWELVE:
        program, recording = profile(source)
        raw, corrected = skid.addresses(recording, program, "--raw"), \
            skid.addresses(recording, program)
        errors[source.stem] = skid.Key(program).errors(raw, corrected)[0]
    # A thousand samples leave the even splits a few percent out.
    assert statistics.mean(errors.values()) < 5 and max(errors.values()) < 25, errors


@pytest.mark.statistical
def test_correction_says_so_and_changes_no_total():
    _, recording = profile(skid.WORKLOADS / "08_before_call.c")
    raw, corrected = sep.report(recording, "--raw"), sep.report(recording)
    assert (raw["attribution"], corrected["attribution"]) == ("raw", "corrected")
    assert sep.samples(raw) == sep.samples(corrected) == raw["samples"] == corrected["samples"]
    assert sep.samples(corrected, function="hot_cheap") < sep.samples(raw, function="hot_cheap") / 5


@pytest.mark.statistical
@pytest.mark.parametrize("stacks", ["auto", "fp"])
def test_a_sample_that_changes_function_changes_its_stack(stacks):
    _, recording = profile(skid.WORKLOADS / "08_before_call.c", "-fno-omit-frame-pointer",
                           options=["--stacks", stacks])
    stacks = [(row["stack"], row["samples"]) for row in sep.report(recording, by="stack")["rows"]
              if row["stack"] and "hot" in row["stack"]]
    right = sum(count for stack, count in stacks
                if stack[-1] == "hot" and "main" in stack and stack.count("hot") == 1)
    assert right > 0.9 * sum(count for _, count in stacks)


@pytest.mark.statistical
def test_a_page_fault_stays_on_the_instruction_that_faulted():
    program = sep.build("faults", source=r"""
        #include <sys/mman.h>
        #include "spin.h"
        int main(void)
        {
            for (double end = thread_seconds() + 0.4; thread_seconds() < end;) {
                char *pages = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                #pragma GCC unroll 1
                for (long at = 0; at < 1 << 20; at += 4096)
                    __asm__ volatile("nop; .globl costly_1; costly_1: movb $1, (%0); nop"
                                     : : "r"(pages + at));
                munmap(pages, 1 << 20);
            }
        }""").resolve()
    recording = sep.record("faults.sep", program, frequency=20000, options=["-e", "cpu-clock:u"])
    (_, (store,)), = skid.Key(program).answers
    raw, corrected = skid.addresses(recording, program, "--raw"), skid.addresses(recording, program)
    if raw[store] < 20:
        pytest.skip("on this processor no interrupt waits for a fault's return")
    assert corrected[store - 1] < raw[store] / 4 and corrected[store] > raw[store] * 0.75


@pytest.mark.statistical
def test_a_megabyte_of_padding_is_walked_once():
    """Walking on from each int3 would take hours."""
    program = sep.build("padded", source="""
        int main(void) {
            for (volatile int i = 0; i < 50000000; i++);
            __asm__ volatile("jmp 1f; .fill 1 << 20, 1, 0xcc; 1:");
        }""")
    sep.run("timeout", "-s", "KILL", 120, sep.SEPCTL, "record", "-F", 5000, "-o", "run.sep",
            program.resolve())
    assert sep.samples(sep.report("run.sep"), function="main") > 10


@pytest.mark.statistical
def test_jit_code_is_corrected_too():
    toy = sep.build("toy", sep.PROGRAMS / "jit/toy.c").resolve()
    recording = sep.record("jit.sep", toy, *"dump load loop 0 0 run 0 0.1".split())
    listing = sep.sepctl("annotate", recording, "--function", "loop", "--format", "json").stdout
    _, count_down, jump, _ = json.loads(listing)["functions"][0]["instructions"]
    assert count_down["samples"] + jump["samples"] > 300
    assert count_down["samples"] == jump["raw_samples"]
    assert jump["samples"] == pytest.approx(count_down["raw_samples"], abs=20)


def test_there_is_nothing_to_test_or_calibrate_without_a_pmu():
    if sep.sepctl("record", "-e", "cycles", "--", "true", status=None).returncode == 0:
        pytest.skip("this machine has a PMU")
    assert "no PMU to test" in sep.sepctl("doctor", "--self-test", status=1).stdout
    assert "no PMU to calibrate" in sep.sepctl("doctor", "--calibrate", status=1).stderr
