"""Totals where the machine's state must change: hotplug, the kernel's limits, a busy PMU."""
import pytest

from driver_lab import notes, prepare, report, samples

RATE = "/proc/sys/kernel/perf_event_max_sample_rate"
SHARE = "/proc/sys/kernel/perf_cpu_time_max_percent"
RECORD = "sepctl record --force -o /var/tmp/r.sep"
ONLINE = "/sys/devices/system/cpu/cpu1/online"


def topics(result):
    return {note["topic"] for note in result["notes"]}


@pytest.fixture
def slowed(boot):
    guest = prepare(boot())
    before = guest.run(["cat", RATE]).stdout.strip()
    share = guest.run(["cat", SHARE]).stdout.strip()
    # The kernel takes a rate only while it may also lower it by itself.
    guest.run(f"echo 99 > {SHARE}; echo 500 > {RATE}")
    yield guest
    guest.run(f"echo {before} > {RATE}; echo {share} > {SHARE}")


def test_a_lowered_rate_keeps_perf_event(slowed):
    slowed.run(f"{RECORD} --source perf -F 5000 -- stacks chain 2000000")
    result = report(slowed, "event")
    assert result["source"] == "perf" and "perf_event_max_sample_rate is 500" in notes(result)


@pytest.mark.parametrize("source", ["driver", "perf"])
@pytest.mark.parametrize("event", ["cycles", "instructions:u:sa=50000", "cycles:p:sa=50000"])
def test_samples_add_up_to_what_was_counted(boot, source, event):
    guest = prepare(boot())
    guest.run(f"{RECORD} --source {source} -e {event} -- stacks chain 5000000")
    result = report(guest, "event")
    assert result["cpu_time"] and "totals" not in topics(result), notes(result)


def test_the_timer_says_why_perf_event_was_not_used(boot):
    guest = prepare(boot())
    guest.run("sepctl start --source driver --force -o /var/tmp/first.sep")
    try:
        guest.run(f"{RECORD} -- true")
    finally:
        guest.run("sepctl stop")
    result = report(guest, "event")
    assert result["source"] == "timer"
    assert "not through perf_event: cannot sample cycles: the counters are in use" in notes(result)


@pytest.fixture
def one_cpu_off(boot):
    guest = prepare(boot())
    guest.run(f"echo 0 > {ONLINE}")
    yield guest
    guest.run(f"echo 1 > {ONLINE}")


@pytest.mark.statistical
def test_the_timer_joins_a_new_cpu_before_it_reads_every_process(one_cpu_off):
    """Reading all those mappings takes longer than the work does."""
    one_cpu_off.run("mkfifo /tmp/hold; exec 3<> /tmp/hold; rm /tmp/hold; "
                    "for i in $(seq 200); do read -u 3 & done; "
                    f"{RECORD} --source timer -- sh -c 'echo 1 > {ONLINE}; "
                    "exec taskset -c 1 stacks chain 10000000'; kill $(jobs -p); wait", timeout=600)
    assert samples(report(one_cpu_off, "cpu"), cpu=1)


def test_what_a_new_cpu_ran_unseen_is_explained(one_cpu_off):
    one_cpu_off.run(f"{RECORD} --source timer -- sh -c 'kill -STOP $PPID; echo 1 > {ONLINE}; "
                    "taskset -c 1 stacks chain 30000000; kill -CONT $PPID'")
    assert "A CPU that comes online" in notes(report(one_cpu_off, "cpu"))
