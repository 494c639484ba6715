"""sepctl's side of the driver: loading it, the watchdog, and the reasons for doing without."""
import re

import pytest
from pytest import approx

from driver_lab import (WATCHDOG, assert_accounted, notes, prepare, record, report, samples)
from seplab import KERNELS, build

START = "sepctl start --force -o /var/tmp/r.sep"
SPIN_INSTRUCTIONS = 6  # in a round of stacks.c's loop


def watchdog_is_on(guest):
    return guest.run(["cat", WATCHDOG]).stdout == "1\n"


def collector(guest):
    return re.search(r"collector pid (\d+)", guest.run("sepctl status").stdout)[1]


def wait_until(guest, condition):
    guest.run(f"until {condition}; do sleep 0.1; done", timeout=120)


def assert_perf_and_watchdog_work(guest):
    assert watchdog_is_on(guest)
    guest.pmu.clear()
    counted = guest.run("perf stat -x, -e instructions:u stacks chain 1000000").stderr
    assert int(counted.split(",")[0]) == approx(1_000_000 * SPIN_INSTRUCTIONS, rel=0.02)
    assert guest.run("dmesg | grep -c 'NMI watchdog: Enabled'").stdout != "0\n"


def refusal(guest, options="", **more):
    said = guest.run(f"sepctl record --source driver --force -o /tmp/no.sep {options} -- true",
                     check=False, **more)
    assert said.returncode == 1 and len(said.stderr.splitlines()) == 1, said.stderr
    return said.stderr


@pytest.mark.parametrize("cpu, kernel", zip(["intel-v5", "amd-v2"], KERNELS))
def test_start_and_stop_load_the_module_and_hand_everything_back(boot, cpu, kernel):
    guest = prepare(boot(cpu, kernel))
    guest.run("rm -f /var/tmp/r.sep; rmmod sep || true")
    guest.run(f"sudo {START} -e instructions:u:sa=20000,instructions:u:sa=30000", user=True)
    assert not watchdog_is_on(guest)
    busy = guest.run("perf stat -e instructions:u true; test $? = 255")
    assert "Device or resource busy" in busy.stderr
    assert "another collection is running" in refusal(guest)
    assert guest.run("rmmod sep", check=False).returncode
    guest.run("stacks chain 3000000")
    assert "spin" in guest.run("sudo sepctl stop", user=True).stdout
    result = report(guest, "event,function")
    assert result["source"] == "driver"
    assert_accounted(result)
    found = [samples(result, function="spin", event=event["name"]) for event in result["events"]]
    assert found == approx([3_000_000 * SPIN_INSTRUCTIONS / n for n in (20_000, 30_000)], rel=0.015)
    assert_perf_and_watchdog_work(guest)
    guest.run("rmmod sep; rm /var/tmp/r.sep")


@pytest.mark.parametrize("guardian_too", [False, True])
def test_everything_is_handed_back_after_kill_9(boot, guardian_too):
    guest = prepare(boot())
    guest.run(START)
    pid = collector(guest)
    guest.run(f"kill -9 {'$(pgrep -x sep-guardian)' * guardian_too} {pid}")
    wait_until(guest, "rmmod sep 2> /dev/null")
    if guardian_too:
        assert not watchdog_is_on(guest)
        guest.run("sepctl status", check=False)
    wait_until(guest, f"grep -q 1 {WATCHDOG}")
    assert_perf_and_watchdog_work(guest)


@pytest.mark.statistical
def test_a_stopped_reader_loses_samples_and_says_so(boot):
    guest = prepare(boot())
    guest.run(f"{START} -e instructions:u:sa=20000 --buffer-size 16k")
    pid = collector(guest)
    guest.run(f"kill -STOP {pid}; stacks chain 3000000; kill -CONT {pid}")
    assert "lost" in guest.run("sepctl stop").stdout
    result = report(guest)
    assert_accounted(result)
    assert result["lost"] > 700


@pytest.mark.statistical
@pytest.mark.slow
def test_a_rolling_recording_accounts_for_every_sample(boot):
    # The size is checked once a second, and the work alone takes less than that.
    result = record(boot(), "-g -e instructions:u:sa=20000 --max-size 4k --rolling",
                    "sh -c 'for i in 1 2 3 4; do stacks chain 5000000; sleep 1; done'")
    assert "rolling" in notes(result) and 0 < result["samples"] < 6000
    assert result["rows"][0]["function"] == "spin"
    for cpu in result["recordings"][0]["cpus"]:
        assert cpu["kept"] + cpu["lost"] == cpu["taken"]


