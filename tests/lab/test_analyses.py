"""Events through sepctl: multiplexing, hybrid processors, and the presets' diagnoses."""
import json
import re

import pytest
from pytest import approx

from driver_lab import WATCHDOG, notes, record, report, samples
from seplab import CHECKOUT
from seplab.build import gcc
from seplab.cache import cached, digest, tool

SOURCE = CHECKOUT / "tests/programs/ailments.c"
SOURCES = ("driver", "perf")
STEADY_INSTRUCTIONS = 5  # in a round of steady()


def with_ailments(guest):
    if not getattr(guest, "has_ailments", False):
        built = cached("ailments-" + digest(SOURCE), lambda directory: gcc(
            "-O1", "-g", "-pthread", SOURCE, "-o", directory / "ailments"))
        tool("cp", built / "ailments", guest.cwd)
        guest.run("cp ailments /usr/local/bin/")
        guest.has_ailments = True
    return guest


def line_of(comment):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
                if f"/* {comment} */" in text)


def stat(guest, options, command):
    return json.loads(guest.run(f"sepctl stat --format json {options} -- {command}").stdout)


def stat_and_truth(guest, options, scene, rounds, codes, runs=1):
    """The model's totals take in sepctl's own work too, so those of an empty run are taken off.
    Whatever else the guest does only adds to them, so the least of several runs counts."""
    totals = {0: [], rounds: []}
    guest.pmu.configure(tally=True)
    for each in [0] + [0, rounds] * runs:
        guest.pmu.clear()
        result = stat(guest, options, f"ailments {scene} {each}")
        totals[each].append([guest.pmu.true_count(code) for code in codes])
    return result, [full - empty for empty, full in zip(min(totals[0]), min(totals[rounds]))]


def only(rows, **wanted):
    (row,) = [row for row in rows if all(row[key] == value for key, value in wanted.items())]
    return row


# One has a fixed counter, and twenty fit only the low four. So every group has as many counters
# running, which matters here alone: each one slows the emulator.
MANY = {"instructions": 0xc0, "l2_rqsts.all_rfo": 0xe224, "idq.dsb_uops": 0x0879,
        "idq.mite_uops": 0x0479, "lsd.uops": 0x01a8, "baclears.any": 0x01e6,
        "ld_blocks.no_sr": 0x0803, "cpu/event=0x60,umask=2/": 0x0260,
        **{f"r{code:x}": code for code in range(0x0161, 0x016e)}}


@pytest.mark.parametrize("source, lengths", [
    ("driver", [100_000_000]),
    # perf scales by the clock, which runs on while the host keeps the guest waiting.
    pytest.param("perf", [600_000_000, 2_400_000_000, 6_000_000_000], marks=pytest.mark.slow)])
@pytest.mark.statistical
def test_21_multiplexed_counts_come_within_3_percent(boot, source, lengths):
    guest = with_ailments(boot())
    options = f"--source {source} -e " + ",".join(name + ":u" for name in MANY)
    for rounds in lengths:
        result, truth = stat_and_truth(guest, options, "steady", rounds, MANY.values())
        errors = [row["count"] / true - 1 for row, true in zip(result["rows"], truth, strict=True)]
        print(f"{source}, {rounds} rounds: errors from {min(errors):.2%} to {max(errors):.2%}")
        if max(map(abs, errors)) < 0.03:
            break
    assert result["source"] == source and errors == approx([0] * 21, abs=0.03)
    assert sum(row["status"] == "scaled" for row in result["rows"]) >= 20


