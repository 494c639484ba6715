"""A note's rank follows from its words, so the words are taken from the code that writes them."""
import collections
import ctypes
import json
import re
import struct
import subprocess
from pathlib import Path

import pytest

from sep import ROOT, build, chunks, record, report

KEPT = ROOT / "tests/recordings"
FACTS = 1
STRING = r'"(?:[^"\\]|\\.)*"'

# How many of the notes that each file writes must stand above the table.
WARNINGS = {
    "collect/calls/counter.c": 1, "collect/driver/account.c": 3, "collect/driver/sampler.c": 1,
    "collect/heap/heap.c": 5, "collect/perf/sampler.c": 2, "collect/perf/side_band.c": 1,
    "collect/totals/totals.c": 3, "collect/waits/off_cpu.c": 1, "collector/collector.c": 1,
    "import/perf_data.c": 1, "import/records.c": 2, "store/reader.c": 2, "store/roll.c": 1,
    "collect/scope.c": 1,
}


def with_notes(notes, name="noted.sep", original=KEPT / "stacks.sep"):
    """A copy of a recording, with these pairs of topic and text for its notes."""
    def zstd(option, data):
        return subprocess.run(["zstd", option], input=data, capture_output=True, check=True).stdout

    def check(data):
        return struct.pack("<I", ctypes.CDLL("libxxhash.so.0").XXH3_64bits(
            data, ctypes.c_size_t(len(data))) & 0xffffffff)

    stored = original.read_bytes()
    at, _, rows, size = [chunk for chunk in chunks(stored) if chunk[1] == FACTS][-1]
    facts = json.loads(zstd("-d", stored[at + 24:at + 24 + size]))
    plain = json.dumps({**facts, "notes": [{"topic": topic, "text": text}
                                           for topic, text in notes]}).encode()
    payload = zstd(f"--stream-size={len(plain)}", plain)
    header = struct.pack("<4I", FACTS, len(plain) if rows > 1 else rows, len(payload),
                         len(plain)) + check(payload)
    Path(name).write_bytes(stored[:at] + header + check(header) + payload + stored[at + 24 + size:])
    return name


def written_notes():
    """The file, topic and text of every call of note_add, with 50 for each figure or name."""
    for path in sorted((ROOT / "user").rglob("*.c")):
        for topic, strings in re.findall(rf'note_add\([^";]*"(\w+)",((?:[\s\\]*{STRING})+)',
                                         path.read_text()):
            text = "".join(part[1:-1] for part in re.findall(STRING, strings))
            yield (path.relative_to(ROOT / "user").as_posix(), topic,
                   re.sub(r"%[.\d]*z?[a-z]", "50", text).replace("%%", "%"))


def test_notes_that_undermine_the_result_are_warnings():
    written = list(written_notes())
    ranks = {note["text"]: note["rank"]
             for note in report(with_notes(note[1:] for note in written), by="line")["notes"]}
    found = collections.Counter(path for path, _, text in written if ranks.get(text) == "warning")
    assert not collections.Counter(WARNINGS) - found


def test_stacks_that_are_mostly_cut_are_a_warning():
    program = build("app", "-fomit-frame-pointer", source="""\
        int main(void) {
            __asm__ volatile("xor %%ebp, %%ebp; inc %%ebp" ::: "rbp");
            for (volatile int i[1000] = { 0 }; i[0] < 50000000; i[0]++);
        }""")
    path = record("run.sep", program.resolve(), options=["--stacks", "fp"])
    assert ("stacks", "warning") in {(note["topic"], note["rank"])
                                     for note in report(path, by="stack")["notes"]}


def test_a_merged_note_says_whose_figures_it_has():
    def merged(*counts):
        files = [with_notes([("waits", f"{count} waits came fast.")], f"{n}.sep")
                 for n, count in enumerate(counts)]
        return [note["text"] for note in report(*files)["notes"]]
    assert merged(5, 5) == ["5 waits came fast."]
    assert merged(5, 7) == ["5 waits came fast. (These figures are of 0.sep.)"]


@pytest.mark.parametrize("module, plain, charged", [("[kernel]", "warning", "minor"),
                                                    ("libc.so.6", "warning", "minor"),
                                                    ("shop", "warning", "note")])
def test_missing_lines_matter_only_where_time_is_charged(module, plain, charged):
    path = with_notes([("lines", f"No source lines in {module} (60.0% of samples): none. Add.")])
    assert [report(path, *options, by="line")["notes"][0]["rank"]
            for options in ([], ["--charge-to", "own"])] == [plain, charged]
