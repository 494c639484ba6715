"""
Skid correction on a real Skylake, against the split of cycles that its timed branch records give.

The recording is testdata/propeller_sample_1.perfdata1 in Google's autofdo (commit 0cf8bb1,
Apache-2.0). Put it in the cache as skid-silicon/perf.data, with propeller_sample_1.bin beside it.
"""
import re
import shutil
import sys
from bisect import bisect_left, bisect_right
from collections import Counter

import measure
import sep

WORK = measure.WORK / "skid-silicon"
RECORDING, PROGRAM = WORK / "perf.data", WORK / "propeller_sample_1.bin"
RAN_AS = "propeller_sample_1.bin.gen"


def samples(*options: str) -> Counter[int]:
    rows = sep.report(RECORDING, "--flat", "--search-binaries", WORK, *options,
                      by="module,address")["rows"]
    return Counter({int(row["address"], 16): row["samples"] for row in rows
                    if row["module"].endswith(RAN_AS) and row["address"]})


def timed_ranges() -> Counter[tuple[int, int]]:
    """As perf reads them. The two newest records are left out: the freeze disturbs them."""
    listed = sep.run("perf", "script", "-i", RECORDING, "-F", "brstack",
                     "--show-mmap-events").stdout
    start, offset = re.search(rf"\[(\w+)\(\w+\) @ (\w+) .* r-xp .*{RAN_AS}", listed).groups()
    file_offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E",
                                     sep.run("readelf", "-lW", PROGRAM).stdout).groups()
    shift = int(start, 16) - int(offset, 16) + int(file_offset, 16) - int(address, 16)
    cycles: Counter[tuple[int, int]] = Counter()
    for line in listed.splitlines():
        records = [(int(source, 16) - shift, int(target, 16) - shift, int(count))
                   for source, target, count
                   in re.findall(r"(0x\w+)/(0x\w+)/./././(\d+)", line)][2:]
        for (last, _, count), (_, first, _) in zip(records, records[1:]):
            if 0 <= first <= last < PROGRAM.stat().st_size:
                cycles[first, last] += count
    return cycles


def block_starts(ranges: Counter[tuple[int, int]]) -> list[int]:
    """A record does not time the parts of its range, so ranges that overlap make one block."""
    starts, end = [], -1
    for first, last in sorted(span for span in ranges if ranges[span] > ranges.total() / 10000):
        starts += [first] * (first > end)
        end = max(end, last)
    return starts


def main() -> None:
    shutil.copy(PROGRAM, WORK / RAN_AS)
    ranges, raw = timed_ranges(), samples("--raw")
    starts = block_starts(ranges)
    code = sorted(int(address, 16) for address in re.findall(
        r"^ +(\w+):", sep.run("objdump", "-d", "--no-show-raw-insn", PROGRAM).stdout, re.M))

    def shares(counts: list[tuple[int, int]]) -> Counter[int]:
        found: Counter[int] = Counter()
        for address, count in counts:
            found[bisect_right(starts, address)] += 100 * count / sum(own for _, own in counts)
        return found

    timed = shares([(first, count) for (first, _), count in ranges.items()])
    found = [shares(list(raw.items())),
             shares([(code[bisect_left(code, at) - 1], count) for at, count in raw.items()]),
             shares(list(samples().items()))]
    if "-v" in sys.argv:
        for block, start in enumerate(starts, 1):
            print(f"  {start:x}", *(f"{one[block]:5.1f}" for one in (timed, *found)))
    errors = [(one - timed).total() for one in found]
    measure.result(f"Skylake, {raw.total()} samples, in the wrong one of {len(starts)} blocks",
                   "raw {:.1f}%, previous {:.1f}%, ours {:.1f}%".format(*errors),
                   "at most a point over raw", errors[2] <= errors[0] + 1)


if RECORDING.exists():
    main()
else:
    print(__doc__)