@pytest.mark.parametrize("cpu", ["intel-v5", "amd-v2"])
@pytest.mark.statistical
def test_idle_time_does_not_spoil_multiplexed_counts(boot, cpu):
    """Each of these events happens at a steady rate, but the CPUs mostly sleep."""
    guest = with_ailments(boot(cpu))
    codes = range(0x0161, 0x016e)
    guest.pmu.configure(tally=True)
    counts = [row["count"] for row in stat(
        guest, "--source driver -e instructions:u," + ",".join(f"r{code:x}:u" for code in codes),
        "sh -c 'sleep 0.3; taskset -c 0 ailments steady 40000000; sleep 0.3'")["rows"]]
    rates = [guest.pmu.true_count(code) / guest.pmu.true_count(0xc0) for code in codes]
    assert counts == approx([4e7 * STEADY_INSTRUCTIONS * rate for rate in (1, *rates)], rel=0.03)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.statistical
def test_multiplexed_samples_are_scaled_and_marked(boot, source):
    guest = with_ailments(boot())
    names = ",".join(["r81d0:u:sa=100003"] * 9)
    result = record(guest, f"--source {source} -e {names}", "ailments steady 60000000")
    assert result["source"] == source and "scaled estimates" in notes(result)
    assert [event["weight"] for event in result["events"]] == approx([6e7] * 9, rel=0.25)


def test_precise_events_are_not_multiplexed_on_one_counter(boot):
    guest = with_ailments(boot("intel-spr"))
    result = record(guest, "--source perf -e branches:up:sa=100003,r81d0:up:sa=100003",
                    "ailments steady 20000000")
    assert result["attribution"] == "exact" and "scaled estimates" not in notes(result)


def test_beside_perf_counts_are_right_or_refused(boot):
    guest = with_ailments(boot())
    beside = "perf stat -a -e r00c4,r00c4 -o /dev/null sepctl stat --format json -e instructions:u"
    refused = guest.run(f"{beside} --source driver ailments steady 1", check=False)
    assert "the driver cannot be used" in refused.stderr and "perf" in refused.stderr
    result = json.loads(guest.run(f"{beside} -a ailments steady 10000000").stdout)
    assert result["source"] == "perf"
    assert result["rows"][0]["count"] == approx(1e7 * STEADY_INSTRUCTIONS, rel=0.02)
    assert guest.run(["cat", WATCHDOG]).stdout == "1\n"


@pytest.mark.statistical
def test_a_column_wise_walk_is_diagnosed_and_a_row_wise_one_is_not(boot):
    guest = with_ailments(boot())
    rows = record(guest, "--preset cache:u:sa=5003", "ailments walks 1", by="function,line")["rows"]
    bad = only(rows, function="by_columns", line=line_of("column-wise"))
    good = only(rows, function="by_rows", line=line_of("row-wise"))
    assert bad["metrics"]["L1-MPKI"] > max(100, 10 * (good["metrics"]["L1-MPKI"] or 0))
    assert [row for row in rows if "L1-MPKI" in row["bad"]] == [bad]
    assert good["metrics"]["CPI"] == approx(1, abs=0.2) and not good["bad"]
    assert all(set(row["metrics"].values()) == {None} for row in rows if row["samples"] < 20)
    text = guest.run("sepctl report /var/tmp/r.sep --by line").stdout
    assert re.search(rf"L1-MPKI is \S+ in \S*ailments.c:{bad['line']}\. Loads keep missing", text)


@pytest.mark.statistical
def test_an_unpredictable_branch_is_diagnosed(boot):
    guest = with_ailments(boot())
    rows = record(guest, "--preset branches:u:sa=2003", "ailments pipeline 600000")["rows"]
    assert [row["function"] for row in rows if "mispredicted" in row["bad"]] == ["guesses"]
    assert only(rows, function="guesses")["metrics"]["mispredicted"] == approx(25, abs=6)
    assert "CPI" in only(rows, function="divides")["bad"]


@pytest.mark.parametrize("cpu, source, scene, variable", [
    ("intel-spr", "driver", "false", "tallies"), ("intel-spr", "perf", "true", "[heap]"),
    ("amd-v2", "driver", "false", "tallies")])
