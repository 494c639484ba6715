"""A Debian 12 guest with the emulated PMU, this build, and a directory of the host's."""
import hashlib
import re
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Sequence

from . import build, machine
from .agent import Sink
from .cache import CHECKOUT, LabError
from .models import DEFAULT_MODEL, MODELS
from .root import KERNELS, find_kernel

Command = str | Sequence[object]
Result = subprocess.CompletedProcess[str]

KERNEL_COMPLAINT = re.compile(
    r"\] WARNING:|BUG[: ]|Oops|Call Trace|general protection fault[:,]|unchecked MSR|Uhhuh"
    r"|Dazed and confused|UBSAN|KASAN|irq loop stuck|blocked for more than|[Hh]ard LOCKUP"
    r"|sepctl\[\d+\]: segfault|traps: sepctl")

# An emulated handler is slow enough for perf to throttle itself, unless told not to measure it. The
# guest's clock runs on while the host keeps it waiting, which after 20 seconds would read as a soft
# lock-up.
PREPARE = """
mount -o remount,rw /
mount -o ro,X-mount.mkdir /dev/vdb /opt/sep
date -s @{now} > /dev/null
mkdir -p /lib/modules/{release}/extra
[ ! -e /opt/sep/sep.ko ] || ln -sf /opt/sep/sep.ko /lib/modules/{release}/extra/
echo 0 > /proc/sys/kernel/perf_cpu_time_max_percent
echo 60 > /proc/sys/kernel/watchdog_thresh
"""
INSTALL_TOOL = "ln -sf /opt/sep/bin/sepctl /usr/local/bin/\n"
# A first recording measures skid, which would add to what a test sees of the PMU. So it looks as
# if that had been tried in vain. A test of it sets XDG_CACHE_HOME.
MACHINE = hashlib.sha256(b"lab\nQEMU Virtual CPU version 2.5+").hexdigest()[:16]
SKIP_CALIBRATION = f"""
mkdir -p /root/.cache/sep/machines /home/user/.cache/sep/machines
for home in /root /home/user; do
    echo '{{"cycles": {{}}, "branches": {{}}, "branch-misses": {{}}, "cache-misses": {{}}}}' \
        > $home/.cache/sep/machines/{MACHINE}-skid.json
done
chown -R user: /home/user/.cache
"""
START_WATCHDOG = "echo 1 2> /dev/null > /proc/sys/kernel/nmi_watchdog || true\n"
MOUNT_SHARE = "mount -t 9p -o trans=virtio,cache=mmap,msize=262144,X-mount.mkdir share{} {}\n"
SUSPEND = """
cd /sys/bus/virtio/drivers/9pnet_virtio
shares=$(echo virtio*)
for share in $shares; do echo $share > unbind; done
echo mem > /sys/power/state
for share in $shares; do echo $share > bind; done
"""


class GuestFault(Exception):
    """A command in the guest failed, died or left the PMU changed: never bad luck."""


