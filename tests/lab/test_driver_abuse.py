"""
Bad input and bad timing, on a kernel that checks its heap. --slow runs far more, and --checked
runs it under KASAN and lockdep.
"""
import os
import re
from collections import Counter

import pytest

from driver_lab import (IBS, INSTRUCTIONS, KERNEL, MEMORY, PRECISE, USER, WATCHDOG,
                        assert_accounted, bare_module, cycles_of, event, prepare, probe, report,
                        samples)
from seplab import CHECKED, KERNELS

SEED = int(os.environ.get("SEP_ABUSE_SEED", 1))
START = "sepctl start --source driver --force -o r.sep -e instructions:u:sa=20000"

# Each writes down its name whenever it has had its way.
RIVALS = """
rival() {
    while [ ! -e /tmp/enough ]; do eval "$3" &> /dev/null && echo $1 >> /tmp/won; sleep $2; done &
}
rm -f /tmp/enough; : > /tmp/won
online=/sys/devices/system/cpu/cpu1/online
rival hotplug 0.5 "echo 0 > $online && echo 1 > $online"
rival rmmod 0.2 "rmmod sep && modprobe sep"
rival perf 3 "perf stat -a -e cycles true"
rival sepctl 3 "sepctl record -q --source driver --force -o /var/tmp/rival.sep -- true"
"""
# The cycles go on, with rests, until every rival has come between them.
RACE = """
trap 'touch /tmp/enough; wait; cat /tmp/won' EXIT
race cycles {seed} {cycles} || exit
for more in $(seq 100); do
    [ $(sort -u /tmp/won | wc -l) -lt 4 ] || break
    sleep 1; race cycles $(({seed} + more)) 2 || exit
done
"""
# Counts the live allocations with the module in their stack. A slab's record begins with a count.
ALLOCATIONS = r"""
allocations() {
    awk '/^ *[0-9]+ / { n = $1 } /^0x/ { n = 1 } /\[sep\]/ { all += n; n = 0 } END { print all + 0 }
        ' /proc/vmallocinfo /sys/kernel/debug/slab/kmalloc-*/alloc_traces
}
"""
# An object is reported once two scans have found it unchanged, and it is five seconds old.
KMEMLEAK = """
cd /sys/kernel/debug; rmmod sep; sleep 5
echo scan > kmemleak && echo scan > kmemleak && cat kmemleak
"""


def pytest_generate_tests(metafunc):
    machines = [("intel-v5", KERNELS[0]), ("amd-v2", KERNELS[1])]
    if metafunc.config.getoption("--checked"):
        machines = [("intel-spr", CHECKED), ("amd-v2", CHECKED)]
    elif metafunc.config.getoption("--slow"):
        machines += [("intel-spr", KERNELS[1]), ("amd-v2", KERNELS[0])]
    if "machine" in metafunc.fixturenames:
        metafunc.parametrize("machine", machines, ids="-".join, scope="module")


def strict(guest):
    """With Linux's own limit on a CPU that makes no progress, which the lab relaxes."""
    guest.run("echo 10 > /proc/sys/kernel/watchdog_thresh")
    return guest


@pytest.fixture
def guest(boot, machine, request):
    guest = prepare(boot(*machine, append="slub_debug"))
    guest.scale = 25 if request.config.getoption("--slow") else 1
    return strict(guest) if guest.scale > 1 else guest


def abuse(guest, command, rounds):
    printed = guest.run(f"{command} {SEED} {rounds * guest.scale}", timeout=600 * guest.scale)
    return list(map(int, printed.stdout.split()))


def assert_both_cpus_sample(guest):
    with bare_module(guest):
        run = probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=100_000, cpus=3)
    assert min(cpu.kept for cpu in run.cpus) > 80


def test_random_messages(guest):
    with bare_module(guest):
        accepted, refused = abuse(guest, "abuse messages", 400)
    assert accepted > 20 and refused > 100
    # The only way to learn which bits an extra register has is to offer it some.
    assert not [text for text in guest.pmu.violations() if "reserved" not in text]


def test_random_mappings(guest):
    with bare_module(guest):
        abuse(guest, "abuse mappings", 1000)


def test_random_ring_headers(guest):
    with bare_module(guest):
        assert 300 < sum(abuse(guest, "abuse tails", 200)) <= guest.pmu.statistics().overflows


def test_an_unprivileged_user_cannot_use_the_module(guest):
    with bare_module(guest):
        guest.run("chmod 666 /dev/sep; abuse rights 0 0; chmod 600 /dev/sep")


def test_an_unprivileged_user_cannot_control_or_read_a_collection(boot):
    guest = prepare(boot(append="slub_debug"))
    guest.run(f"{START},cycles:k:sa=500000; stacks chain 100000", cwd="/var/tmp")
    for command in ("pause", "mark mine", "stop", "report /var/tmp/r.sep"):
        assert guest.run(f"sepctl {command}", user=True, check=False).returncode == 1
    seen = guest.run("sepctl status; grep -rs . /sys/module/sep /run/sep* /var/tmp/r.sep -a;"
                     "grep -w sep /proc/modules /proc/kallsyms", user=True).stdout
    assert "[sep]" in seen and not re.search("ffff[0-9a-f]{12}", seen)
    guest.run("stacks chain 1000000; sepctl stop")
    assert samples(report(guest), function="spin") >= 295


