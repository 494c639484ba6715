"""The driver on a PMU that is no kinder than silicon, and beside what else a real host runs."""
import time
from collections import Counter

import pytest
from pytest import approx

from driver_lab import (DISTURBED, FIXED, GUEST, IBS, INSTRUCTIONS, KERNEL, LOOP_INSTRUCTIONS,
                        PRECISE, UNSERVED, USER, WANT_BRANCHES, WANT_CALL_STACK, WANT_REGISTERS,
                        WATCHDOG, bare_module, cycles_of, event, forgive_kvm, in_loop, notes,
                        prepare, probe, record, report, samples, symbols)
from seplab import KERNELS
from seplab.pmu import HARSH

ROUNDS, PERIOD = 200_000, 10_000
PLAIN = event(INSTRUCTIONS, 0, PERIOD)
PEBS = event(0, FIXED, PERIOD, flags=USER | PRECISE)
BRANCHES = dict(wanted=WANT_REGISTERS | WANT_BRANCHES, branches=16)


def on(*others):
    """The default model, and with --slow these too."""
    return pytest.mark.parametrize("cpu", ["intel-v5", *(pytest.param(cpu, marks=pytest.mark.slow)
                                                         for cpu in others)])


def loop_weight(got):
    return sum(s.period for s in got.samples if in_loop(s.ip))


@on("amd-v2")
def test_lost_interrupts_are_noticed_and_totals_stay_right(boot, cpu):
    precise = event(0, IBS, PERIOD, flags=USER | PRECISE) if cpu == "amd-v2" else PEBS
    with bare_module(boot(cpu)) as guest:
        guest.pmu.configure(fault="no-interrupt")
        got = probe(guest, PLAIN, rounds=ROUNDS, trouble=UNSERVED).cpus[0]
        assert got.trouble and not got.kept
        assert got.counts == approx([ROUNDS * LOOP_INSTRUCTIONS], rel=0.01)
        assert probe(guest, precise, rounds=20 * ROUNDS, trouble=UNSERVED).cpus[0].trouble


@on("intel-v4", "intel-ptl", "amd-v2")
def test_the_count_outlasts_a_full_pebs_buffer_and_a_stalled_ibs(boot, cpu):
    guest = prepare(boot(cpu))
    name, code = ("cycles", 0x76) if cpu == "amd-v2" else ("instructions", INSTRUCTIONS)
    guest.run("sepctl start --source driver --paused --force -o /var/tmp/r.sep "
              f"-e {name}:u:p:sa={PERIOD}")
    guest.pmu.configure(fault="no-interrupt")
    guest.pmu.clear()
    guest.run("sepctl resume; host trap 50000000; sepctl pause")
    truth = guest.pmu.true_count(code)
    guest.run("sepctl stop")
    result = report(guest)
    (counted,) = result["recordings"][0]["counted"]
    assert counted["count"] == approx(truth, rel=0.05)
    assert result["events"][0]["weight"] < counted["count"] / 2
    assert f"of the {counted['count']:,} that were counted" in notes(result)


@pytest.mark.slow
def test_an_event_that_pebs_cannot_sample_is_noticed(boot):
    with bare_module(boot("intel-v4")) as guest:
        got = probe(guest, event(0xc4, 0, PERIOD, flags=USER | PRECISE), rounds=ROUNDS,
                    trouble=UNSERVED).cpus[0]
    assert got.trouble and got.counts == approx([3 * ROUNDS], rel=0.01)


@pytest.mark.statistical
def test_an_idle_cpu_is_left_in_peace(boot):
    """Three groups would take a thousand interrupts a second."""
    def interrupts(*events):
        count = "grep LOC: /proc/interrupts >> counts"
        probe(guest, *events, cpus=3, first=f"rm -f counts; {count}; sleep 1; {count}")
        before, after = map(int, guest.run("awk '{ print $3 }' counts").stdout.split())
        return after - before

    with bare_module(boot()) as guest:
        assert interrupts(*(event(INSTRUCTIONS, group=group) for group in (1, 2, 3))) < \
            interrupts(event(INSTRUCTIONS)) + 300


def test_counters_that_another_stops_are_noticed(boot):
    stop = "dd if=/dev/zero of=/dev/cpu/0/msr bs=8 count=1 seek=911 oflag=seek_bytes status=none"
    with bare_module(boot()) as guest:
        guest.run("modprobe msr")
        assert probe(guest, PLAIN, first=stop, trouble=DISTURBED).cpus[0].trouble