@pytest.mark.statistical
def test_sharing_is_diagnosed_on_its_line(boot, cpu, source, scene, variable):
    guest = with_ailments(boot(cpu))
    guest.pmu.configure(detail=True)
    result = record(guest, f"--source {source} --preset memory:u:sa=2003",
                    f"ailments {scene}-sharing 20000", by="variable")
    (line,) = result["contended"]
    assert line["sharing"] == scene and len({use["tid"] for use in line["uses"]}) == 2
    assert {(use["variable"], use["line"]) for use in line["uses"]} == {
        (variable, line_of("shared line"))}
    assert {use["offset"] for use in line["uses"]} == ({0, 8} if scene == "false" else {0})
    assert all(use["contended"] <= use["loads"] for use in line["uses"])
    assert [row["variable"] for row in result["rows"] if "contended" in row["bad"]] == [variable]
    assert f"{scene.title()} sharing" in guest.run("sepctl report /var/tmp/r.sep").stdout


@pytest.mark.statistical
def test_topdown_by_function(boot):
    """A round of divides() has a handful of instructions and 40 cycles; see pmu/topdown.c."""
    guest = with_ailments(boot())
    rows = record(guest, "--preset topdown:u:sa=20011", "ailments pipeline 1000000")["rows"]
    assert list(only(rows, function="divides")["bad"]) == ["backend-bound"]
    assert list(only(rows, function="guesses")["bad"]) == ["bad-speculation"]
    assert only(rows, function="steady")["metrics"]["retiring"] == approx(75, abs=3)


def sample_pipeline(guest, source="driver"):
    """The metrics of steady(), divides() and guesses()."""
    rows = record(guest, f"--source {source} --preset topdown:u:sa=20011",
                  "taskset -c 0 ailments pipeline 2000000")["rows"]
    return [only(rows, function=name)["metrics"] for name in ("steady", "divides", "guesses")]


@pytest.mark.parametrize("cpu, kernel", [
    ("intel-spr", "6.1"), ("amd-v2", "6.1"),
    pytest.param("intel-hybrid", "6.12", marks=pytest.mark.slow)])
@pytest.mark.statistical
def test_topdown_is_sampled_to_level_2(boot, cpu, kernel):
    """A busy host can keep one group counting through much of a function, so figures that depend on
    events from different groups are checked only loosely."""
    guest = with_ailments(boot(cpu, kernel))
    steady, divides, guesses = sample_pipeline(guest)
    assert sum(value is not None for value in divides.values()) == 12 + (cpu == "amd-v2")
    assert divides["heavy-operations"] == approx(1.6, abs=0.8)
    assert (divides["memory-bound"], divides["core-bound"]) == approx((0, 85), abs=4)
    assert (steady["heavy-operations"], steady["light-operations"]) == approx((0, 75), abs=3)
    assert guesses["mispredicts"] > 10
    # A round of steady() has 20 slots, and one taken branch.
    assert steady["fetch-latency"] + steady["fetch-bandwidth"] == approx(25, abs=2)
    assert cpu == "amd-v2" or steady["fetch-latency"] == approx(5, abs=1)
    lines = [row for row in report(guest, "function,line")["rows"] if row["function"] == "divides"]
    assert [row["line"] for row in lines if "core-bound" in row["bad"]] == [line_of("divide")]


@pytest.mark.slow
@pytest.mark.statistical
def test_perf_event_samples_level_2_too(boot):
    """The kernel multiplexes all the events, by the clock."""
    steady, divides, _ = sample_pipeline(with_ailments(boot("intel-spr")), "perf")
    assert sum(value is not None for value in divides.values()) == 12
    assert 2 < steady["fetch-latency"] < 12 and divides["core-bound"] > 70


@pytest.mark.slow
@pytest.mark.statistical
def test_small_cores_have_their_own_level_2_and_data_sources(boot):
    guest = with_ailments(boot("intel-atom"))
    steady, divides, guesses = sample_pipeline(guest)
    assert (steady["fetch-latency"], steady["fetch-bandwidth"]) == approx((5, 20), abs=2.5)
    assert (divides["allocation-bound"], divides["resource-bound"]) == approx((21, 64), abs=15)
    assert guesses["mispredicts"] > 10
    result = record(guest, "--preset memory:u:sa=2003", "ailments false-sharing 20000", by="level")
    assert [line["sharing"] for line in result["contended"]] == ["false"]
    assert samples(result, level="store") > 20


