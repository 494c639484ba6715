"""Every model, on a kernel that knows it: discovery, the main job and the presets."""
import json
from collections import namedtuple

import pytest
from pytest import approx

from driver_lab import assert_accounted, bare_module, notes, prepare, probe, record
from seplab import MODELS

# Each type of core has general counters, fixed ones and topdown metrics, as bitmaps.
# `topdown` is how many levels the preset has, and `memory` whether loads tell where they hit.
Part = namedtuple("Part", "cores pebs_format branch_depth topdown memory", defaults=[True])
OLD, ICE, GOLDEN, LION = (0xf, 7, 0), (0xff, 0xf, 0xf), (0xff, 0xf, 0xff), (0x3ff, 0xf, 0xff)
GRACE, CREST, SKY, ZEN = (0x3f, 7, 0), (0xff, 7, 0), (0xff, 0x77, 0), (0x3f, 0, 0)
ARCHITECTURAL, IBS = 15, 0
PARTS = {name: part for names, part in {
    "intel-hsw intel-v3 intel-bdw-client intel-bdw": Part([OLD], 2, 16, 1),
    "intel-skl intel-skx intel-kbl intel-cfl intel-cml intel-v4": Part([OLD], 3, 32, 1),
    "intel-icl intel-v5 intel-tgl intel-rkl": Part([ICE], 4, 32, 1),
    "intel-spr intel-emr intel-rpl-big": Part([GOLDEN], 4, 32, 2),
    "intel-gnr": Part([GOLDEN], 5, 32, 2),
    "intel-adl intel-rpl": Part([GOLDEN, GRACE], 4, 32, 2),
    "intel-mtl": Part([GOLDEN, CREST], 4, 32, 2),
    "intel-hybrid intel-arl": Part([LION, SKY], 6, 32, 2),
    "intel-arl-h": Part([LION, SKY, CREST], 5, 32, 2),
    "intel-ptl": Part([LION, SKY], ARCHITECTURAL, 32, 2),
    "intel-glm": Part([OLD], 3, 0, 0, memory=False),
    "intel-atom": Part([GRACE], 4, 32, 2),
    "intel-srf": Part([CREST], 5, 32, 2),
    "intel-v2": Part([OLD], None, 0, 1, memory=False),
    "intel-unknown": Part([OLD], None, 0, 0, memory=False),
    "amd-4": Part([(0xf, 0, 0)], None, 0, 0, memory=False),
    "amd-6 amd-zen3": Part([ZEN], IBS, 0, 0),
    "amd-v2 amd-zen4c amd-zen5": Part([ZEN], IBS, 16, 2),
}.items() for name in names.split()}

# The driver has no PEBS under page-table isolation, which Linux turns on for these.
ISOLATED = ("intel-hsw", "intel-v3", "intel-bdw-client", "intel-bdw", "intel-skl", "intel-skx",
            "intel-kbl")
REFEREED = ("intel-v3", "intel-adl", "intel-arl-h", "intel-ptl", "amd-zen5")
EVERY_RUN = ("intel-hybrid",)
LEVELS = {"from_l1": "L1", "from_l2": "L2", "from_l3": "L3", "from_ram": "RAM",
          "from_other_core": "other-core"}
LOADS = 1 << 16  # in each of those
SPIN_INSTRUCTIONS = 6  # in a round of stacks.c's loop

pytestmark = pytest.mark.parametrize("cpu", [
    pytest.param(cpu, marks=[pytest.mark.slow] * (cpu not in EVERY_RUN))
    for cpu in MODELS if cpu != "none"])


@pytest.fixture
def guest(boot, cpu):
    return prepare(boot(cpu, MODELS[cpu].kernel, max(2, len(PARTS[cpu].cores)),
                        "pti=off" * (cpu in ISOLATED)))


def on_each_cpu(guest, command):
    return f"sh -c 'for n in $(seq 0 {guest.cpus - 1}); do taskset -c $n {command}; done'"


def stat(guest, options, command, launcher=""):
    return json.loads(guest.run(
        f"{launcher} sepctl stat --source driver --format json {options} -- {command}").stdout)


@pytest.mark.statistical
def test_discovery_and_the_main_job(guest, cpu):
    part = PARTS[cpu]
    events = ["cycles:u:sa=30000", *["cycles:up:sa=30000"] * (part.pebs_format is not None)]
    with bare_module(guest):
        types = probe(guest).types
        guest.pmu.configure(skid=5)
        result = record(guest, "-g -e " + ",".join(events),
                        on_each_cpu(guest, "stacks chain 600000"), by="cpu,event,function")
        precise = {setting.cpu for setting in guest.pmu.programmed() if setting.precise}
    assert [(kind.counters & 0xffffffff, kind.counters >> 32 & 0xffff, kind.counters >> 48 & 0xff)
            for kind in types] == part.cores
    assert {(kind.pebs_format if kind.precise_counters else None, kind.branch_depth)
            for kind in types} == {(part.pebs_format, part.branch_depth)}
    assert result["source"] == "driver" and not result["lost"]
    assert result["rows"][0]["function"] == "spin"
    assert_accounted(result)
    assert len(precise) == (guest.cpus if part.pebs_format else 0)
    assert [row["samples"] for row in result["rows"] if row["function"] == "spin"] == approx(
        [600_000 * SPIN_INSTRUCTIONS / 30_000] * guest.cpus * len(events), rel=0.1), notes(result)


@pytest.mark.statistical
def test_presets(guest, cpu):
    """In the model, a loop without stalls retires in three slots of four; see pmu/topdown.c."""
    part = PARTS[cpu]
    rows = stat(guest, "--preset cache:u", "levels")["rows"]
    misses = [row["count"] for row in rows if row["event"] == "l2-misses:u"]
    # Those of from_l3() and from_ram(), and of passing lines from core to core.
    assert 2 * LOADS < sum(misses[-len(part.cores):]) / guest.cpus < 5 * LOADS
    if not part.topdown:
        said = guest.run("sepctl stat --source driver --preset topdown true", check=False)
        assert "no events for --preset topdown" in said.stderr
        return
    # No shell: a program's start stalls, and would take several points from the loop.
    for number in range(guest.cpus):
        found = stat(guest, "--preset topdown:u", "stacks chain 3000000", f"taskset -c {number}")
        shares = {metric["metric"]: metric["value"] for metric in found["metrics"]
                  if metric["value"] is not None}
        assert (shares["retiring"], shares["frontend-bound"]) == approx((75, 25), abs=2)
        assert ("fetch-latency" in shares) == (part.topdown == 2)


@pytest.mark.statistical
def test_memory_levels(guest, cpu):
    """Through perf_event it is Linux that decodes the model's records, and so referees them."""
    options = "--preset memory:u:sa=2003"
    if not PARTS[cpu].memory:
        said = guest.run(f"sepctl record --source driver {options} true", check=False)
        assert said.returncode == 1 and len(said.stderr.splitlines()) == 1
        return
    guest.pmu.configure(detail=True)
    # Zen 3 does not say whether a line had been written.
    expected = LEVELS | ({"from_other_core": "L3"} if cpu == "amd-zen3" else {})
    for source in ["driver", *["perf"] * (cpu in REFEREED)]:
        rows = record(guest, f"--source {source} {options}", "levels", "cpu,function,level")["rows"]
        for number in range(guest.cpus):
            usual = {name: max((row for row in rows if row["level"]
                                and (row["cpu"], row["function"]) == (number, name)),
                               key=lambda row: row["samples"], default={}).get("level")
                     for name in LEVELS}
            assert usual == expected, (source, number, rows)