def test_throttling_is_reported(boot):
    result = record(boot(), "-e cycles:sa=1", "stacks chain 1000")
    facts = result["recordings"][0]
    assert result["throttled"] and "throttled" in notes(result)
    assert all(gap["start"] < gap["end"] for gap in facts["gaps"])
    assert_accounted(result)


@pytest.mark.statistical
def test_more_events_than_counters_are_scaled_and_marked(boot):
    events = ",".join(["instructions:u:sa=250000"] * 8)
    result = record(boot("amd-v2"), f"-e {events}", "stacks chain 15000000")
    assert "scaled" in notes(result)
    assert [event["weight"] for event in result["events"]] == approx(
        [15_000_000 * SPIN_INSTRUCTIONS] * 8, rel=0.25)


@pytest.mark.statistical
def test_a_cpu_that_comes_online_joins(boot):
    guest = prepare(boot())
    online = "/sys/devices/system/cpu/cpu1/online"
    guest.run(f"echo 0 > {online}; {START} -e instructions:u:sa=20000")
    for _ in range(2):
        guest.run(f"echo 1 > {online}; taskset -c 1 stacks chain 1000000; echo 0 > {online}")
    guest.run(f"echo 1 > {online}; sepctl stop")
    result = report(guest, "cpu")
    assert samples(result, cpu=1) >= 2_000_000 * SPIN_INSTRUCTIONS / 20_000
    assert_accounted(result)


@pytest.mark.statistical
def test_pids_are_those_of_the_collectors_namespace(boot):
    guest = prepare(boot())
    guest.run("unshare --pid --fork --mount-proc sepctl record -q --source driver --force "
              "-o /var/tmp/r.sep -e cycles:u:sa=50000 -- stacks chain 1000000")
    rows = [row for row in report(guest, "pid,function")["rows"] if row["function"] == "spin"]
    assert len(rows) == 1 and 1 < rows[0]["pid"] < 20 and rows[0]["samples"] > 100


def test_the_reasons_for_doing_without(boot):
    guest = prepare(boot())
    guest.run("rmmod sep || true; echo 2 > /proc/sys/kernel/perf_event_paranoid")
    assert "sudo" in refusal(guest, user=True)
    guest.run("modprobe sep")
    assert "sudo" in refusal(guest, user=True)
    guest.run("echo 3 > /proc/sys/kernel/perf_event_paranoid")

    assert "too long" in refusal(guest, f"-e cycles:sa={1 << 41}")

    beside_perf = "perf stat -a -e cycles -o /dev/null -- sepctl record --force -o /var/tmp/r.sep"
    said = guest.run(f"{beside_perf} -- stacks chain 1000000 2>&1").stdout
    assert "Source: perf" in said and "using the counters" in said, said
    assert watchdog_is_on(guest)

    hide = "mount -t tmpfs none /lib/modules; sepctl record --source driver -o /tmp/no.sep -- true"
    said = guest.run(f"rmmod sep; unshare -m sh -c '{hide}'", check=False)
    assert said.returncode == 1 and "not installed" in said.stderr


def test_secure_boot_is_explained(boot):
    guest = boot()
    guest.run("rmmod sep || true; echo Y > /sys/module/module/parameters/sig_enforce")
    assert "mokutil" in refusal(guest)
    guest.close()


def test_no_pmu_is_explained_with_and_without_the_module(boot):
    guest = boot("none")
    assert "no PMU" in refusal(guest)
    guest.run("modprobe sep")
    assert "no PMU" in refusal(guest)
    guest.run("rmmod sep")


@pytest.mark.statistical
def test_perfmon_v6_needs_asking_for(boot):
    guest = prepare(boot("intel-hybrid"))
    said = guest.run("sepctl record --force -o /var/tmp/r.sep -- stacks chain 100000 2>&1").stdout
    assert "Source: driver" not in said and "--source driver" in said
    on_both = "sh -c 'taskset -c 0 stacks chain 1000000; taskset -c 1 stacks chain 1000000'"
    result = record(guest, "-e instructions:u:sa=20000", on_both, by="cpu,function")
    for number in (0, 1):
        assert samples(result, cpu=number, function="spin") == approx(300, rel=0.03)


@pytest.mark.slow
def test_a_module_of_another_version_is_explained(boot, tmp_path):
    guest = boot()
    build.mirror(build.module_sources(), tmp_path)
    contract = tmp_path / "include/sep/control.h"
    changed = re.sub(r"SEP_ABI_VERSION \d+", "SEP_ABI_VERSION 200", contract.read_text())
    contract.unlink()
    contract.write_text(changed)
    guest.kernel.make(f"M={tmp_path / 'kmod'}")
    guest.run("rmmod sep; insmod kmod/sep.ko")
    assert "speaks version 200" in refusal(guest)
    guest.run("rmmod sep")
