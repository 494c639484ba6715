"""Naming ends soon, whatever the shape of the code."""
import resource

import pytest

import sep

# Most samples fall just after a call or on a function's first instruction, where ways are sought.
MAIN = r"""
    #include "spin.h"
    void work(void);
    int main(void)
    {
        for (double end = thread_seconds() + 0.15; thread_seconds() < end;)
            for (int i = 0; i < 1000; i++)
                work();
    }"""

MACROS = r"""
    .section .note.GNU-stack, "", @progbits
    .text
    .globl work
    .macro begin name
    .type \name, @function
    \name:
    .endm
    .macro end name
    .size \name, . - \name
    .endm
"""

SHAPES = {
    # As BOLT leaves a function: parts that jump to each other in a thousand places.
    "returns": r"""
        begin work; .rept 8; call first; .endr; ret; end work
        begin first; ret; .rept 1000; jmp second; .endr; end first
        begin second; .rept 1000; jmp first; .endr; end second""",
    "tail calls": r"""
        begin work; call first; ret; end work
        begin first; pause; jmp last; .rept 1000; jmp second; .endr; end first
        begin second; .rept 1000; jmp first; .endr; end second
        begin last; ret; end last""",
    # Each of many landings may have been reached by any of many jumps.
    "indirect jumps": r"""
        begin work; .rept 200000; lea 2(%rip), %rax; jmp *%rax; .endr; ret; end work""",
}


def limit_cpu():
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_search_over_code_is_bounded(shape):
    with open("shape.s", "w") as assembly:
        assembly.write(MACROS + SHAPES[shape] + "\n")
    main = MAIN.replace("1000", "1") if shape == "indirect jumps" else MAIN
    program = sep.build("shape", "shape.s", source=main).resolve()
    sep.record("run.sep", program, frequency=20000, options=["-e", "cpu-clock:u"],
               preexec_fn=limit_cpu)
    result = sep.report("run.sep")
    assert result["attribution"] == "corrected"
    assert sep.samples(result, function=lambda name: name in ("work", "first", "last")) > 0
