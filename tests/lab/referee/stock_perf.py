"""Unmodified perf, run in the guest on the loops of known.c; its files are read on the host."""
import subprocess
from dataclasses import dataclass
from pathlib import Path

from seplab import Guest
from seplab.build import gcc


@dataclass
class Known:
    path: Path
    at: dict[str, int]  # the address of each label


def build_known(directory: Path) -> Known:
    program = directory / "known"
    directory.chmod(0o755)
    gcc("-O1", "-static", "-pthread", "-D_GNU_SOURCE", Path(__file__).with_name("known.c"),
        "-o", program)
    symbols = subprocess.check_output(["nm", "--defined-only", program], text=True)
    return Known(program, {name: int(address, 16)
                           for address, _, name in map(str.split, symbols.splitlines())})


class Perf:
    def __init__(self, guest: Guest, known: Known, cpus: str = "0") -> None:
        self.guest, self.known, self.cpus = guest, known, cpus

    def _run(self, perf: str, loop: str) -> str:
        self.guest.pmu.clear()
        return self.guest.run(f"taskset -c {self.cpus} perf {perf} {self.known.path} {loop}").stderr

    def stat(self, events: str, loop: str) -> list[int | None]:
        """Each event's count; None where perf has none."""
        lines = self._run(f"stat -x '|' -e '{events}'", loop).splitlines()
        counts = [line.split("|")[0] for line in lines if "|" in line and line[0] != "|"]
        return [int(count) if count.isdigit() else None for count in counts]

    def record(self, options: str, loop: str, fields: str = "ip") -> list[list[str]]:
        """Each sample's fields, as the words that `perf script` prints."""
        self._run(f"record -B -N --no-bpf-event --synth=no -m 2M -o perf.data {options}", loop)
        text = subprocess.check_output(["perf", "script", "-f", "-i", self.guest.cwd / "perf.data",
                                        "--no-inline", "-F", fields], text=True)
        samples = text.split("\n\n") if "\n\n" in text else text.splitlines()
        return [sample.split() for sample in samples if sample.strip()]

    def addresses(self, options: str, loop: str) -> list[int]:
        """Of the samples in user mode."""
        found = [int(words[0], 16) for words in self.record(options, loop)]
        return [ip for ip in found if ip < 1 << 63]
