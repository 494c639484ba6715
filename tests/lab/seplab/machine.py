"""QEMU itself. Each kind of machine boots once; afterwards it starts from a cached snapshot."""
import json
import re
import shlex
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Iterator

from . import build, debian
from .agent import Agent
from .cache import LAB, LabError, cached, digest
from .models import MODELS
from .pmu import Pmu
from .root import Kernel

BOOT_SECONDS = 600
# The timers cannot be calibrated on a busy host. The rest skips slow work that nothing needs.
KERNEL_ARGUMENTS = ("console=ttyS0 quiet panic=-1 tsc=reliable no_timer_check nmi_watchdog=0 "
                    "cryptomgr.notests rcupdate.rcu_cpu_stall_timeout=300 noreplace-smp "
                    "acpi=noirq "
                    "initcall_blacklist=crypto_kdf108_init,init_encrypted,blake2s_mod_init")


@dataclass(frozen=True)
class Hardware:
    cpu: str
    kernel: Kernel
    cpus: int
    append: str
    threads: int = 1  # of each core

    @property
    def megabytes(self) -> int:
        return 1024 if self.cpus <= 8 else 2048


@dataclass(frozen=True)
class Attachments:
    """What may differ between a snapshot and a machine started from it."""
    tool_disk: Path
    shares: tuple[Path, Path]
    console: Path
    own_disk: Path | None = None  # a root that keeps its changes


