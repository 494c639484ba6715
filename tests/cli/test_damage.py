"""Recordings that are cut, damaged or out of room."""
import json
import os
import re
from pathlib import Path

import pytest

from sep import ROOT, SEPCTL, build, chunks, needs_root, record, report, run, samples, sepctl

SAMPLES = 11


def read_damaged(stored):
    """The report, which must be marked incomplete; or None after one error with file and offset."""
    Path("bad.sep").write_bytes(stored)
    outcome = sepctl("report", "bad.sep", "--format", "json", status=None)
    if outcome.returncode:
        assert outcome.returncode == 1 and re.fullmatch(r".*bad\.sep.*offset.*\n", outcome.stderr)
        return None
    result = json.loads(outcome.stdout)
    assert not result["complete"] and "incomplete" in [note["topic"] for note in result["notes"]]
    return result


def test_a_cut_file_gives_its_whole_chunks(phases_recording):
    stored = phases_recording.read_bytes()
    assert read_damaged(b"") is None and read_damaged(stored[:20]) is None
    kept = 0
    for at, kind, rows, size in list(chunks(stored))[1:]:
        assert read_damaged(stored[:at + 24 + size - 1])["samples"] == kept
        kept += rows if kind == SAMPLES else 0
    assert samples(read_damaged(stored[:-1]), function="second") == samples(
        report(phases_recording), function="second")