@pytest.mark.parametrize("cpu, source", [("intel-spr", source) for source in SOURCES])
@pytest.mark.statistical
def test_topdown_is_counted_to_level_2(boot, cpu, source):
    guest = with_ailments(boot(cpu))
    guest.pmu.configure(detail=True)
    result, (slots, *truth) = stat_and_truth(guest, f"--source {source} --preset topdown:u",
                                             "pipeline", 3000000, (0x01a4, 0x02c2, 0x08a4, 0x02a4),
                                             runs=3)
    found = {metric["metric"]: metric["value"] for metric in result["metrics"]}
    assert len(found) == 12 and all(row["status"] == "counted" for row in result["rows"])
    assert [found["retiring"], found["mispredicts"], found["backend-bound"]] == approx(
        [100 * part / slots for part in truth], abs=3)


@pytest.mark.slow
@pytest.mark.statistical
def test_alder_lake_counts_topdown_though_it_does_not_say_so(boot):
    rows = stat(with_ailments(boot("intel-adl")), "--source driver --preset topdown:u",
                "taskset -c 0 ailments steady 3000000")["rows"]
    slots, retiring = (only(rows, core="P-core", event=f"{name}:u")["count"]
                       for name in ("slots", "topdown-retiring"))
    assert retiring / slots == approx(0.75, abs=0.1)


@pytest.mark.parametrize("cpu, kernel, source", [
    ("intel-hybrid", "6.12", "driver"), ("intel-hybrid", "6.12", "perf"),
    pytest.param("intel-hybrid", "6.1", "driver", marks=pytest.mark.slow),
    pytest.param("intel-adl", "6.1", "perf", marks=pytest.mark.slow)])
@pytest.mark.statistical
def test_both_core_types_appear_and_what_one_lacks_is_not_zero(boot, cpu, kernel, source):
    guest = with_ailments(boot(cpu, kernel))
    events = "instructions:u:sa=50021,cpu_core/r81d0/u:sa=50021"
    result = record(guest, f"--source {source} -e {events}", "ailments two-cores 3000000",
                    by="core,function")
    big = only(result["rows"], core="P-core", function="spin_a")["events"]
    small = only(result["rows"], core="E-core", function="spin_b")["events"]
    assert small["instructions:u"]["weight"] == approx(big["instructions:u"]["weight"], rel=0.05)
    assert big["cpu_core/r81d0/:u"]["samples"] > 50 and small["cpu_core/r81d0/:u"] is None
    assert "Lacking on E-cores" in notes(report(guest))
    assert re.search(r"lacking +E-core", guest.run("sepctl report /var/tmp/r.sep --by core").stdout)

    rows = stat(guest, f"--source {source} -e {events}", "ailments two-cores 3000000")["rows"]
    for core in ("P-core", "E-core"):
        row = only(rows, core=core, event="instructions:u")
        assert row["status"] == "counted"
        assert row["count"] == approx(big["instructions:u"]["weight"], rel=0.06)
    lacking = only(rows, core="E-core", event="cpu_core/r81d0/:u")
    assert (lacking["status"], lacking["count"]) == ("lacking", None)


def test_without_a_pmu_defaults_work_and_named_events_are_refused(boot):
    guest = boot("none")
    assert "Source: timer" in guest.run("sepctl record --preset hotspots true").stderr
    assert only(stat(guest, "", "true")["rows"], event="cycles")["status"] == "lacking"
    for command in ("record", "stat"):
        refused = guest.run(f"sepctl {command} -e branch-misses true", check=False)
        assert refused.returncode == 1 and "no PMU" in refused.stderr