@pytest.mark.statistical
@pytest.mark.slow
@pytest.mark.parametrize("sampled", [PLAIN, PEBS], ids=["plain", "precise"])
def test_intel_pt_takes_no_samples_away(boot, sampled):
    """Its event turns on perf's NMI handler."""
    with bare_module(boot()) as guest:
        guest.run("mkfifo /tmp/began /tmp/done; perf stat -e intel_pt//u -- "
                  "sh -c 'echo > /tmp/began; cat /tmp/done' &> /dev/null & cat /tmp/began")
        got = probe(guest, sampled, rounds=ROUNDS).cpus[0]
        guest.run("echo > /tmp/done; rm /tmp/began /tmp/done; while pgrep -x perf; do :; done")
    assert loop_weight(got) == approx(ROUNDS * LOOP_INSTRUCTIONS, rel=0.02)


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, sampler", [
    ("intel-v2", "perf record -q -o /dev/null -e instructions:u -c 200000 -C 0 -- {}"),
    ("intel-v5", f"probe {event(INSTRUCTIONS, 0, 200_000)} 'first={{}}'")], ids=["perf", "driver"])
@pytest.mark.slow
def test_a_foreign_nmi_is_passed_on(boot, cpu, sampler):
    """
    One that comes together with an overflow's is lost to either. perf is the referee, on a model
    without PEBS: given a debug store and no BTS, as no host has, it claims every NMI.
    """
    guest = prepare(boot(cpu))
    guest.run(f"modprobe sep; echo 0 > {WATCHDOG}")
    with guest:
        spin = "taskset -c 0 host trap 100000000000"
        guest.run(f"{sampler.format(spin)} &> /dev/null &")
        while guest.pmu.statistics(0).interrupts < 20:
            time.sleep(0.1)
        for _ in range(10):
            guest.inject_nmi()
            guest.run("true")
        unknown = guest.kernel_log().count("NMI received for unknown reason")
    assert unknown >= 6


@pytest.mark.slow
def test_a_late_nmi_is_claimed_after_the_host_has_stalled(boot):
    guest = prepare(boot("amd-v2"))
    guest.run(f"modprobe sep; echo 0 > {WATCHDOG}")
    guest.pmu.configure(late=1)
    with guest:
        guest.run(f"probe {event(INSTRUCTIONS, 0, 5000)} wanted=17 branches=16 "
                  "'first=host trap 100000000000' &> /dev/null &")
        while guest.pmu.statistics(0).late_interrupts < 20:
            time.sleep(0.1)
        for _ in range(20):
            guest.stall(0.15)
            time.sleep(0.2)
        assert not guest.problems()


def test_the_nmi_behind_a_throttle_is_claimed_after_the_host_has_stalled(boot):
    """Such a stall also uses up the gap, so the guest stands still for as long as they last."""
    with bare_module(boot("amd-v2")) as guest:
        guest.run(f"mkfifo /tmp/done; probe {event(cycles_of(guest), 0, 1, flags=USER | KERNEL)} "
                  "'first=cat /tmp/done' &> /dev/null &")
        while not guest.pmu.statistics(0).interrupts:
            time.sleep(0.05)
        guest.pmu.configure(away=150)
        time.sleep(1.5)
        guest.pmu.configure(away=0)
        guest.run("echo > /tmp/done; rm /tmp/done; while pgrep -x probe; do :; done")


@pytest.mark.statistical
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.slow
def test_pebs_stands_still_for_a_kvm_guest(boot, kernel):
    """The model complains of an entry with PEBS on. 6.12 turns VMX on as soon as KVM loads."""
    entries, spin = 5, symbols("host").spin
    with bare_module(boot(kernel=kernel)) as guest:
        for first in ("modprobe kvm_intel; ", ""):
            got = probe(guest, PEBS, first=f"{first}host guest {entries}", trouble=GUEST).cpus[0]
            if first:
                forgive_kvm(guest)
            assert got.trouble
            assert sum(s.period for s in got.samples if 0 <= s.ip - spin < 5) == approx(
                entries * 200_000, rel=0.1)
        got = probe(guest, PEBS, rounds=ROUNDS, first="rmmod kvm_intel kvm").cpus[0]
        assert loop_weight(got) == approx(ROUNDS * LOOP_INSTRUCTIONS, rel=0.02)


