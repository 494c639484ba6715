"""Skid correction along branch records, in a perf.data made from a known run of known code."""
import random
import struct
from collections import Counter

import pytest

import perf_file as made
import sep
import skid

BRANCH_STACK, MISPREDICTED, PREDICTED, DEPTH = 0x800, 1, 2, 8
ANY, CALLS = 8, 16
BUILD_ID = "5e" * 20
SOURCE = r"""
__asm__(".macro plain count\n .rept \\count\n add %rcx, %rax\n .endr\n .endm\n"
        ".type walk, @function\n walk:\n"
        " plain 6\n cmp %rax, %rdx\n jz 1f\n plain 4\n"
        "1: plain 3\n call leaf\n plain 8\n cmp %rax, %rsi\n jc 2f\n plain 8\n"
        "2: plain 8\n jmp walk\n .size walk, . - walk\n"
        ".type leaf, @function\n leaf: plain 12\n ret\n .size leaf, . - leaf\n");
int main(void) { return 0; }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return sep.build(tmp_path_factory.mktemp("paths") / "walk", "-no-pie",
                     f"-Wl,--build-id=0x{BUILD_ID}", source=SOURCE)


def run(code, rng):
    """Rows of an address, where it branched to or None, and whether that was mispredicted."""
    following = dict(zip(code, list(code)[1:]))
    at = next(address for address in code if code[address].function == "walk")
    rows, back = [], None
    while len(rows) < 50_000:
        operation, *operands = code[at].text.split()
        target = back if operation == "ret" else int(operands[0], 16) \
            if operation in ("call", "jmp") or operation[0] == "j" and rng.random() < 0.5 else None
        back = following[at] if operation == "call" else back
        rows.append((at, target, operation == "je" and target and rng.random() < 0.5))
        at = target or following[at]
    return rows


def recording(program, change=lambda records: records, frozen=False, kinds=ANY):
    """Every mispredict is sampled, 6 to 12 instructions late. Returns the true addresses too."""
    rng = random.Random(1)
    rows = run(skid.disassemble(program), rng)
    name = made.record(78, struct.pack("<QQ", 2, 0) + made.padded("branch-misses"))
    fields = made.IP | made.TID | made.TIME | made.PERIOD | BRANCH_STACK
    parts = [made.event(fields, branches=kinds), name,
             made.build_id(str(program), BUILD_ID, made.USER),
             made.mapping(str(program), 0x401000, 0x1000, 0x1000)]
    causes = [index for index in range(200, len(rows) - 20) if rows[index][2]]
    for cause in causes:
        landed = cause + rng.randint(6, 12)
        end = cause + 1 if frozen else landed
        records = change([(source, target, MISPREDICTED if missed else PREDICTED) for
                          source, target, missed in rows[end - 1:end - 200:-1] if target][:DEPTH])
        parts.append(made.sample(rows[landed][0], len(records), *sum(records, ())))
    return made.write(*parts), Counter(rows[cause][0] for cause in causes)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_a_mispredict_goes_back_to_its_flagged_branch(program, frozen, fused):
    code = skid.disassemble(program)

    def as_amd(records):
        return [(source - 3 * code[source].text.startswith(("je", "jb")), *rest)
                for source, *rest in records]

    path, true = recording(program, as_amd if fused else list, frozen)
    assert not skid.addresses(path, program, "--raw") & true
    found = skid.addresses(path, program)
    assert found.total() == true.total() and (found & true).total() > 0.9 * true.total()


def test_records_of_some_kinds_only_are_no_path(program):
    filtered = skid.addresses(recording(program, kinds=CALLS)[0], program)
    assert filtered == skid.addresses(recording(program, lambda records: [])[0], program)


def test_records_that_the_code_does_not_bear_out_lose_no_sample(program):
    rng = random.Random(2)

    def garble(records):
        return [tuple(word ^ rng.choice([0, 0, 0, 1, 3, 0x40, 0x1000, 1 << 63]) for word in record)
                for record in records[rng.randrange(DEPTH):]]

    path, true = recording(program, garble)
    found = skid.addresses(path, program)
    assert found.total() == true.total() and set(found) <= set(skid.disassemble(program))
