"""perf.data as input, against perf's own report."""
import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from sep import PROGRAMS, SEPCTL, build, report, run, samples, sepctl
from symbols import inlined

PYTHON = ["/usr/bin/python3", "-c", "import json; [json.loads(json.dumps(list(range(2000))))"
          " for _ in range(700)]"]
RECORD = ["perf", "record", "-q", "-N", "--no-bpf-event", "-F", "5000"]
pytestmark = pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")


def perf_record(*command, options=("-e", "cpu-clock"), piped=False):
    if piped:
        with open("perf.data", "wb") as output:
            subprocess.run([*RECORD, *options, "-o", "-", "--", *command], stdout=output,
                           check=True)
    else:
        run(*RECORD, *options, "-o", "perf.data", "--", *command)
    return Path("perf.data")


def perfs_counts():
    text = run("perf", "report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none",
               "-F", "sample,dso,sym", "-t", "|").stdout
    counts = Counter()
    for count, module, name in re.findall(r"^ *(\d+) *\|(\S+) *\|\[.\] (\S+)", text, re.M):
        counts[module, name] += int(count)
    return counts


@pytest.mark.parametrize("options, piped", [
    (["-e", "cpu-clock"], False),
    (["-e", "cpu-clock", "-z", "-g"], False),
    (["-e", "cpu-clock", "--buildid-mmap", "--sample-cpu"], True),
    (["-e", "cpu-clock,page-faults", "-z"], True),
])
def test_raw_counts_agree_with_perf(options, piped):
    result = report(perf_record(*PYTHON, options=options, piped=piped), "--raw")
    theirs = perfs_counts()
    assert result["complete"] and result["samples"] == sum(theirs.values())
    # perf stretches a symbol over the nameless code after it, and picks among aliases its own way.
    ours = {row["function"]: row["samples"] for row in result["rows"]
            if "python3" in (row["module"] or "") and row["function"] and row["samples"] > 2}
    named = {name: count for (module, name), count in theirs.items() if name in ours}
    assert len(named) >= 5
    assert named == {name: ours[name] for name in named}
    if any(module.startswith("[kernel") and not name.startswith("0x") for module, name in theirs):
        assert samples(result, module="[kernel]", function=lambda name: name is not None)


def test_a_pipe_is_read_from_standard_input(phases):
    script = f"{' '.join(RECORD)} -e cpu-clock -o - {phases} 0.02 | '{SEPCTL}' report -"
    assert re.search(r"7\d\.\d%.* second", run("sh", "-c", script).stdout)


@pytest.mark.parametrize("identity", ["sha1", "none"])
@pytest.mark.parametrize("when", ["during", "after"])
def test_a_replaced_binary_never_gives_its_successors_names(identity, when):
    for name in ("ran", "never"):
        build(name, f"-Wl,--build-id={identity}", f"-Dsecond={name}", PROGRAMS / "phases.c")
    shutil.copy("ran", "app")
    perf_record("sh", "-c", "./app 0.02" + ("; rm app; cp never app" if when == "during" else ""))
    if when == "after":
        assert samples(report("perf.data"), function="ran") > 200
        shutil.copy("never", "app")
    result = report("perf.data")
    assert samples(result, function="never") == 0
    assert samples(result, module=lambda path: str(path).endswith("/app")) > 300


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-5 -gz -ffunction-sections -Wl,--gc-sections"), ("clang", "-gdwarf-5"),
    ("gcc", "-gdwarf-4"),
])
def test_lines_alone_are_those_of_the_whole_dwarf(compiler, flags):
    perf_record(inlined("app", *flags.split(), compiler=compiler).resolve())

    def lines(by):
        counts = Counter()
        for row in report("perf.data", "--module", "app", by=by)["rows"]:
            counts[row["file"], row["line"]] += row["samples"]
        return counts

    alone = lines("line")
    assert alone == lines("line,inlined")
    assert alone.most_common(1)[0][0] == (str(Path("inlined.h").resolve()), 4)


def test_views_that_skip_work_agree_with_one_that_skips_none():
    perf_record(*PYTHON, options=["-e", "cpu-clock", "-g"])

    def functions(by):
        counts = Counter()
        for row in report("perf.data", by=by)["rows"]:
            counts[row["module"], row["function"]] += row["samples"]
        return counts

    assert functions("function") == functions("function,thread,address,stack")


def test_every_kind_of_loss_is_counted_once(phases):
    whole = perf_record(phases, "0.005", options=["-e", "cpu-clock", "--sample-identifier"],
                        piped=True).read_bytes()
    before = report("perf.data")["lost"]

    def record(kind, *fields, time=0, misc=0):
        body = struct.pack(f"<{len(fields)}QIIQQ", *fields, 1, 1, time, 0)
        return struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def lost(*records):
        Path("more.data").write_bytes(whole + b"".join(records))
        return report("more.data")["lost"] - before

    announced, summed = record(2, 0, 30, time=5), record(13, 50)
    assert lost(announced) == 30 and lost(summed) == lost(announced, summed) == 50
    assert lost(announced, summed, record(13, 7, time=6)) == 57
    assert lost(record(13, 1234, misc=1 << 15)) == 0
    assert "left out 1,234 samples" in sepctl("report", "more.data").stdout


def test_damage_gives_whole_records_or_one_error(phases):
    whole = perf_record(phases, 0.02).read_bytes()
    total = report("perf.data")["samples"]
    Path("cut.data").write_bytes(whole[:-100])
    result = report("cut.data")
    assert result["samples"] == total and not result["complete"]

    chance = random.Random(1)
    for _ in range(25):
        at = chance.randrange(8, chance.choice([400, len(whole)]))
        rest = chance.choice([b"", b"\xff" * 8 + whole[at + 8:]])
        Path("bad.data").write_bytes(whole[:at] + rest)
        outcome = sepctl("report", "bad.data", status=None)
        assert outcome.returncode == 0 or (
            outcome.returncode == 1 and re.search(r"bad\.data.*offset", outcome.stderr))
