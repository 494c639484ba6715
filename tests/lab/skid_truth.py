"""Skid correction against the lab's log of true addresses."""
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from seplab.build import guest_compiler

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
import sep  # noqa: E402
import skid  # noqa: E402

PERIODS = {"cycles": 5003, "branches": 307, "branch-misses": 53, "cache-misses": 53}


def build(directory, source, compiler="gcc"):
    """At a fixed address, which the log's addresses then match."""
    return sep.build(Path(directory) / source.stem, source, "-no-pie", "-fno-math-errno",
                     "-DLINES=65536", "-lm",
                     compiler=guest_compiler() if compiler == "gcc" else compiler)


@dataclass
class Run:
    program: Path
    recording: Path
    truth: Counter

    def errors(self):
        """The percentage of samples that would have to change line: raw, and corrected."""
        code = skid.disassemble(self.program)

        def shares(counts):
            lines = Counter()
            for address, count in counts.items():
                if address in code:
                    lines[code[address].line] += count
            return Counter({line: count / lines.total() for line, count in lines.items()})

        true = shares(self.truth)
        found = [skid.addresses(self.recording, self.program, *raw) for raw in (["--raw"], [])]
        return [100 * (shares(counts) - true).total() for counts in found]


def record(guest, program, event, *arguments, name="run.sep", options=()):
    """Samples in the guest, and keeps the true addresses that lie in the program."""
    guest.pmu.clear()
    period = PERIODS[event.split(":")[0]]
    guest.run(["sepctl", "record", "--force", "-o", name, "-e", f"{event}:u:sa={period}", *options,
               "--", program, *arguments])
    truth = Counter(overflow.ip for overflow in guest.pmu.overflows() if overflow.ip < 1 << 32)
    return Run(program, guest.cwd / name, truth)
