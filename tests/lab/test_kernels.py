"""The main job on every kernel. Other tests keep to those in the root."""
import re

import pytest

from driver_lab import WATCHDOG, assert_accounted, prepare, report, samples
from seplab import CHECKOUT, KERNELS, OTHER_KERNELS
from seplab.cache import tool

SPIN_INSTRUCTIONS = 6
# As under systemd, where the kernel's allocations for a process are charged to its group.
IN_CGROUP = """cd /sys/fs/cgroup; echo +memory > cgroup.subtree_control; mkdir -p job
echo $$ > job/cgroup.procs; cd /var/tmp; rm -f r.sep
"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["driver", "perf"])
@pytest.mark.parametrize("kernel", [*OTHER_KERNELS, *KERNELS])
@pytest.mark.parametrize("cpu", ["intel-v5", "amd-v2"])
def test_start_and_stop_give_the_hotspot_and_its_callers(boot, cpu, kernel, source):
    guest = prepare(boot(cpu, kernel))
    printed = guest.run(f"set -e; {IN_CGROUP}"
                        f"sepctl start --source {source} -g -e instructions:sa=100000 -o r.sep\n"
                        "stacks chain 3000000; sepctl stop").stdout
    assert "spin" in printed
    result = report(guest, "module,function,stack")
    assert result["source"] == source
    if source == "driver":
        assert_accounted(result)
    under_main = [row["samples"] for row in result["rows"]
                  if row["function"] == "spin" and "main" in row["stack"]]
    # Before PerfMonV2, which 5.10 does not know, perf's handler on AMD counts its own instructions.
    most = 1.15 if (cpu, kernel, source) == ("amd-v2", "5.10", "perf") else 1.05
    assert 0.95 <= sum(under_main) / (3_000_000 * SPIN_INSTRUCTIONS / 100_000) <= most
    assert samples(result, module="[kernel]") > samples(result, module="[kernel]", function=None)
    assert guest.run(["cat", WATCHDOG]).stdout == "1\n"


def test_dkms_takes_linux_5_10_and_later():
    pattern = tool("bash", "-c", 'source "$0"; echo -n "$BUILD_EXCLUSIVE_KERNEL"',
                   CHECKOUT / "dkms/dkms.conf")
    releases = ["4.18.0-553.el8_10.x86_64", "4.19.0-27-amd64", "5.4.0-216-generic", "5.9.16",
                "5.10.0-46-amd64", "5.14.0-570.el9.x86_64", "6.1.0-40-amd64", "7.3.8+deb13-amd64",
                "10.0.1"]
    assert [release for release in releases if re.search(pattern, release)] == releases[4:]
