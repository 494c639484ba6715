"""Counting without sampling, multiplexing, topdown metrics and hybrid processors."""
import pytest
from pytest import approx

from driver_lab import (FIXED, INSTRUCTIONS, KERNEL, LOOP_CYCLES, LOOP_INSTRUCTIONS, METRIC,
                        PRECISE, SLOTS, USER, bare_module, cycles_of, event, probe)


@pytest.mark.parametrize("cpu", ["intel-v5", "amd-v2"])
def test_counts_are_exact_by_cpu_and_raise_no_interrupt(boot, cpu):
    with bare_module(boot(cpu)) as guest:
        run = probe(guest, event(INSTRUCTIONS, 0), event(cycles_of(guest), 1),
                    event(INSTRUCTIONS, 2, flags=KERNEL), rounds=5_000_000, cpus=2)
        assert guest.pmu.statistics().interrupts == 0
    assert run.cpus[1].counts[:2] == approx([5_000_000 * LOOP_INSTRUCTIONS,
                                             5_000_000 * LOOP_CYCLES], rel=0.001)
    assert run.cpus[0].counts[0] < 100_000 and run.cpus[1].counts[2] > 0
    assert all(running == got.enabled_ns for got in run.cpus for _, running in got.totals)


@pytest.mark.statistical
def test_groups_are_multiplexed_and_report_their_running_time(boot):
    codes = [0x1100 + n for n in range(0x90, 0xa4)]
    groups = [event(code, n % 4, group=1 + n // 4) for n, code in enumerate(codes)]
    with bare_module(boot()) as guest:
        got = probe(guest, event(0, FIXED), *groups, rounds=40_000_000, multiplex_us=1000,
                    on=1).cpus[0]
        truths = [guest.pmu.true_count(code) for code in codes]
    assert got.totals[0] == [approx(40_000_000 * LOOP_INSTRUCTIONS, rel=0.001), got.enabled_ns]
    assert sum(running for _, running in got.totals[1::4]) == got.enabled_ns
    # Exact whatever the host does: the groups' shares of the true totals add up to the whole.
    for first in range(4):
        shares = [got.counts[1 + n] / truths[n] for n in range(first, len(codes), 4)]
        assert sum(shares) == approx(1, rel=0.01) and shares == approx([0.2] * 5, abs=0.05)


def test_extra_registers_follow_their_groups(boot):
    with bare_module(boot()) as guest:
        probe(guest, event(0x1b7, 0, group=1, extra=1, value=0x10001),
              event(0x1b7, 0, group=2, extra=1, value=0x10002),
              event(0x1bb, 1, extra=2, value=0x10004), rounds=2_000_000)
        used = {(p.counter, p.select & 0xffff, p.extra) for p in guest.pmu.programmed()}
    assert used == {("general0", 0x1b7, 0x10001), ("general0", 0x1b7, 0x10002),
                    ("general1", 0x1bb, 0x10004)}


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, metrics", [("intel-v5", 4), ("intel-spr", 8)])
def test_topdown_metrics_share_out_the_slots(boot, cpu, metrics):
    names = ("retiring bad_speculation frontend_bound backend_bound heavy_operations "
             "mispredict_slots fetch_latency memory_bound").split()
    with bare_module(boot(cpu)) as guest:
        got = probe(guest, event(0, SLOTS), *(event(0, METRIC + n) for n in range(metrics)),
                    rounds=1_000_000).cpus[0]
        truth = guest.pmu.statistics(0).user
    slots = got.counts[0]
    assert slots == approx(truth["slots"], rel=0.01)
    assert got.counts[1:] == approx([truth[name] for name in names[:metrics]], abs=slots / 100)


@pytest.mark.parametrize("cpu, big, small", [("intel-adl", 0xf000000ff, 0x70000003f),
                                             ("intel-hybrid", 0xf000003ff, 0x77000000ff)])
def test_each_core_type_has_its_own_counters_and_events(boot, cpu, big, small):
    with bare_module(boot(cpu)) as guest:
        types = probe(guest).types
        assert [(kind.counters & (1 << METRIC) - 1, kind.cpus) for kind in types] == [(big, 1),
                                                                                      (small, 2)]
        highest = (big & 0xffffffff).bit_length() - 1
        run = probe(guest, event(INSTRUCTIONS, highest, core_type=types[0].core_type),
                    event(0x3c, 0, core_type=types[1].core_type), rounds=1_000_000, cpus=3)
        refusal = probe(guest, event(INSTRUCTIONS, highest, core_type=types[1].core_type))
    assert run.cpus[0].totals[1] == run.cpus[1].totals[0] == [0, 0]
    assert run.cpus[0].counts[0] == approx(1_000_000 * LOOP_INSTRUCTIONS, rel=0.01)
    assert run.cpus[1].counts[1] == approx(1_000_000 * LOOP_CYCLES, rel=0.01)
    assert "lacks" in refusal.reason


@pytest.mark.slow
def test_broadwell_is_given_only_round_periods(boot):
    """The model complains of any other: after multiplexing, and after an interrupt that skidded."""
    with bare_module(boot("intel-bdw", append="pti=off")) as guest:
        guest.pmu.configure(skid=7)
        for careful, flags in ((0, USER), (1, USER), (0, USER | PRECISE)):
            guest.run(f"echo {careful} > /sys/module/sep/parameters/careful")
            got = probe(guest, event(0x1c0, 1, 10_007, flags=flags, group=1),
                        event(0xc4, 1, group=2), rounds=2_000_000, multiplex_us=1000).cpus[0]
            assert got.kept > 100 and not any(sample.period % 64 for sample in got.samples)
