"""PEBS, IBS and branch records, against the model's log of what really happened."""
import errno
from collections import Counter
from statistics import mode

import pytest
from pytest import approx

from driver_lab import (EXACT, FIXED, IBS, IN_KERNEL, INSTRUCTIONS, KERNEL, LOOP_INSTRUCTIONS,
                        MEMORY, PRECISE, PREDICTED, USER, WANT_BRANCHES, WANT_REGISTERS,
                        bare_module, event, in_loop, notes, on_every_type, prepare, probe, record,
                        samples, symbols)
from seplab.cache import tool

# Formats 2, 3, 4 and 5: the code and counter with precise distribution, and whether it batches.
PEBS = {"intel-v3": (0x1c0, 1, False), "intel-v4": (0x1c0, 1, True), "intel-v5": (0, FIXED, True),
        "intel-hybrid": (0, FIXED, True)}


def without_pti(boot, cpu):
    return boot(cpu, append="pti=off") if cpu == "intel-v3" else boot(cpu)


def true_addresses(guest, number):
    return [o.ip for o in guest.pmu.overflows() if o.cpu == number and in_loop(o.ip)]


@pytest.mark.statistical
@pytest.mark.parametrize("cpu", PEBS)
def test_pebs_is_exact_and_batched(boot, cpu):
    code, counter, batches = PEBS[cpu]
    rounds, period = 600_000, 10_000
    with bare_module(without_pti(boot, cpu)) as guest:
        guest.pmu.configure(skid=15, spread=25)
        run = probe(guest, *on_every_type(guest, dict(code=code, counter=counter, period=period,
                                                      flags=USER | PRECISE)), rounds=rounds, cpus=3)
        for number, got in enumerate(run.cpus):
            ours = [s for s in got.samples if in_loop(s.ip)]
            assert [s.ip for s in ours] == true_addresses(guest, number)
            assert {(s.pid, s.flags) for s in ours} == {(run.pid, EXACT)}
            assert sum(s.period for s in ours) == approx(rounds * LOOP_INSTRUCTIONS, rel=0.005)
            times = [run.began, *(s.time for s in got.samples), run.ended]
            assert times == sorted(times) and len(set(times)) > 0.99 * len(times)
            interrupts = guest.pmu.statistics(number).interrupts
            assert interrupts < got.kept / 8 if batches else interrupts >= got.kept - 2


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, branches", [("intel-v4", 0x04c4), ("intel-v5", 0x00c4)])
def test_pebs_runs_beside_other_counters(boot, cpu, branches):
    with bare_module(boot(cpu)) as guest:
        got = probe(guest, event(INSTRUCTIONS, 1, 20_000, flags=USER | PRECISE),
                    event(branches, 2, 7_000, flags=USER | PRECISE),
                    event(INSTRUCTIONS, 3, 30_000), rounds=700_000).cpus[0]
    for number, events in enumerate((9, 3, 9)):
        ours = [s for s in got.samples if s.event == number]
        assert sum(s.period for s in ours) == approx(700_000 * events, rel=0.01)
        assert all(bool(s.flags & EXACT) == (number < 2) for s in ours)
    times = [s.time for s in got.samples]
    assert times == sorted(times)
    labels = symbols()
    assert {s.ip for s in got.samples if s.event == 1 and in_loop(s.ip)} == {
        labels.call, labels.jump, getattr(labels, "return")}


def test_batched_samples_go_to_the_task_that_ran(boot):
    both = "taskset -c 0 sh -c 'stacks chain 3000000 & stacks kernel 200000; wait'"
    result = record(boot(), "-e instructions:u:p:sa=20000", both, by="pid,function")
    assert result["attribution"] == "exact"
    spinners = {row["pid"] for row in result["rows"] if row["function"] == "spin"}
    askers = {row["pid"] for row in result["rows"] if row["function"] == "ask_kernel"}
    assert len(spinners) == len(askers) == 1 and spinners != askers


@pytest.mark.statistical
@pytest.mark.parametrize("cpu", ["amd-6", "amd-v2"])
def test_ibs_is_exact_and_filtered_in_software(boot, cpu):
    with bare_module(boot(cpu)) as guest:
        guest.pmu.configure(skid=15, spread=25, detail=True)
        got = probe(guest, event(1 << 19, IBS, 10_000, flags=USER | PRECISE | MEMORY),
                    rounds=30_000, bursts=20, rest=1).cpus[0]
        ours = [s for s in got.samples if in_loop(s.ip)]
        truth = true_addresses(guest, 0)
        # One that is pending when the counters are refreshed is taken again instead.
        assert not Counter(s.ip for s in ours) - Counter(truth) and len(ours) >= len(truth) - 2
        assert got.filtered and not any(s.flags & IN_KERNEL or s.address >> 63 for s in got.samples)
        assert {s.address for s in ours if s.ip == symbols().load} == {symbols().divisor}
        assert {s.address for s in ours if s.ip == symbols().divide} == {0}

        got = probe(guest, event(0, IBS, 10_000, flags=KERNEL | PRECISE), rounds=10_000,
                    bursts=10, rest=1).cpus[0]
        assert got.filtered and got.kept and all(s.flags & IN_KERNEL for s in got.samples)


