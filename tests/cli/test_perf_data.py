"""perf.data as input, against perf's own report."""
import os
import random
import re
import shutil
import struct
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import perf_file as made
from sep import PROGRAMS, SEPCTL, build, report, run, samples, sepctl, wait_until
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
@pytest.mark.statistical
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


@pytest.mark.statistical
def test_a_pipe_is_read_from_standard_input(phases):
    script = f"{' '.join(RECORD)} -e cpu-clock -o - {phases} 0.02 | '{SEPCTL}' report -"
    assert re.search(r"7\d\.\d%.* second", run("sh", "-c", script).stdout)


@pytest.mark.parametrize("identity", ["sha1", "none"])
@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.statistical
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
@pytest.mark.statistical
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


def address_of(function, program):
    return int(re.search(rf"(\w+) . {function}$", run("nm", program).stdout, re.M)[1], 16)


def events_of(result):
    return {event["name"]: event["weight"] for event in result["events"]}


def perfs_totals():
    totals = Counter()
    for line in run("perf", "script", "-i", "perf.data", "-F", "period,event").stdout.splitlines():
        period, name = line.split()
        totals[name.rstrip(":").removesuffix(":u")] += int(period)
    return totals


@pytest.mark.parametrize("events", [
    "{cpu-clock,page-faults,task-clock}:S", "cpu-clock,task-clock", "page-faults,cpu-clock",
    "cpu-clock,page-faults"])
def test_each_event_has_perfs_total_in_the_order_given(phases, events):
    ours = events_of(report(perf_record(phases, 0.01, options=["-e", events])))
    ours = {name.removesuffix(":u"): weight for name, weight in ours.items()}
    assert list(ours) == re.findall(r"[a-z-]+", events) and ours == perfs_totals()


def test_an_event_given_twice_is_not_added_up(phases):
    ours = events_of(report(perf_record(phases, 0.01, options=["-e", "cpu-clock:u,cpu-clock:u"])))
    assert list(ours) == ["cpu-clock:u", "cpu-clock:u#2"]
    assert sum(ours.values()) == perfs_totals()["cpu-clock"]


@pytest.mark.parametrize("lacking, having, asked", [
    ([], "--sample-cpu", ["--by", "cpu"]), ([], "--sample-cpu", ["--cpu", "0"]),
    (["--no-timestamp"], "-T", ["--time", "0.001-1"])])
def test_what_needs_a_missing_field_is_refused(phases, lacking, having, asked):
    perf_record(phases, 0.002, options=["-e", "cpu-clock", *lacking])
    refused = sepctl("report", "perf.data", *asked, status=None)
    assert refused.returncode in (1, 2) and having in refused.stderr
    sepctl("report", perf_record(phases, 0.002, options=["-e", "cpu-clock", having]), *asked)


def test_samples_without_a_process_are_not_the_idle_tasks():
    path = made.write(made.event(made.IP), made.record(9, struct.pack("<Q", 0x1000), made.USER))
    assert "do not say which process" in sepctl("report", path).stdout
    assert sepctl("report", path, "--by", "process", status=None).returncode in (1, 2)


def test_samples_without_periods(phases):
    result = report(perf_record(phases, 0.005, options=["-e", "cpu-clock", "--no-period"]))
    assert list(events_of(result).values()) == [result["samples"] * 200_000]
    path = made.write(made.event(made.IP | made.TID | made.TIME, frequency=100), made.sample(1))
    assert "count samples, not events" in " ".join(sepctl("report", path).stdout.split())


def test_without_times_a_file_with_no_build_id_is_still_known():
    app = build("app", "-Wl,--build-id=none", PROGRAMS / "phases.c").resolve()
    wait_until(lambda: time.time() > app.stat().st_ctime + 0.05)
    perf_record(app, 0.01, options=["-e", "cpu-clock", "--no-timestamp", "--per-thread"])
    assert samples(report("perf.data"), function="second")


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_directory_is_read_whole(phases, options):
    cpus = sorted(os.sched_getaffinity(0))
    script = f"taskset -c {cpus[0]} {phases} 0.01 & taskset -c {cpus[-1]} {phases} 0.01; wait"
    perf_record("sh", "-c", script, options=["-e", "cpu-clock", "--threads", *options])
    for path in ("perf.data", "perf.data/data"):
        result = report(path, "--raw")
        assert result["complete"] and sum(events_of(result).values()) == perfs_totals().total()
        assert samples(result, function="second") == perfs_counts()["phases", "second"] > 0
    last = Path(f"perf.data/data.{cpus[-1]}")
    last.write_bytes(last.read_bytes()[:-4])
    assert not report("perf.data")["complete"]
    shutil.copy("perf.data/data", "alone.data")
    assert "data.0 is missing" in sepctl("report", "alone.data", status=1).stderr


