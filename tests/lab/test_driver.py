"""The module on its own, through its contract."""
import errno
from itertools import groupby
from statistics import mean, median

import pytest
from pytest import approx

from driver_lab import (FIXED, IN_KERNEL, INSTRUCTIONS, KERNEL, LOOP_BRANCHES, LOOP_CYCLES,
                        LOOP_INSTRUCTIONS, MEMORY, METRIC, PRECISE, USER, WATCHDOG, WITH_PMU,
                        bare_module, cycles_of, event, in_loop, on_every_type, prepare, probe,
                        symbols)

BOTH_VENDORS = ["intel-v5", "amd-v2"]
ACCESSES = {"intel-v2": 5, "intel-v3": 5, "intel-v4": 5, "intel-v5": 5, "intel-spr": 5,
            "intel-adl": 5, "intel-hybrid": 5, "intel-unknown": 8, "amd-4": 2, "amd-6": 2,
            "amd-v2": 3}


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, kernel", [*((cpu, "6.1") for cpu in WITH_PMU),
                                         *((cpu, "6.12") for cpu in BOTH_VENDORS)])
def test_a_known_loop_gives_the_expected_samples_and_perf_works_afterwards(boot, cpu, kernel):
    guest = boot(cpu, kernel)
    rounds, period = 1_000_000, 10_000
    with bare_module(guest):
        guest.pmu.configure(skid=3)
        run = probe(guest, *on_every_type(guest, dict(code=INSTRUCTIONS, period=period)),
                    rounds=rounds, cpus=3)
        for got in run.cpus:
            ours = [s for s in got.samples if s.pid == run.pid and in_loop(s.ip)]
            assert len(ours) == approx(rounds * LOOP_INSTRUCTIONS / period, rel=0.01)
            assert sum(s.period for s in ours) == approx(rounds * LOOP_INSTRUCTIONS, rel=0.005)
            times = [run.began, *(s.time for s in got.samples), run.ended]
            assert times == sorted(times)
            assert not got.lost and not got.throttled_ns
        assert guest.pmu.statistics(0).nmi_accesses == ACCESSES[cpu]
        if len(run.types) > 1:
            assert guest.pmu.statistics(1).nmi_accesses == 8
    guest.run("rmmod sep")
    counted = guest.run("perf stat -x, -e instructions:u taskset -c 0 stacks chain 100000")
    assert max(int(line.split(",")[0]) for line in counted.stderr.splitlines()
               if line[0].isdigit()) > 600_000


@pytest.mark.statistical
@pytest.mark.parametrize("cpu", [*BOTH_VENDORS, "intel-unknown", "amd-4"])
def test_events_have_their_own_periods_and_filters(boot, cpu):
    guest = boot(cpu)
    cycles, branches = cycles_of(guest), 0xc2 if "amd" in cpu else 0xc4
    fixed = "intel" in cpu
    rounds = 600_000
    with bare_module(guest):
        got = probe(guest, event(INSTRUCTIONS, 0, 20_000), event(INSTRUCTIONS, 1, 20_000),
                    event(0 if fixed else cycles, FIXED + 1 if fixed else 2, 70_000),
                    event(branches, 3, 5_000), rounds=rounds).cpus[0]
        for number, events in enumerate((LOOP_INSTRUCTIONS, LOOP_INSTRUCTIONS, LOOP_CYCLES,
                                         LOOP_BRANCHES)):
            ours = [s for s in got.samples if s.event == number]
            assert sum(s.period for s in ours) == approx(rounds * events, rel=0.01)
            assert got.counts[number] == approx(rounds * events, rel=0.01)
        assert not any(s.flags & IN_KERNEL for s in got.samples)

        got = probe(guest, event(cycles, 0, 10_000, flags=KERNEL), rounds=100_000, bursts=20,
                    rest=1).cpus[0]
        assert sum(bool(s.flags & IN_KERNEL) for s in got.samples) > 0.9 * got.kept > 10


@pytest.mark.statistical
def test_a_hypervisor_may_mask_the_interrupt_of_an_older_amd_core(boot):
    with bare_module(boot("amd-4")) as guest:
        guest.pmu.configure(masks=True)
        got = probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=1_000_000).cpus[0]
    assert got.kept == approx(1_000_000 * LOOP_INSTRUCTIONS / 10_000, rel=0.02)


def test_samples_carry_the_registers_and_the_top_of_the_stack(boot):
    with bare_module(boot()) as guest:
        got = probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=400_000).cpus[0]
        truth = [o.interrupted_ip for o in guest.pmu.overflows() if o.cpu == 0]
    assert [s.ip for s in got.samples if in_loop(s.ip)] == list(filter(in_loop, truth))
    in_leaf = [s for s in got.samples if s.ip == symbols().leaf]
    assert in_leaf and {(s.cx, s.stack_top) for s in in_leaf} == {(3, symbols().returned)}