@cache
def host_tsc_khz() -> int:
    """The guest reads the host's time-stamp counter, whose rate Linux gives as BogoMIPS."""
    found = re.search(r"bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    return round(float(found[1]) * 500) if found else 2_000_000


def escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def boot_arguments(hardware: Hardware) -> list[str]:
    kernel = hardware.kernel
    # Only the compressed image can choose a random address for itself.
    image = kernel.compressed if "kaslr" in hardware.append.split() else kernel.unpacked
    return ["-kernel", str(image), "-initrd", str(build.initramfs(kernel)),
            "-append", f"{KERNEL_ARGUMENTS} tsc_early_khz={host_tsc_khz()} {hardware.append}"]


def hardware_arguments(hardware: Hardware) -> list[str]:
    threads = f",threads={hardware.threads}" if hardware.threads > 1 else ""
    return ["-nodefaults", "-display", "none", "-no-reboot", "-accel", "tcg,thread=multi",
            "-machine", "pc,memory-backend=ram,smm=off,i8042=off",
            "-cpu", MODELS[hardware.cpu].qemu_cpu, "-smp", f"{hardware.cpus}{threads}",
            "-device", "virtio-blk-pci,drive=root,num-queues=1",
            "-device", "virtio-blk-pci,drive=tool,num-queues=1",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
            "-device", "virtio-9p-pci,fsdev=share0,mount_tag=share0",
            "-device", "virtio-9p-pci,fsdev=share1,mount_tag=share1"]


def attachment_arguments(hardware: Hardware, attached: Attachments) -> list[str]:
    root = escaped(attached.own_disk or hardware.kernel.disk)
    disk = "if=none,format=raw,cache=unsafe"
    share = "local,security_model=none,multidevs=remap"
    return ["-drive", f"id=root,{disk},file={root},snapshot={'off' if attached.own_disk else 'on'}",
            "-drive", f"id=tool,{disk},file={escaped(attached.tool_disk)},readonly=on",
            "-fsdev", f"{share},id=share0,path={escaped(attached.shares[0])},readonly=on",
            "-fsdev", f"{share},id=share1,path={escaped(attached.shares[1])}",
            "-serial", f"file:{attached.console}"]


class Machine:
    """A stopped QEMU with the three channels to it: monitor, agent and PMU."""

    def __init__(self, hardware: Hardware, attached: Attachments, memory: str, *more: str) -> None:
        self._console = attached.console
        self._errors = attached.console.with_suffix(".qemu")
        self._sockets, theirs = zip(*(socket.socketpair() for _ in range(3)))
        monitor, agent, control = (end.fileno() for end in theirs)
        command = [
            *debian.inside(debian.lab_tools()), "qemu-system-x86_64", "-S",
            *hardware_arguments(hardware), *attachment_arguments(hardware, attached), *more,
            "-object", f"{memory},id=ram,size={hardware.megabytes}M",
            "-chardev", f"socket,id=monitor,fd={monitor}", "-mon", "monitor,mode=control",
            "-chardev", f"socket,id=agent,fd={agent}",
            "-plugin", f"{escaped(build.plugin())},model={hardware.cpu},control={control}"]
        with open(self._errors, "w") as errors:
            self._process = subprocess.Popen(command, pass_fds=(monitor, agent, control),
                                             stdin=subprocess.DEVNULL, stdout=errors, stderr=errors)
        for end in theirs:
            end.close()
        self._monitor = self._sockets[0].makefile("rw")
        self.agent = Agent(self._sockets[1])
        self.pmu = Pmu(self._sockets[2])
        self.command("qmp_capabilities")

    def command(self, name: str, **arguments: Any) -> Any:
        try:
            print(json.dumps({"execute": name, "arguments": arguments}), file=self._monitor,
                  flush=True)
            for reply in map(json.loads, self._monitor):
                if "error" in reply:
                    raise LabError(f"QEMU refused {name}: {reply['error']['desc']}")
                if "return" in reply:
                    return reply["return"]
        except ConnectionError:
            pass
        raise self.failure("QEMU stopped")

    def failure(self, what: str) -> LabError:
        """Ends the machine, and explains with its last words."""
        self.close()
        said = [path.read_text(errors="replace")[-16000:]
                for path in (self._console, self._errors) if path.exists()]
        return LabError("\n".join([what, *said]).strip())

    def boot(self) -> None:
        self.command("cont")
        try:
            self.agent.wait(print, print, BOOT_SECONDS)
        except (LabError, OSError):
            raise self.failure("the guest did not boot") from None

    def migrate(self, command: str, shell: str) -> None:
        """Saves or loads the devices and processors. Memory is in its own file, and is mapped."""
        self.command("migrate-set-capabilities",
                     capabilities=[{"capability": "x-ignore-shared", "state": True}])
        self.command(command, uri=f"exec:{shell}")
        while (status := self.command("query-migrate").get("status")) != "completed":
            if status == "failed":
                raise self.failure("the snapshot failed")
            time.sleep(0.005)

    @contextmanager
    def waking(self) -> Iterator[None]:
        """Wakes the guest whenever it sleeps. Its own alarm could ring before it has got there."""
        done = threading.Event()

        def watch() -> None:
            with suppress(LabError, OSError):  # the block's own command reports a dead machine
                while not done.wait(0.2):
                    if self.command("query-status")["status"] == "suspended":
                        self.command("system_wakeup")

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def stall(self, seconds: float) -> None:
        """As a busy host does: the guest stands still, and its clock runs on."""
        self._process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for end in self._sockets:
            end.close()


def take_snapshot(hardware: Hardware, directory: Path) -> None:
    blank = directory / "blank"
    with open(blank, "wb") as disk:
        disk.truncate(build.TOOL_DISK_SIZE)
    machine = Machine(hardware, Attachments(blank, (directory, directory), directory / "console"),
                      f"memory-backend-file,mem-path={escaped(directory / 'ram')},share=on",
                      *boot_arguments(hardware))
    try:
        machine.boot()
        machine.command("stop")
        machine.migrate("migrate", f"cat > {shlex.quote(str(directory / 'devices'))}")
        (directory / "pmu").write_text(" ".join(machine.pmu.ask("save")))
        (directory / "violations").write_text(json.dumps(machine.pmu.violations()))
    finally:
        machine.close()
    blank.unlink()


def snapshot_name(hardware: Hardware) -> str:
    """Of the plugin, only what describes the processor to a booting kernel is in a snapshot."""
    described = [LAB / "pmu" / name
                 for name in ("model.c", "intel.c", "amd.c", "extensions.c", "registers.h")]
    key = digest(hardware_arguments(hardware), boot_arguments(hardware),
                 debian.lab_tools().name, *described)
    return f"snapshot-{hardware.cpu}-{key}"


def start(hardware: Hardware, attached: Attachments) -> tuple[Machine, list[str]]:
    """A running machine whose agent is waiting, and the PMU's complaints about its boot."""
    if attached.own_disk:
        machine = Machine(hardware, attached, "memory-backend-ram", *boot_arguments(hardware))
        machine.boot()
        return machine, []
    snapshot = cached(snapshot_name(hardware), lambda new: take_snapshot(hardware, new))
    # No kernel is named: QEMU would load it again, over the running one, on waking from suspend.
    machine = Machine(hardware, attached,
                      f"memory-backend-file,mem-path={escaped(snapshot / 'ram')},share=off",
                      "-incoming", "defer")
    machine.migrate("migrate-incoming", f"cat {shlex.quote(str(snapshot / 'devices'))}")
    machine.pmu.ask("load", (snapshot / "pmu").read_text())
    machine.command("cont")
    return machine, json.loads((snapshot / "violations").read_text())