def test_a_hardware_trace_is_not_passed_over():
    trace = made.record(70, bytes(8)) + made.record(71, struct.pack("<Q32x", 64)) + bytes(64)
    assert "perf inject" in sepctl("report", made.write(made.event(), trace), status=1).stderr
    result = report(made.write(made.event(), trace, made.sample(1)))
    assert result["samples"] == 1 and not result["complete"]


def test_a_compressed_stream_that_stops_short_is_not_complete():
    def block(content, size=None):
        return made.record(81, ((size or len(content)) << 3).to_bytes(3, "little") + content)

    one = made.sample(1)
    start = made.event() + made.record(81, bytes.fromhex("28b52ffd0050")) + block(one)
    assert report(made.write(start, block(one[:9]), block(one[9:])))["complete"]
    for rest in (block(one[:9]), block(one, size=5000), block(bytes(64))):
        assert not report(made.write(start, rest))["complete"]


@pytest.mark.parametrize("name", [b"\xff\xff\xff\xff86", b"x\xf086", b"\xfd"])
def test_a_damaged_architecture_is_passed_over(name):
    path = made.write(made.event(), made.architecture(os.fsdecode(name)), made.sample(1))
    sepctl("report", path)


def test_another_architecture_is_refused():
    path = made.write(made.event(), made.architecture("aarch64"), made.sample(1))
    assert "recorded on aarch64" in sepctl("report", path, status=1).stderr
    assert "big-endian" in sepctl("report", made.write(b"2ELIFREP", bytes(96)), status=1).stderr


def test_a_32_bit_kernel_is_named():
    Path("kernel.s").write_text(".globl _stext\n_stext:\n" + "".join(
        f".type {name}, @function\n{name}: .skip 64\n.size {name}, 64\n"
        for name in ("outer", "inner")))
    run("as", "--32", "-o", "kernel.o", "kernel.s")
    run("ld", "-m", "elf_i386", "-e", "_stext", "-Ttext=0xc1000000", "--build-id=0x" + "ab" * 20,
        "-o", "vmlinux", "kernel.o")
    text = 0xc5000000
    path = made.write(
        made.event(made.IP | made.TID | made.TIME | made.PERIOD | made.CALLCHAIN),
        made.architecture("i686"), made.build_id("[kernel.kallsyms]", "ab" * 20, made.KERNEL),
        made.mapping("[kernel.kallsyms]_text", text, 128, text, -1, made.KERNEL),
        made.sample(text + 70, 3, made.CONTEXT_KERNEL, text + 70, text + 9, mode=made.KERNEL))
    (row,) = report(path, "--search-binaries", "vmlinux", by="module,stack")["rows"]
    assert (row["module"], row["stack"]) == ("[kernel]", ["outer", "inner"])


@pytest.mark.parametrize("mode", [made.GUEST_USER, made.GUEST_KERNEL, made.HYPERVISOR])
def test_a_guests_samples_are_not_named_from_the_host(mode):
    app = build("app", "-no-pie", "-Wl,--build-id=0x" + "cd" * 20, PROGRAMS / "phases.c").resolve()
    ip = address_of("second", app)
    path = made.write(
        made.event(made.IP | made.TID | made.TIME | made.PERIOD | made.CALLCHAIN),
        made.build_id(str(app), "cd" * 20, made.USER), made.mapping(str(app), 0x400000, 0x9000),
        made.mapping("/guests/own", 0x400000, 0x9000, mode=mode),
        made.sample(ip, 2, made.CONTEXT_USER, ip),
        made.sample(ip, 5, made.CONTEXT_GUEST_USER, ip, made.CONTEXT_USER, ip, ip + 1, mode=mode))
    result = report(path, by="module,function,stack")
    assert samples(result, function="second") == 1
    (guest,) = [row for row in result["rows"] if row["module"] == "[guest]"]
    assert guest["function"] is None and "second" not in guest["stack"]
    assert "inside a virtual machine" in str(result["notes"])


