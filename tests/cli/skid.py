"""Scoring skid correction on programs whose costly instructions are known; see their README."""
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import sep

WORKLOADS = sep.PROGRAMS / "skid"
TWELVE = sorted(WORKLOADS.glob("[0-9]*.c"))


@dataclass
class Instruction:
    function: str
    text: str
    line: tuple  # file name and number


def disassemble(program):
    """The instructions by address, as objdump sees them. Labels do not start a new function."""
    found, function, line = {}, None, None
    for row in sep.run("objdump", "-dl", "--no-show-raw-insn", program).stdout.splitlines():
        if match := re.fullmatch(r"[0-9a-f]+ <(?!costly_)(.*)>:", row):
            function, line = match[1], None
        elif match := re.match(r"(/.*):(\d+)", row):
            line = (Path(match[1]).name, int(match[2]))
        elif match := re.match(r" +([0-9a-f]+):\t(.*)", row):
            found[int(match[1], 16)] = Instruction(function, match[2], line)
    return found


class Key:
    """Where a program's time should be: a list of (share or None, set of addresses)."""

    def __init__(self, program, source=None):
        self.code = disassemble(program)
        self.answers = self._from_comments(source) if source else self._from_labels(program)
        assert self.answers and all(addresses for _, addresses in self.answers), program

    @staticmethod
    def _from_labels(program):
        symbols = {name: int(value, 16) for value, name in re.findall(
            r"^([0-9a-f]+) \w ((?:costly|share)_\d+)$", sep.run("nm", program).stdout, re.M)}
        return [(symbols.get(name.replace("costly", "share"), 100) / 100, {address})
                for name, address in symbols.items() if name.startswith("costly")]

    def _from_comments(self, source):
        patterns = {(source.name, number): match[1]
                    for number, text in enumerate(source.read_text().splitlines(), 1)
                    if (match := re.search(r"/\* costly: (.*) \*/", text))}
        return [(1, {address for address, instruction in self.code.items()
                     if instruction.line in patterns
                     and re.search(KINDS[patterns[instruction.line]], instruction.text)})]

    def is_hot(self, address):
        return address in self.code and self.code[address].function.startswith("hot")

    def errors(self, raw, attributed):
        """The percentages of the samples taken in hot code that miss their instruction and line."""
        hot = sum(count for address, count in raw.items() if self.is_hot(address))
        assert hot > 100, "too few samples in hot code"
        by_line = Counter()
        for address, count in attributed.items():
            if address in self.code:
                by_line[self.code[address].line] += count
        instructions = sum(min(share, sum(attributed[address] for address in addresses) / hot)
                           for share, addresses in self.answers)
        lines = sum(min(share, sum(by_line[line] for line in
                                   {self.code[address].line for address in addresses}) / hot)
                    for share, addresses in self.answers)
        return 100 * (1 - instructions), 100 * (1 - lines)


# What `/* costly: KIND */` picks out among the instructions of its line.
KINDS = {
    "divide": r"^v?i?div|^v?sqrt|^fdiv|^fsqrt",
    "memory": r"^(?!lea|nop|cs |data16).*\((?!%r[si]p\))",
    "load": r"^mov.*\(",
    "branch": r"^(notrack )?j",
    "any": "",
    "locked": r"^lock|^xchg.*\(|^mfence",
    "string": r"^rep",
    "system": r"^rdtsc|^cpuid|^pause|^lfence|^syscall",
}


def addresses(recording, program, *options):
    """The samples at each of a program's addresses."""
    rows = sep.report(recording, *options, by="module,address")["rows"]
    found = Counter()
    for row in rows:
        if row["module"] and Path(row["module"]).name == Path(program).name and row["address"]:
            found[int(row["address"], 16)] += row["samples"]
    return found