def test_a_damaged_chunk_of_samples_costs_only_itself(phases_recording):
    stored = bytearray(phases_recording.read_bytes())
    at, _, rows, size = next(chunk for chunk in chunks(stored) if chunk[1] == SAMPLES)
    stored[at + 24 + size // 2] ^= 1
    assert read_damaged(stored)["samples"] == report(phases_recording)["samples"] - rows


def test_other_files_and_later_formats_are_refused(phases, phases_recording):
    assert "neither" in sepctl("report", phases, status=1).stderr
    assert "regular file" in sepctl("report", ".", status=1).stderr
    stored = phases_recording.read_bytes()
    Path("later.sep").write_bytes(stored[:8] + b"\x63" + stored[9:])
    assert "format 99" in sepctl("report", "later.sep", status=1).stderr


@needs_root
def test_a_full_disk_ends_the_recording_and_not_the_workload(phases):
    Path("small").mkdir()
    workload = f"{phases} 0.02; sleep 1; cat /dev/zero >small/fill; {phases} 0.05; sleep 1; >done"
    script = (f"mount -t tmpfs -o size=64k none small; '{SEPCTL}' record -F 20000 -o small/run.sep"
              f" sh -c '{workload}'; echo status $?; cp small/run.sep .")
    outcome = run("unshare", "-m", "sh", "-c", script)
    assert "status 1" in outcome.stdout and "cannot write small/run.sep" in outcome.stderr
    assert Path("done").exists()
    result = report("run.sep")
    assert not result["complete"] and samples(result, function="second") > 500


@pytest.mark.parametrize("rolling", [False, True])
@pytest.mark.statistical
def test_a_bounded_recording_keeps_its_start_or_its_end(rolling):
    program = build("until_full", f"-DROLLING={rolling:d}", source="""
        #include "spin.h"
        #include <sys/stat.h>
        SPINNER(early)
        SPINNER(late)
        int main(void) {
            struct stat first, now;
            early(0.02);
            stat("run.sep", &first);
            do { late(0.01); stat("run.sep", &now); }
            while (now.st_ino == first.st_ino && (ROLLING || now.st_size < 32768));
            late(0.05);
        }""")
    options = ["--max-size", "32k", "-e", "cpu-clock:u", *["--rolling"] * rolling]
    result = report(record("run.sep", program.resolve(), options=options, frequency=30000))
    assert result["complete"] and "size" in [note["topic"] for note in result["notes"]]
    assert samples(result, function="late") > 1000
    assert (samples(result, function="early") == 0) == rolling
    assert not list(Path().glob("run.sep.*"))


@pytest.mark.parametrize("options", [["-g"], ["--off-cpu"]])
@pytest.mark.statistical
@pytest.mark.high_rate
def test_rolling_drops_old_programs_and_keeps_the_rest_right(options):
    """Each program is a new file that is deleted at once, so only a held descriptor names it."""
    build("job", source="""
        #include "spin.h"
        SPINNER(work)
        int main(void) { work(0.01); return 0; }""")
    build("foreman", source="""
        #include "spin.h"
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/stat.h>
        SPINNER(plan)
        int main(void) {
            struct stat seen, now;
            char line[200];
            stat("run.sep", &seen);
            for (int n = 0, rolls = 0, after = 0; rolls < 3 || after++ < 3; n++, seen = now) {
                sprintf(line, "cp job job%d; ./job%d; rm job%d; echo %d >last", n, n, n, n);
                plan(0.005);
                if (system(line) || stat("run.sep", &now))
                    return 1;
                rolls += now.st_ino != seen.st_ino;
            }
        }""")
    record("run.sep", "sh", "-c", f"'{SEPCTL}' mark early; ./foreman; exit", frequency=10000,
           options=["--max-size", "24k", "--rolling", *options])
    result = report("run.sep", by="process,module,function,stack,mark")
    assert result["complete"] and "were dropped" in str(result["notes"])
    work = [row for row in result["rows"] if row["function"] == "work"]
    assert f"job{Path('last').read_text().strip()}" in {row["process"] for row in work}
    for row in work:
        assert row["module"] == str(Path(row["process"]).resolve()) and row["mark"] == "early"
    assert samples(result, function="work", stack=lambda stack: "main" in stack) > 50
    assert samples(result, function="plan", process="foreman", stack=lambda s: "main" in s) > 20
    assert not samples(result, process="job0")
    if "--off-cpu" in options:
        facts = result["recordings"][0]
        waited = report("run.sep", "--event", "blocked", by="thread")["rows"]
        assert max(row["weight"] for row in waited) <= facts["duration"] - facts["rolled_off"]
    processes = sum(rows for _, kind, rows, _ in chunks(Path("run.sep").read_bytes()) if kind == 4)
    assert processes < 2 * len(report("run.sep", by="pid,process")["rows"])


@pytest.mark.statistical
def test_a_kill_during_a_slow_roll_loses_under_a_second(monkeypatch):
    disk = build("slow_disk.so", "-shared", "-fPIC", source="""
        #include <fcntl.h>
        #include <unistd.h>
        int fsync(int fd) { creat("syncing", 0600); return pause(); }""")
    build("killer", source="""
        #include "spin.h"
        #include <signal.h>
        #include <unistd.h>
        SPINNER(before)
        SPINNER(during)
        int main(void) {
            while (access("syncing", F_OK))
                before(0.01);
            during(0.1);
            sleep(1);
            return kill(getppid(), SIGKILL);
        }""")
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    run("env", f"LD_PRELOAD={disk.resolve()}", SEPCTL, "record", "-F", 10000, "--max-size", "24k",
        "--rolling", "-o", "run.sep", "./killer", status=-9)
    result = report("run.sep")
    assert samples(result, function="during") > 800 and "were dropped" not in str(result["notes"])


def test_a_recording_of_format_1_opens_whole():
    """Made by release 0.1.0 from docs/example/primes.c. It must never be made again."""
    path = ROOT / "tests/recordings/format-1.sep"
    expected = json.loads(path.with_suffix(".json").read_text())
    for options in ([], ["--time", "0-100"]):
        result = report(path, *options, by="mark,function,line,stack")
        assert result["complete"] and result["samples"] == sum(row["samples"] for row in expected)
        found = [{key: row[key] for key in expected[0]} for row in result["rows"]]
        assert sorted(map(json.dumps, found)) == sorted(map(json.dumps, expected))
    assert "div" in sepctl("annotate", path, "--function", "is_prime").stdout


def test_short_reads_are_not_damage(phases_recording):
    """9p and FUSE give a large read in parts."""
    library = build("short.so", "-shared", "-fPIC", source="""
        #include <sys/uio.h>
        ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
        {
            return preadv(fd, &(struct iovec){ bytes, size < 64 ? size : 64 }, 1, offset);
        }""").resolve()
    in_parts = {**os.environ, "LD_PRELOAD": str(library),
                "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert (sepctl("report", phases_recording, env=in_parts).stdout
            == sepctl("report", phases_recording).stdout)