@pytest.mark.parametrize("cpu", ["intel-v4", "intel-v5"])
def test_pebs_gives_data_addresses(boot, cpu):
    with bare_module(boot(cpu)) as guest:
        got = probe(guest, event(0x81d0, 1, 3_000, flags=USER | PRECISE | MEMORY),
                    rounds=200_000).cpus[0]
    assert {s.address for s in got.samples if s.ip == symbols().load} == {symbols().divisor}


@pytest.mark.statistical
@pytest.mark.parametrize("cpu", ["intel-v3", "intel-v5", "intel-spr", "amd-v2"])
def test_branch_records_name_the_predecessor(boot, cpu):
    labels = symbols()
    call, back = (labels.call, labels.leaf), (getattr(labels, "return"), labels.returned)
    jump = (labels.jump, labels.loop)
    with bare_module(without_pti(boot, cpu)) as guest:
        for flags in (USER, USER | KERNEL):
            got = probe(guest, event(INSTRUCTIONS, 0, 10_000, flags=flags), rounds=300_000,
                        wanted=WANT_REGISTERS | WANT_BRANCHES, branches=2).cpus[0]
            ours = [s for s in got.samples if in_loop(s.ip)]
            right = [s for s in ours if [branch[:2] for branch in s.branches] == (
                [call, jump] if s.ip >= labels.leaf else
                [back, call] if s.ip >= labels.returned else [jump, back])]
            # A sample just after an interrupt has the return from it among its branches.
            assert len(right) > 0.97 * len(ours) > 200
            calls = [branch for s in right for branch in s.branches if branch[:2] == call]
            assert mode((branch.flags, branch.cycles) for branch in calls) == (
                PREDICTED, 0 if cpu in ("intel-v3", "amd-v2") else 44)
            assert mode(s.overrun for s in right) == (flags == USER)


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, programmed", [
    ("intel-v4", ("general1", 0x108001c0)), ("intel-v5", ("fixed1", None)), ("amd-v2", None)])
def test_precise_cycles_through_the_tool(boot, cpu, programmed):
    guest = boot(cpu)
    result = record(guest, "-e cycles:u:p:sa=50000", "stacks chain 3000000")
    assert result["attribution"] == ("exact" if programmed else "tagged")
    assert samples(result, function="spin") > 0.9 * result["samples"] > 200
    if programmed:
        used = {(p.counter, p.select & 0xff80ffff if programmed[1] else None)
                for p in guest.pmu.programmed() if p.precise}
        assert used == {programmed}


def test_pebs_is_refused_under_page_table_isolation(boot):
    guest = prepare(boot("intel-v3"))
    said = guest.run("sepctl record --source driver -e cycles:p -o /var/tmp/no.sep -- true",
                     check=False)
    assert said.returncode == 1 and "pti=off" in said.stderr
    with bare_module(guest):
        refusal = probe(guest, event(0x1c0, 1, 10_000, flags=USER | PRECISE))
    assert refusal.error == errno.EINVAL and "page-table isolation" in refusal.reason


def test_pebs_gives_way_to_other_hypervisors(boot, tmp_path):
    """A small module stands in for VirtualBox's, under its name."""
    guest = prepare(boot())
    small = next(guest.kernel.root.glob(f"lib/modules/{guest.kernel.release}/**/crc-itu-t.ko"))
    renamed = small.read_bytes().replace(b"crc_itu_t\0", b"vboxdrv\0\0\0")
    (tmp_path / "stand-in.ko").write_bytes(renamed)
    tool("strip", "--strip-debug", tmp_path / "stand-in.ko")  # and with that its signature
    result = record(guest, "-e cycles:p", "insmod stand-in.ko")
    assert "a hypervisor was loaded" in notes(result)
    said = guest.run("sepctl record --source driver -e cycles:p -o /var/tmp/no.sep -- true",
                     check=False)
    assert said.returncode == 1 and "VirtualBox" in said.stderr
    guest.run("rmmod vboxdrv")