@pytest.mark.parametrize("bits, number, level", [
    (0x40 | 0x400, 0, "L3"), (0x40 | 0x400, 0xb, "L3"),  # Zen 1 to 3
    (0, 5, "L3"), (0, 6, "RAM"),  # Lion Cove: L2's miss buffer, and the memory-side cache
    (0x10, 0xc, "L2"), (0x400, 0xb, "remote"), (0x8, 1, "L1"), (0x80, 0xd, "RAM")])
def test_memory_levels(bits, number, level):
    load, hit = 2, 2
    path = made.write(made.event(made.IP | made.TID | made.TIME | made.PERIOD | made.DATA_SOURCE),
                      made.sample(1, load | (hit | bits) << 5 | number << 33))
    assert [row["level"] for row in report(path, by="level")["rows"]] == [level]


def record_and_move(*options):
    """A program without frame pointers, whose lines are in a file beside it, leaves its place."""
    Path("built").mkdir()
    app = build("built/app", PROGRAMS / "phases.c").resolve()
    run("objcopy", "--only-keep-debug", app, "built/app.debug")
    run("objcopy", "-g", "--add-gnu-debuglink=built/app.debug", app)
    perf_record(app, 0.01, options=["-e", "cpu-clock", "--call-graph", "dwarf", *options])
    shutil.copytree("built", "copy", copy_function=shutil.copy)
    shutil.rmtree("built")


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_copy_serves_every_step(options):
    record_and_move(*options)
    note = str(report("perf.data")["notes"])
    assert "--search-binaries" in note and "sepctl resolve" not in note
    for search in (["--search-binaries", "copy"], ["--map-path", f"{Path.cwd()}/built=copy"]):
        result = report("perf.data", *search, by="function,line,stack")
        assert samples(result, function="second", line=bool, stack=lambda stack: (
            stack[0] == "_start" and "main" in stack)) == samples(result, function="second") > 0
        assert ("checked only by" in str(result["notes"])) == bool(options)
        assert "%" in sepctl("annotate", "perf.data", "--function", "second", *search).stdout


@pytest.mark.parametrize("major", [0, 8, 254])
def test_an_inode_that_the_kernel_flags_as_a_build_id(major):
    """It does while any other profiler asks for build ids."""
    app = build("app", "-no-pie", PROGRAMS / "phases.c").resolve()
    wait_until(lambda: time.time() > app.stat().st_ctime + 0.05)
    fields = struct.pack("<IIQQQIIQQII", made.PID, made.PID, 0x400000, 0x9000, 0, major, 1,
                         app.stat().st_ino, 12345, 5, 2)
    path = made.write(made.event(), made.record(10, fields + made.padded(str(app)), 1 << 14),
                      made.sample(address_of("second", app)))
    assert samples(report(path), function="second") == 1


def test_a_build_id_that_perf_cuts_short_does_not_cut_stacks():
    app = build("app", "-Wl,--build-id=0x" + "ef" * 32, PROGRAMS / "phases.c").resolve()
    perf_record(app, 0.01, options=["-e", "cpu-clock", "--call-graph", "dwarf"])
    assert samples(report("perf.data", by="stack"), stack=lambda s: s[-2:] == ["main", "second"])


def test_without_build_ids_another_program_is_not_taken_for_a_copy():
    record_and_move("-z")
    Path("built").mkdir()
    build("built/app", "-Dsecond=never", PROGRAMS / "phases.c")
    shutil.copy("built/app", "other")
    build("copy/app", "-Dsecond=never", "-static", PROGRAMS / "phases.c")
    for place in ("built", "other", "copy"):
        assert not samples(report("perf.data", "--search-binaries", place), function="never")


def test_a_copy_of_a_perf_map_names_jit_code():
    Path(f"perf-{made.PID}.map").write_text("7000 100 compiled\n")
    path = made.write(made.event(), made.mapping("//anon", 0x7000, 0x1000), made.sample(0x7010))
    assert samples(report(path, "--search-binaries", "."), function="compiled") == 1


def test_a_flat_report_is_the_same_without_unwinding():
    perf_record(*PYTHON, options=["--call-graph", "dwarf"])
    flat, stacked = Counter(), Counter()
    for by, counts in ("address", flat), ("address,stack", stacked):
        for row in report("perf.data", "--flat", by=by)["rows"]:
            counts[row["module"], row["address"]] += row["samples"]
    assert flat == stacked and flat.total() > 20
