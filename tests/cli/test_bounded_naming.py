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
        begin work
        .rept 150000; lea 6(%rip), %rax; lea 2(%rax), %rdx; jmp *%rax; jmp *%rdx; .endr
        ret; end work""",
    # The bounds of a function with no size lie beyond all its labels.
    "labels": r"""
        .altmacro
        .macro label n; label_\n: pause; .endm
        begin work; .set n, 0; .rept 400000; label %n; .set n, n + 1; .endr; ret""",
}


def limit_cpu():
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_search_over_code_is_bounded(shape):
    with open("shape.s", "w") as assembly:
        assembly.write(MACROS + SHAPES[shape] + "\n")
    is_long = shape in ("indirect jumps", "labels")
    main = MAIN.replace("1000", "1").replace("0.15", "1") if is_long else MAIN
    program = sep.build("shape", "shape.s", source=main).resolve()
    sep.record("run.sep", program, frequency=20000, options=["-e", "cpu-clock:u"],
               preexec_fn=limit_cpu)
    result = sep.report("run.sep")
    assert result["attribution"] == "corrected"
    assert sep.samples(result, function=lambda name: name in ("work", "first", "last")) > 0


def test_a_symbol_that_spells_out_to_terabytes_stays_mangled():
    """Each template argument is a pair of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    numbers = [*digits, *("1" + digit for digit in digits)]
    symbol = "_Z1fI1pIiiE" + "".join(f"S0_IS{n}_S{n}_E" for n in numbers[1:45]) + "Evv"
    program = sep.build("app", source=f"""
        #include "spin.h"
        SPINNER({symbol})
        int main(void) {{ {symbol}(0.05); }}""").resolve()
    sep.record("run.sep", program, preexec_fn=limit_cpu)
    assert sep.samples(sep.report("run.sep"), function=symbol) > 0


def test_the_parts_that_bolt_makes_are_one_function():
    with open("shape.s", "w") as assembly:
        assembly.write(MACROS + """
            begin work; jmp work.warm; end work
            begin work.warm; pause; jmp work.cold; end work.warm
            begin work.cold; pause; ret; end work.cold\n""")
    result = sep.report(sep.record("run.sep", sep.build("app", "shape.s", source=MAIN).resolve()))
    assert {row["function"] for row in result["rows"] if "work" in (row["function"] or "")
            and row["module"].endswith("/app")} == {"work"}
