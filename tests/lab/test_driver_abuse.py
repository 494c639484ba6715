"""Bad input and bad timing, on a kernel that checks its heap. --slow runs far more."""
import os

import pytest

from driver_lab import (INSTRUCTIONS, KERNEL, USER, WATCHDOG, assert_accounted, bare_module, event,
                        prepare, probe, report, samples)
from seplab import KERNELS

SEED = int(os.environ.get("SEP_ABUSE_SEED", 1))

RIVALS = """
rival() { while [ ! -e /tmp/enough ]; do eval "$1"; sleep 0.2; done > /dev/null 2>&1 & }
rm -f /tmp/enough
online=/sys/devices/system/cpu/cpu1/online
rival "echo 0 > $online; echo 1 > $online"
rival "rmmod sep && modprobe sep"
rival "perf stat -a -e cycles true; sleep 1"
rival "sepctl record -q --source driver --force -o /var/tmp/rival.sep -- true; sleep 1"
"""


@pytest.fixture(scope="module", ids="-".join, params=[
    ("intel-v5", KERNELS[0]), ("amd-v2", KERNELS[1]),
    pytest.param(("intel-v5", KERNELS[1]), marks=pytest.mark.slow),
    pytest.param(("amd-v2", KERNELS[0]), marks=pytest.mark.slow)])
def machine(request):
    return request.param


@pytest.fixture
def guest(boot, machine, request):
    guest = prepare(boot(*machine, append="slub_debug"))
    guest.scale = 25 if request.config.getoption("--slow") else 1
    return guest


def abuse(guest, kind, rounds):
    return list(map(int, guest.run(["abuse", kind, SEED, rounds * guest.scale]).stdout.split()))


def test_random_messages(guest):
    with bare_module(guest):
        accepted, refused = abuse(guest, "messages", 400)
    assert accepted > 20 and refused > 100
    # The only way to learn which bits an extra register has is to offer it some.
    assert not [text for text in guest.pmu.violations() if "reserved" not in text]


def test_random_mappings(guest):
    with bare_module(guest):
        abuse(guest, "mappings", 1000)


def test_random_ring_headers(guest):
    with bare_module(guest):
        assert 300 < sum(abuse(guest, "tails", 200)) <= guest.pmu.statistics().overflows


def test_an_unprivileged_user_can_do_nothing(guest):
    with bare_module(guest):
        guest.run("chmod 666 /dev/sep; abuse rights 0 0; chmod 600 /dev/sep")


def test_cycles_racing_with_hotplug_rmmod_perf_and_kill(guest):
    guest.run(f"modprobe sep; echo 0 > {WATCHDOG}")
    guest.run(f"{RIVALS}\nabuse cycles {SEED} {40 * guest.scale}; status=$?; touch /tmp/enough; "
              "wait; exit $status", timeout=3000)
    with bare_module(guest):
        run = probe(guest, event(INSTRUCTIONS, 0, 10_000), rounds=100_000, cpus=3)
    assert run.cpus[1].kept > 80
    guest.run("rmmod sep")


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


def test_sampling_goes_on_after_suspend(guest):
    guest.run("sepctl start --source driver --force -o r.sep -e instructions:u:sa=20000",
              cwd="/var/tmp")
    guest.suspend()
    guest.run("for cpu in 0 1; do taskset -c $cpu stacks chain 1000000; done; sepctl stop")
    result = report(guest, "cpu")
    assert_accounted(result)
    assert samples(result, cpu=0) >= 295 and samples(result, cpu=1) >= 295


@pytest.mark.slow
def test_the_shortest_period_on_64_cpus(boot):
    with bare_module(boot(cpus=64, append="slub_debug")) as guest:
        run = probe(guest, event(0x3c, 0, 1, flags=USER | KERNEL), rounds=1000, cpus=2**64 - 1,
                    ring=1 << 16, show=0)
    assert len(run.cpus) == 64 and all(cpu.taken and cpu.throttled_ns for cpu in run.cpus)
    guest.close()
