"""The lab itself: its command, its strictness, and the machines that it can be."""
import subprocess
from pathlib import Path
from typing import Callable

import pytest

from seplab import CHECKOUT, Guest, GuestFault

Boot = Callable[..., Guest]
SELECT0 = 0x186


def write_msr(guest: Guest, address: int, value: int) -> bool:
    (guest.cwd / "value").write_bytes(value.to_bytes(8, "little"))
    return not guest.run(f"modprobe msr; dd if=value of=/dev/cpu/0/msr oflag=seek_bytes "
                         f"seek={address} bs=8", check=False).returncode


def test_run_passes_on_output_status_and_files(tmp_path: Path) -> None:
    directory = tmp_path / "a b,c"
    directory.mkdir()
    (directory / "in").write_text("from the host\n")
    script = ("cat in; echo \"$1\" >&2; modprobe sep && ls /dev/sep > out; sepctl --version >> out;"
              "uname -r >> out; exit 7")
    done = subprocess.run([CHECKOUT / "tests/lab/run", "--kernel", "6.12", "--",
                           "sh", "-c", script, "sh", "it's $HOME"],
                          cwd=directory, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "from the host\n", "it's $HOME\n")
    device, version, release = (directory / "out").read_text().splitlines()
    assert (device, version.split()[0], release[:5]) == ("/dev/sep", "sepctl", "6.12.")


def test_reserved_bits_and_absent_registers_fault_and_are_logged(boot: Boot) -> None:
    guest = boot(module=False)
    assert not write_msr(guest, SELECT0, 1 << 63)
    assert not write_msr(guest, 0xc0010200, 0)
    reserved, absent = guest.pmu.violations()
    assert "written to MSR 0x186" in reserved and "0xc0010200 does not exist" in absent


def test_a_register_left_changed_is_noticed(boot: Boot) -> None:
    guest = boot(module=False)
    with pytest.raises(GuestFault, match="cpu 0: select0 was 0x0 and is 0xc0"):
        with guest.restoring_registers():
            assert write_msr(guest, SELECT0, 0xc0)
    assert write_msr(guest, SELECT0, 0)


def test_a_complaint_in_the_kernel_log_is_noticed(boot: Boot) -> None:
    guest = boot(module=False)
    guest.run("echo l > /proc/sysrq-trigger")
    assert "Call Trace" in guest.problems()[0]
    assert not guest.problems()


def test_the_user_is_unprivileged_and_may_sudo(boot: Boot) -> None:
    assert boot(module=False).run("id -un; sudo id -un", user=True).stdout == "user\nroot\n"


def test_suspend_resets_the_pmu_and_the_guest_goes_on(boot: Boot) -> None:
    guest = boot(module=False)
    assert write_msr(guest, 0x1a6, 0x11)
    guest.suspend()
    assert guest.pmu.registers()[0]["offcore0"] == 0
    guest.run("perf stat -x , -o counts -e instructions:u true")
    assert int((guest.cwd / "counts").read_text().splitlines()[-1].split(",")[0]) > 10_000
    guest.close()


@pytest.mark.slow
def test_64_cpus_each_have_a_pmu(boot: Boot) -> None:
    guest = boot(cpus=64, module=False)
    guest.run("taskset -c 63 perf record -B -N --no-bpf-event -e cycles:u -c 10007 true")
    assert guest.pmu.statistics(cpu=63).interrupts > 5
    guest.close()