class Guest:
    """
    `directory` appears in the guest under the same path, and so, read-only, does the checkout.
    `tool` and `module` say whether sepctl and sep.ko come from this tree. `disk` is a copy of
    the root's image, to boot from and to keep changes in.
    """

    def __init__(self, cpu: str = DEFAULT_MODEL, kernel: str = KERNELS[0], cpus: int = 2,
                 append: str = "", *, directory: Path | None = None, tool: bool = True,
                 module: bool = True, disk: Path | None = None, threads: int = 1) -> None:
        if cpu not in MODELS:
            raise LabError(f"no model {cpu}; choose from {', '.join(MODELS)}")
        self.cpu, self.cpus, self.kernel = cpu, cpus, find_kernel(kernel)
        self.cwd = (directory or Path.cwd()).resolve()
        if self.cwd == Path("/"):
            raise LabError("the guest cannot share /; run from another directory")
        self._shares = (CHECKOUT, self.cwd)
        self._scratch = tempfile.TemporaryDirectory(prefix="sep-lab-")
        scratch = Path(self._scratch.name)
        build.tool_disk(self.kernel, module, scratch / "tool.img")
        self._machine, self._boot_violations = machine.start(
            machine.Hardware(cpu, self.kernel, cpus, append, threads),
            machine.Attachments(scratch / "tool.img", self._shares, scratch / "console", disk))
        self.alive = True
        self.pmu = self._machine.pmu
        self.pmu.reset()
        script = PREPARE.format(now=int(time.time()) + 1, release=self.kernel.release)
        script += "" if kernel in KERNELS else "depmod 2> /dev/null\n"
        script += INSTALL_TOOL + SKIP_CALIBRATION if tool and build.tool_files() else ""
        script += "" if "nmi_watchdog=0" in append else START_WATCHDOG
        self.run(["sh", "-ec", script + self._mount_shares()], cwd="/")

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.alive = False
        self._machine.close()
        self._scratch.cleanup()

    def _mount_shares(self) -> str:
        return "".join(MOUNT_SHARE.format(index, shlex.quote(str(path)))
                       for index, path in enumerate(self._shares))

    def stream(self, words: Sequence[object], output: Sink, errors: Sink,
               cwd: Path | str | None = None, timeout: float | None = None) -> int:
        """Runs a program as root, passing on what it writes; returns its exit status."""
        try:
            self._machine.agent.start(words, cwd or self.cwd)
            return self._machine.agent.wait(output, errors, timeout)
        except (LabError, TimeoutError, ConnectionError) as error:
            self.alive = False
            raise self._machine.failure(f"{shlex.join(map(str, words))}: {error}") from None

    def run(self, command: Command, *, check: bool = True, user: bool = False,
            cwd: Path | str | None = None, timeout: float = 600) -> Result:
        """
        Runs a shell line or a list of words in `self.cwd`, as root or as `user`, who may sudo.
        What it starts in the background lives on. With `check` it must succeed; without, it
        still must not die by a signal.
        """
        words = ["bash", "-c", command] if isinstance(command, str) else list(map(str, command))
        if user:
            words = ["setpriv", "--reuid=user", "--regid=user", "--init-groups", "--reset-env",
                     *words]
        output, errors = bytearray(), bytearray()
        status = self.stream(words, output.extend, errors.extend, cwd, timeout)
        result = subprocess.CompletedProcess(words, status, output.decode(errors="replace"),
                                             errors.decode(errors="replace"))
        if status and (check or status > 128):
            raise GuestFault(f"{shlex.join(words)} exited with {status}:\n"
                             f"{result.stdout[-4000:]}{result.stderr[-4000:]}")
        return result

    def forget_machine(self) -> None:
        """Drops what the self-test and calibration have found."""
        self.run("rm -rf /root/.cache/sep/machines" + SKIP_CALIBRATION)

    def kernel_log(self) -> str:
        """What the kernel has logged since this or `problems` was last called."""
        return self.run(["dmesg", "--read-clear"], cwd="/").stdout

    def problems(self) -> list[str]:
        """The PMU's violations, and the kernel's log if it complains, since the last call."""
        found, self._boot_violations = self._boot_violations + self.pmu.violations(), []
        log = self.kernel_log()
        complaint = KERNEL_COMPLAINT.search(log)
        if complaint:
            found.append(log[log.rfind("\n", 0, complaint.start()) + 1:][:5000])
        return found

    @contextmanager
    def restoring_registers(self) -> Iterator[None]:
        """Fails unless every control register ends the block as it began it."""
        before = self.pmu.registers()
        yield
        changed = [f"cpu {cpu}: {name} was {old[name]:#x} and is {value:#x}"
                   for cpu, (old, new) in enumerate(zip(before, self.pmu.registers()))
                   for name, value in new.items() if value != old[name]]
        if changed:
            raise GuestFault("registers were not restored:\n" + "\n".join(changed))

    def stall(self, seconds: float) -> None:
        self._machine.stall(seconds)

    def inject_nmi(self) -> None:
        """As a crash button or a management controller does."""
        self._machine.command("inject-nmi")

    def suspend(self) -> None:
        """
        Suspends to RAM and wakes. Linux's 9p driver does not survive that, so it is unbound, and
        no process may be using the host's directories: work in the guest's /var/tmp.
        """
        unmount = "".join(f"umount {shlex.quote(str(path))}\n" for path in reversed(self._shares))
        with self._machine.waking():
            self.run(["sh", "-ec", unmount + SUSPEND + self._mount_shares()], cwd="/")