def test_threads_sharing_and_closing_one_descriptor(guest):
    with bare_module(guest):
        abuse(guest, "race threads", 10)


def test_cycles_racing_with_hotplug_rmmod_perf_and_kill(guest):
    guest.run(f"modprobe sep; echo 0 > {WATCHDOG}")
    raced = guest.run(RIVALS + RACE.format(seed=SEED, cycles=40 * guest.scale),
                      timeout=300 * guest.scale)
    won = Counter(raced.stdout.split())
    print("rivals had their way:", dict(won))
    assert set(won) == {"hotplug", "rmmod", "perf", "sepctl"}
    assert_both_cpus_sample(guest)


@pytest.mark.slow
def test_tasks_get_on_under_the_densest_precise_samples_and_the_fastest_multiplexing(guest):
    """Loads in the kernel include the handler's own. The rests outlast the soft lock-up limit."""
    code, counter = (0, IBS) if guest.cpu.startswith("amd") else (0x81d0, 1)
    groups = [event(INSTRUCTIONS, 2, 1, flags=USER | KERNEL, group=group) for group in (1, 2)]
    with bare_module(guest):
        guest.pmu.configure(detail=True)
        run = probe(guest, event(code, counter, 1, flags=USER | KERNEL | PRECISE | MEMORY), *groups,
                    multiplex_us=1000, rounds=100, cpus=3, bursts=25, rest=999_999, show=0)
    assert all(cpu.taken and cpu.throttled_ns for cpu in run.cpus)


def test_rings_too_large_for_the_machine_are_refused_and_freed(guest):
    def free_megabytes():
        return int(guest.run("awk '/MemAvailable/ { print int($2 / 1024) }' /proc/meminfo").stdout)

    with bare_module(guest):
        guest.run("mkdir -p /mnt/full; mount -t tmpfs -o size=100% none /mnt/full; "
                  f"fallocate -l {free_megabytes() - 350}M /mnt/full/ballast")
        before = free_megabytes()
        assert "memory" in probe(guest, event(INSTRUCTIONS), ring=1 << 28).reason
        assert free_megabytes() > before - 50
        guest.run("umount /mnt/full")


@pytest.mark.checked
def test_each_allocation_may_fail(guest):
    guest.run("cd /sys/kernel/debug; echo 0 | tee fail{slab,_page_alloc}/{ignore-gfp-*,verbose} "
              "fail_page_alloc/min-order")
    with bare_module(guest):
        refused = abuse(guest, "race failures", 0)
    print("starts refused, by style:", refused)
    ring_pages = 8
    assert min(refused) > guest.cpus * ring_pages


def test_sampling_goes_on_after_suspend(guest):
    guest.run(START, cwd="/var/tmp")
    guest.suspend()
    guest.run("for cpu in 0 1; do taskset -c $cpu stacks chain 1000000; done; sepctl stop")
    result = report(guest, "cpu")
    assert_accounted(result)
    assert samples(result, cpu=0) >= 295 and samples(result, cpu=1) >= 295


@pytest.mark.slow
def test_cycles_racing_with_suspend(guest):
    guest.run(f"modprobe sep; echo 0 > {WATCHDOG}; race cycles {SEED} 1000000 &", cwd="/var/tmp")
    for _ in range(5):
        guest.suspend()
    # One pkill can miss a child that is being forked.
    guest.run("pkill -x race && while pkill -x race; do sleep 0.1; done")
    assert_both_cpus_sample(guest)


def test_collections_free_what_they_allocate(guest):
    def allocations():
        return int(guest.run(f"{ALLOCATIONS}allocations").stdout)

    with bare_module(guest):
        before = allocations()
        assert int(guest.run(f"{ALLOCATIONS}allocations 3< /dev/sep").stdout) > 0
        guest.run(f"race cycles {SEED} 20")
    # The kernel frees some of it only after a grace period.
    assert any(allocations() <= before for _ in range(30))


@pytest.mark.checked
def test_kmemleak_finds_nothing_after_all_that_and_lockdep_is_still_on(guest):
    assert not guest.run(KMEMLEAK, timeout=3000).stdout
    assert re.search(r"debug_locks: +1", guest.run("cat /proc/lockdep_stats").stdout)


@pytest.mark.slow
@pytest.mark.parametrize("cpu, kernel", zip(["intel-v5", "amd-v2"], KERNELS))
def test_the_shortest_period_on_64_cpus(boot, cpu, kernel):
    with bare_module(boot(cpu, kernel, cpus=64, append="slub_debug")) as guest:
        run = probe(guest, event(cycles_of(guest), 0, 1, flags=USER | KERNEL), rounds=1000,
                    cpus=2**64 - 1, ring=1 << 16, show=0)
    assert len(run.cpus) == 64 and all(cpu.taken and cpu.throttled_ns for cpu in run.cpus)
    assert not guest.problems()
    guest.close()
