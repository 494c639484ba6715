"""
The share of a recording's samples that is in the wrong place, less sampling noise.

The reference is where the lab saw the events happen in other runs of the same program. The noise
is how far this run's own true addresses are from that, so a perfect correction scores 0.
"""
import json
import os
import re
import shutil
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import Callable, Hashable

import sep
import skid_programs
from skid_programs import FILES

Place = tuple[str, int]  # a file's name, and an address as nm prints it
Profile = dict[str, Counter[Place]]  # by event

REFERENCES = ("skid-6", "skid-20", "cycles-20")


def reported(recording: Path, *options: str) -> Profile:
    found: Profile = defaultdict(Counter)
    for row in sep.report(recording, "--flat", *options, by="event,module,address")["rows"]:
        name = Path(row["module"] or "").name
        if row["address"] and is_ours(name):
            found[row["event"].split(":")[0]][name, int(row["address"], 16)] += row["samples"]
    return found


@cache
def is_ours(name: str) -> bool:
    return (FILES / name).is_file()


def load_offsets(raw: Profile, landed: Counter[int]) -> dict[str, int]:
    """Where each file was loaded: the distance that lays most of its samples on the interrupts."""
    by_page_offset, votes = defaultdict(list), defaultdict(Counter)
    for address in landed:
        by_page_offset[address % 4096].append(address)
    for (name, address), count in sum(raw.values(), Counter()).items():
        for other in by_page_offset[address % 4096]:
            votes[name][other - address] += min(count, landed[other])
    return {name: counts.most_common(1)[0][0] for name, counts in votes.items()
            if counts.most_common(1)[0][1] >= 20}


@cache
def raw_and_true(setting: str, program: str) -> tuple[Profile, Profile]:
    """The log has every process's overflows, so those are kept whose interrupt was a sample."""
    log = skid_programs.truth(setting, program)
    kept = log.with_suffix(".places")
    if not kept.exists() or kept.stat().st_mtime < log.stat().st_mtime:
        raw, rows = reported(skid_programs.recording(setting, program), "--raw"), \
            json.loads(log.read_text())
        landed: Counter[int] = Counter()
        for _, address, count in sum(rows.values(), []):
            landed[address] += count
        offsets = sorted((offset, name) for name, offset in load_offsets(raw, landed).items())

        def place(address: int) -> Place:
            offset, name = offsets[bisect_right(offsets, (address, "~")) - 1]
            return name, address - offset

        true: Profile = {event: Counter() for event in rows}
        for event, counts in true.items():
            for address, interrupted, count in rows[event]:
                if place(interrupted) in raw[event]:
                    counts[place(address)] += count
            assert abs(counts.total() - raw[event].total()) < 50 + counts.total() / 20, \
                f"{log}: {counts.total()} overflows of {event}, {raw[event].total()} samples"
        kept.write_text(json.dumps([{event: list(counts.items()) for event, counts in one.items()}
                                    for one in (raw, true)]))
    raw, true = ({event: Counter({tuple(place): count for place, count in rows})
                  for event, rows in one.items()} for one in json.loads(kept.read_text()))
    return raw, true


def corrected(setting: str, program: str, scratch: Path, measured: bool = True) -> Profile:
    """By this build. Without `measured`, as for a perf.data from an unknown machine."""
    copy = shutil.copy(skid_programs.recording(setting, program), scratch / "run.sep")
    known = skid_programs.cache(setting) / "sep/machines"
    shutil.rmtree(scratch / "sep/machines", ignore_errors=True)
    if measured and known.exists():
        shutil.copytree(known, scratch / "sep/machines")
    sep.sepctl("resolve", copy, env={**os.environ, "XDG_CACHE_HOME": str(scratch)})
    return reported(copy)


@cache
def function_starts(name: str) -> list[int]:
    """From the sorted table in .eh_frame_hdr, which a stripped file still has."""
    row = re.search(r"GNU_EH_FRAME +(\w+) (\w+)", sep.run("readelf", "-lW", FILES / name).stdout)
    if not row:
        return []
    with open(FILES / name, "rb") as file:
        file.seek(int(row[1], 16) + 8)
        count, = struct.unpack("<I", file.read(4))
        return [int(row[2], 16) + start for start, _ in struct.iter_unpack("<ii",
                                                                           file.read(8 * count))]


@cache
def instruction_starts(name: str) -> array:
    kept, starts = FILES / f"{name}.starts", array("I")
    if not kept.exists():
        listed = sep.run("sh", "-c", "objdump -d --no-show-raw-insn $0 | grep '^ ' | cut -d: -f1",
                         FILES / name, timeout=1800).stdout
        kept.write_bytes(array("I", (int(word, 16) for word in listed.split())).tobytes())
    starts.frombytes(kept.read_bytes())
    return starts


@cache
def line_table(name: str) -> tuple[list[int], list[str]]:
    """Debian has lines for the C library and Python alone."""
    kept = FILES / f"{name}.lines"
    if not kept.exists():
        build = re.search(r"Build ID: (..)(\w+)", sep.run("readelf", "-n", FILES / name).stdout)
        debug = Path(f"/usr/lib/debug/.build-id/{build[1]}/{build[2]}.debug")
        listed = sep.run("readelf", "-W", "--debug-dump=decodedline", debug).stdout \
            if debug.exists() else ""
        rows = {int(address, 16): f"{file}:{line}" for file, line, address
                in re.findall(r"^(\S+) +(\d+) +(0x\w+)", listed, re.M)}
        kept.write_text(json.dumps([sorted(rows), [rows[address] for address in sorted(rows)]]))
    addresses, lines = json.loads(kept.read_text())
    return addresses, lines


def line_of(name: str, address: int) -> Hashable:
    """Where there are no lines, each instruction is one, which is stricter."""
    addresses, lines = line_table(name)
    return lines[bisect_right(addresses, address) - 1] if lines else address


UNITS: dict[str, Callable[[str, int], Hashable]] = {
    "32 bytes": lambda name, address: address // 32,
    "line": line_of,
    "function": lambda name, address: bisect_right(function_starts(name), address),
}


def previous(counts: Counter[Place]) -> Counter[Place]:
    """Blames the instruction above each sample."""
    moved: Counter[Place] = Counter()
    for (name, address), count in counts.items():
        starts = instruction_starts(name)
        moved[name, starts[max(bisect_left(starts, address) - 1, 0)]] += count
    return moved


def shares(counts: Counter[Place], unit: str) -> Counter[Hashable]:
    found: Counter[Hashable] = Counter()
    total = counts.total()
    for (name, address), count in counts.items():
        found[name, UNITS[unit](name, address)] += 100 * count / total
    return found


def errors(setting: str, program: str, event: str,
           profiles: list[Counter[Place]]) -> dict[str, list[float]]:
    """For each unit, the percentage of each profile that is in the wrong one."""
    others = sum((raw_and_true(other, program)[1][event] for other in REFERENCES
                  if other != setting and skid_programs.truth(other, program).exists()), Counter())
    found = {}
    for unit in UNITS:
        reference = shares(others, unit)
        noise, *distances = ((shares(counts, unit) - reference).total() for counts
                             in (raw_and_true(setting, program)[1][event], *profiles))
        found[unit] = [distance - noise for distance in distances]
    return found