@pytest.mark.statistical
def test_periods_are_redrawn_and_held(boot):
    with bare_module(boot()) as guest:
        got = probe(guest, event(INSTRUCTIONS, 0, 9_000), rounds=1_000_000).cpus[0]
    periods = [s.period for s in got.samples]
    assert 6_750 <= min(periods) < 7_500 and 10_500 < max(periods) <= 11_250
    assert median(len(list(run)) for _, run in groupby(periods)) == 16
    # A fixed period of 9,000 would meet the same one of the nine instructions every time.
    assert len({s.ip for s in got.samples if in_loop(s.ip)}) == LOOP_INSTRUCTIONS


@pytest.mark.statistical
@pytest.mark.parametrize("code", [0x3c, 0xc4])
def test_a_frequency_is_reached_by_any_event(boot, code):
    with bare_module(boot()) as guest:
        got = probe(guest, event(code, frequency=200), rounds=15_000_000).cpus[0]
    assert got.kept == approx(200 * got.enabled_ns / 1e9, rel=0.5)


@pytest.mark.statistical
def test_a_period_does_not_collapse_while_the_cpu_idles(boot):
    with bare_module(boot()) as guest:
        def late_period(**options):
            got = probe(guest, event(0x3c, frequency=500, flags=USER | KERNEL), **options).cpus[0]
            return mean(s.period for s in got.samples[len(got.samples) // 2:])

        busy = late_period(rounds=4_000_000)
        mostly_idle = late_period(rounds=80_000, bursts=12, rest=150_000)
    assert mostly_idle > busy / 8


def test_nothing_counts_while_paused_or_on_other_cpus(boot):
    with bare_module(boot()) as guest:
        run = probe(guest, event(INSTRUCTIONS, 0, 10_000), event(INSTRUCTIONS, 1), rounds=100_000,
                    bursts=5, pausing=1, cpus=3, on=2)
    assert run.cpus[0].enabled_ns == run.cpus[0].taken == 0
    assert run.cpus[1].counts == approx([500_000 * LOOP_INSTRUCTIONS] * 2, rel=0.01)


def test_a_full_ring_counts_what_it_drops(boot):
    with bare_module(boot()) as guest:
        got = probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=500_000, ring=4096).cpus[0]
    assert 10 < got.kept < 4096 / 192
    assert got.taken == approx(500_000 * LOOP_INSTRUCTIONS / 10_000, rel=0.015)


@pytest.mark.statistical
@pytest.mark.parametrize("cpu", [*BOTH_VENDORS, "intel-unknown", "amd-4"])
def test_the_shortest_period_is_throttled_and_the_gaps_recorded(boot, cpu):
    with bare_module(boot(cpu)) as guest:
        for period in (1, 300):
            got = probe(guest, event(cycles_of(guest), 0, period, flags=USER | KERNEL),
                        rounds=200_000, cpus=3, show=0, ring=1 << 24).cpus[0]
            assert got.kept and got.gap_ns == got.throttled_ns > got.enabled_ns / 10


def test_late_interrupts_are_claimed(boot):
    with bare_module(boot("amd-v2")) as guest:
        guest.pmu.configure(late=2)
        probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=300_000, show=0)
        assert guest.pmu.statistics().late_interrupts > 50


def test_bad_descriptions_are_refused_with_the_reason(boot):
    cases = [
        ([event(0x3c | 1 << 20)], {}, "bits that this processor lacks or the driver owns"),
        ([event(0x3c, 8)], {}, "a counter that this processor lacks"),
        ([event(0x3c, FIXED)], {}, "takes no event code"),
        ([event(0x3c), event(0xc0, group=1)], {}, "one counter at the same time"),
        ([event(0x3c, flags=0)], {}, "neither user nor kernel"),
        ([event(0x3c, period=1 << 41)], {}, "too long"),
        ([event(0x3c, period=1000, frequency=1000)], {}, "a period, or a frequency"),
        ([event(0x3c, flags=USER | PRECISE)], {}, "needs a period"),
        ([event(0x3c, period=1000, flags=USER | MEMORY)], {}, "need a precise event"),
        ([event(0, METRIC)], {}, "needs the slots counter"),
        ([event(0x1b7, 0, extra=1, value=1), event(0x1b7, 1, extra=1, value=2)], {},
         "different values"),
        ([event(0x3c, extra=9)], {}, "malformed"),
        ([event(0x3c)], dict(ring=5000), "power of two"),
        ([event(0x3c)], dict(wanted=48), "not both"),
        ([event(0x3c)], dict(multiplex_us=1), "from a millisecond"),
    ]
    with bare_module(boot()) as guest:
        for events, options, reason in cases:
            refusal = probe(guest, *events, **options)
            assert refusal.error == errno.EINVAL and reason in refusal.reason


@pytest.mark.parametrize("cpu", BOTH_VENDORS)
def test_counters_in_use_are_left_alone(boot, cpu):
    guest = prepare(boot(cpu))
    guest.run("modprobe sep")
    refusal = probe(guest, event(INSTRUCTIONS))
    assert refusal.error == errno.EBUSY and "watchdog" in refusal.reason
    guest.run(f"echo 0 > {WATCHDOG}")
    guest.pmu.configure(fault="firmware")
    with guest.restoring_registers():
        refusal = probe(guest, event(INSTRUCTIONS))
    assert refusal.error == errno.EBUSY and "firmware" in refusal.reason
    guest.pmu.reset()
    guest.run(f"echo 1 > {WATCHDOG}")