@pytest.mark.statistical
@pytest.mark.slow
def test_call_stacks_run_on_through_perfs_leftover_freeze_bit(boot):
    guest = boot("intel-spr")
    guest.run("perf record -q -b -o /dev/null true")
    assert any(registers["debugctl"] & 1 << 11 for registers in guest.pmu.registers())
    with bare_module(guest):
        guest.pmu.configure(**HARSH)
        got = probe(guest, PLAIN, rounds=ROUNDS, wanted=WANT_REGISTERS | WANT_CALL_STACK,
                    branches=32).cpus[0]
    labels = symbols()
    calls = Counter((s.ip >= labels.leaf, sum(b[0] == labels.call for b in s.branches))
                    for s in got.samples if in_loop(s.ip))
    assert set(calls) == {(True, 1), (False, 0)}


@pytest.mark.statistical
@on("intel-spr", "amd-v2")
def test_a_sample_has_no_other_tasks_branches(boot, cpu):
    labels = symbols("host")
    with bare_module(boot(cpu)) as guest:
        got = probe(guest, event(INSTRUCTIONS, 0, 3000), first="host yield 10000",
                    **BRANCHES).cpus[0]
    ours = [s for s in got.samples if labels.parent <= s.ip < labels.end]
    assert len(ours) > 50 and all(s.branches for s in ours[:3])
    assert not [s for s in ours for source, *_ in s.branches
                if labels.parent <= source < labels.end
                and (source < labels.child) != (s.ip < labels.child)]


@pytest.mark.statistical
@on("intel-spr")
def test_branch_records_survive_a_debug_exception(boot, cpu):
    spin = symbols("host").spin
    with bare_module(boot(cpu)) as guest:
        got = probe(guest, PLAIN, first="host trap 300000", **BRANCHES).cpus[0]
    newest = Counter(s.branches[0][1] if s.branches else None
                     for s in got.samples if 0 <= s.ip - spin < 5)
    assert newest[spin] > 50 and newest.total() - newest[spin] <= 1


@pytest.mark.statistical
@pytest.mark.slow
def test_a_sample_in_the_entry_of_an_isolated_system_call_is_that_calls(boot):
    labels = symbols("host")
    with bare_module(boot("intel-v3")) as guest:
        assert "pcid" in guest.run("grep -m1 flags /proc/cpuinfo").stdout.split()
        guest.pmu.configure(skid=6, spread=100)
        got = probe(guest, event(INSTRUCTIONS, 0, 1100), first="host calls 50000").cpus[0]
    seen = Counter((s.ip, s.stack_top) for s in got.samples
                   if s.ip in (labels.first, labels.second))
    assert set(seen) == {(labels.first, 1), (labels.second, 2)} and seen.total() > 100


@pytest.mark.slow
def test_events_that_leak_to_a_sibling_are_not_multiplexed(boot):
    with bare_module(boot("intel-v3", threads=2)) as guest:
        first, second = probe(guest, event(0x81d0), rounds=ROUNDS, cpus=3).cpus
        assert second.counts == approx([2 * first.counts[0]], rel=0.02)
    events = ",".join(["r81d0", *(f"r{mask:02x}24" for mask in range(1, 6))])
    said = guest.run(f"sepctl stat -a -e {events} -- true 2>&1").stdout
    assert "through perf_event" in said and "sibling" in said


@pytest.mark.statistical
@pytest.mark.slow
def test_the_report_tells_of_guests_and_lost_interrupts(boot):
    guest = prepare(boot())
    result = record(guest, "-e cycles:u:p:sa=20000", "sh -c 'modprobe kvm_intel; host guest 5'")
    assert result["attribution"] == "exact" and samples(result, function="known_spin") > 30
    assert "KVM guest" in notes(result)
    forgive_kvm(guest)
    guest.run("rmmod kvm_intel kvm; sepctl start --force -o /var/tmp/r.sep -e cycles:u:sa=20000")
    guest.pmu.configure(fault="no-interrupt")
    said = guest.run("host trap 1000000; sepctl stop 2>&1").stdout
    assert "interrupts did not arrive" in said and "that were counted" in said
