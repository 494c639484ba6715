"""What the driver's tests share: the programs in driver/, and reading what they and sepctl give."""
import json
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

from seplab import CHECKOUT, MODELS
from seplab.build import gcc
from seplab.cache import cached, digest, tool
from seplab.models import VARIANTS

WITH_PMU = [model for model in MODELS if model not in ("none", *VARIANTS)]
WATCHDOG = "/proc/sys/kernel/nmi_watchdog"

# From include/sep/.
USER, KERNEL, PRECISE, MEMORY = 1, 2, 4, 8
FIXED, SLOTS, METRIC, IBS = 32, 35, 48, 63
WANT_REGISTERS, WANT_BRANCHES, WANT_CALL_STACK = 1, 16, 32
PREDICTED = 2
DISTURBED, UNSERVED, GUEST = 1, 8, 16
IN_KERNEL, EXACT = 1 << 8, 1 << 9

INSTRUCTIONS = 0xc0
# One round of probe.c's loop.
LOOP_INSTRUCTIONS, LOOP_BRANCHES, LOOP_CYCLES = 9, 3, 48

Sample = namedtuple("Sample",
                    "event flags pid time ip period cx stack_top address overrun branches")
Branch = namedtuple("Branch", "source target flags cycles")


@cache
def programs():
    """The directory that holds them, built."""
    sources = sorted((CHECKOUT / "tests/lab/driver").glob("*.[ch]"))

    def make(directory):
        for source in (path for path in sources if path.suffix == ".c"):
            gcc("-O2", "-g", "-Wall", "-Werror", "-D_GNU_SOURCE", "-static",
                "-fno-omit-frame-pointer", "-I", CHECKOUT / "include", source,
                "-o", directory / source.stem)

    return cached("driver-" + digest(*sources, *sorted(CHECKOUT.glob("include/sep/*.h"))), make)


@cache
def symbols(program="probe"):
    """The addresses of the labels in one of them."""
    listed = subprocess.check_output(["nm", programs() / program], text=True).splitlines()
    return SimpleNamespace(**{words[2].removeprefix("known_"): int(words[0], 16)
                              for words in map(str.split, listed)
                              if words[-1].startswith("known_") or words[-1] == "divisor"})


def in_loop(address):
    return symbols().loop <= address <= getattr(symbols(), "return")


def prepare(guest):
    """Puts the programs on the guest's own disk, which is far quicker than the shared one."""
    if not getattr(guest, "has_driver_programs", False):
        tool("cp", "-r", programs(), guest.cwd / "programs")
        guest.run("chmod -R a+rX programs; cp programs/* /usr/local/bin/")
        guest.has_driver_programs = True
    return guest


@contextmanager
def bare_module(guest):
    """The module without sepctl: loaded, with the watchdog off, and checked for what it leaves."""
    prepare(guest).run(f"modprobe sep; echo 0 > {WATCHDOG}")
    guest.pmu.clear()
    with guest.restoring_registers():
        yield guest
    guest.run(f"echo 1 > {WATCHDOG}")


def forgive_kvm(guest):
    """As it loads, KVM tries the registers of every processor that it knows."""
    assert all("does not exist" in text for text in guest.pmu.violations())


def event(code, counter=0, period=0, frequency=0, flags=USER, group=0, core_type=0, extra=0,
          value=0):
    return ",".join(map(str, (code, counter, period, frequency, flags, group, core_type, extra,
                              value)))


def probe(guest, *events, trouble=0, **options):
    """What probe.c prints, with attributes for keys and Samples for samples."""
    words = ["probe", *events, *(f"{name}={value}" for name, value in options.items())]
    found = json.loads(guest.run(words).stdout, object_hook=lambda keys: SimpleNamespace(**keys))
    for cpu in getattr(found, "cpus", []):
        cpu.samples = [Sample(*row[:10], [Branch(*branch) for branch in row[10:]])
                       for row in cpu.samples]
        cpu.counts = [count for count, _ in cpu.totals]
        assert cpu.kept + cpu.lost == cpu.taken
        assert not cpu.trouble & ~trouble
    return found


def on_every_type(guest, *events):
    """Dictionaries of arguments for `event`, placed once on each core type."""
    return [event(**keys, core_type=kind.core_type) for kind in probe(guest).types
            for keys in events]


def cycles_of(guest):
    return 0x76 if guest.cpu.startswith("amd") else 0x3c


def record(guest, options, command, by="function", more=""):
    """Records through the driver, and returns the JSON report."""
    prepare(guest)
    return json.loads(guest.run(
        f"sepctl record -q --source driver --force -o /var/tmp/r.sep {options} -- {command} && "
        f"sepctl report /var/tmp/r.sep --by {by} --limit 0 --format json {more}").stdout)


def report(guest, by="function"):
    return json.loads(guest.run(
        f"sepctl report /var/tmp/r.sep --by {by} --limit 0 --format json").stdout)


def samples(result, **wanted):
    return sum(row["samples"] for row in result["rows"]
               if all(row[key] == value for key, value in wanted.items()))


def notes(result):
    return "\n".join(note["text"] for note in result["notes"])


def assert_accounted(result):
    cpus = result["recordings"][0]["cpus"]
    assert cpus and all(cpu["kept"] + cpu["lost"] == cpu["taken"] for cpu in cpus)
