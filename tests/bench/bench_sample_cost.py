"""What a sample costs through the driver and through perf, in instructions on the emulated PMU."""
import re
import sys
import tempfile
import time
from bisect import bisect
from collections import Counter, namedtuple
from pathlib import Path

from measure import result, sep

sys.path.append(str(sep.ROOT / "tests/lab"))
from seplab import Guest  # noqa: E402

# A model, the CPU to sample, and the accesses that it may make (None where it keeps perf's
# sequence). The first also gives the collector's figures.
CORES = {"intel-v5": ("intel-v5", 0, 5), "intel-v2": ("intel-v2", 0, 5),
         "intel-v4": ("intel-v4", 0, 5), "intel-spr": ("intel-spr", 0, 5),
         "p-core": ("intel-adl", 0, 5), "e-core": ("intel-adl", 1, None),
         "intel-unknown": ("intel-unknown", 0, None), "amd-4": ("amd-4", 0, 3),
         "amd-6": ("amd-6", 0, 3), "amd-v2": ("amd-v2", 0, 3)}
PERIOD, RARELY = 6_007, 600_011
# These give 100,000 samples, which drown the noise of starting and stopping, and 1,000.
LONG, SHORT = 100_000_000, 1_000_000
PERF = ("perf record -q -C {cpu} --no-bpf-event -e cycles:u -c {period} -o /var/tmp/perf.data "
        "{stacks}")
TOOLS = {
    "perf": PERF,
    # Without the pass over its samples that perf makes at the end. Ours still names them.
    "perf -B": PERF + " -B -N",
    "ours": "sepctl record -q -a -C {cpu} --source driver -e cycles:u:sa={period} --force "
            "-o /var/tmp/r.sep {stacks}",
}
STACKS = {"flat": ("", ""), "fp stacks": ("-g", "--stacks fp")}
# The model cannot tell a wake-up from a timer tick, so each is charged more than it takes.
WAKE_UP = 10_000
# Whose an interrupt's instructions are, by the first pattern that fits the function's name.
PARTS = {"the driver": r"\[sep\]|ktime_get|read_tsc|native_apic", "perf's idle IBS handler":
         r"perf_ibs|perf_sample_event_took", "timing each handler": r"sched_clock",
         "mitigations": r"thunk|srso|retbleed|untrain|bhb", "the rest of the kernel": r""}

Core = namedtuple("Core", "guest name cpu most_accesses")


def instructions(statistics):
    return statistics.user["instructions"] + statistics.kernel["instructions"]


def wake_ups(guest):
    return int(guest.run("awk '/IWI/ { print $2 }' /proc/interrupts").stdout)


def sample(core, tool, stacks, period=PERIOD, rounds=SHORT):
    """Six frames: spin, three callers, main and the C library's. The collector is elsewhere."""
    options = TOOLS[tool].format(cpu=core.cpu, period=period, stacks=STACKS[stacks][tool == "ours"])
    core.guest.pmu.clear()
    core.guest.run(f"taskset -c {1 - core.cpu} {options} -- "
                   f"taskset -c {core.cpu} /var/tmp/stacks chain {rounds}")
    return core.guest.pmu.statistics(core.cpu)


def beside_perf(what, ours, theirs, most):
    result(what, f"{ours:,.0f}; perf {theirs:,.0f}; {ours / theirs:.1%}", f"{most:.0%}",
           ours <= most * theirs)


def explain_interrupt(core):
    guest = core.guest
    listed = guest.run("sysctl -q kernel.kptr_restrict=0; grep -i ' t ' /proc/kallsyms; "
                       "sysctl -q kernel.kptr_restrict=2").stdout.splitlines()
    starts, names = zip(*sorted((int(line[:16], 16), line[19:]) for line in listed))
    guest.pmu.configure(profile=True)
    count = len(sample(core, "ours", "flat").costs)
    guest.pmu.configure(profile=False)
    parts = Counter()
    for address, run in guest.pmu.profile(core.cpu).items():
        name = names[bisect(starts, address) - 1]
        parts[next(part for part in PARTS if re.search(PARTS[part], name))] += run / count
    print(f"{core.name}, flat, on average: " +
          "; ".join(f"{part} {parts[part]:.0f}" for part in PARTS if parts[part]))


def compare_interrupts(core):
    # perf goes first, since a loaded module would add its idle handler to perf's interrupts.
    taken = {(tool, stacks): sample(core, tool, stacks)
             for tool in ("perf", "ours") for stacks in STACKS}
    for stacks in STACKS:
        name, ours, perf = f"{core.name}, {stacks}:", taken["ours", stacks], taken["perf", stacks]
        most = core.most_accesses or perf.nmi_accesses
        beside_perf(f"{name} interrupt to return", ours.nmi_instructions, perf.nmi_instructions,
                    0.37)
        result(f"{name} PMU accesses", f"{ours.nmi_accesses:.0f}; perf {perf.nmi_accesses:.0f}",
               f"{most:.0f}", ours.nmi_accesses <= most)
    if core.name in ("intel-v5", "amd-v2"):
        explain_interrupt(core)
    core.guest.run("rmmod sep")


def all_told(core, tool, stacks):
    """All that one more sample adds, but for the sampled CPU's timer ticks."""
    def run(period):
        before = wake_ups(core.guest)
        sampled = sample(core, tool, stacks, period, LONG)
        collector = core.guest.pmu.statistics(1 - core.cpu)
        return sampled.overflows, (sum(cost for cost, _ in sampled.costs) +
                                   instructions(collector) +
                                   WAKE_UP * (wake_ups(core.guest) - before))

    (few, base), (many, total) = run(RARELY), run(PERIOD)
    return (total - base) / (many - few)


def compare_all_told(core):
    costs = {(tool, stacks): all_told(core, tool, stacks) for tool in TOOLS for stacks in STACKS}
    for stacks in STACKS:
        for peer in ("perf", "perf -B"):
            beside_perf(f"{core.name}, {stacks}: all told, beside {peer}", costs["ours", stacks],
                        costs[peer, stacks], 0.5)


def on_second_cpu(guest, seconds):
    """Instructions a second there."""
    guest.pmu.clear()
    began = time.monotonic()
    time.sleep(seconds)
    return instructions(guest.pmu.statistics(1)) / (time.monotonic() - began)


def collector_share(guest):
    """The collector has one CPU to itself, and the other is sampled at the default rate."""
    guest.run("taskset -c 0 /var/tmp/stacks chain 99999999999 > /dev/null 2>&1 &")
    idle = on_second_cpu(guest, 5)
    guest.run("taskset -c 1 sepctl start --source driver -C 0 --force -o /var/tmp/r.sep; sleep 2")
    busy = on_second_cpu(guest, 10) - idle
    guest.run("sepctl stop")
    result("collector at 1 kHz, of a 1 G instruction/s CPU",
           f"{busy:,.0f} instructions/s; {busy / 1e9:.3%}", "0.1%", busy < 1e6)


def measure(name, directory):
    model, cpu, most_accesses = CORES[name]
    with Guest(model, directory=directory) as guest:
        core = Core(guest, name, cpu, most_accesses)
        # Hiding kernel addresses spares both tools a slow reading of the kernel's symbols.
        guest.run("taskset -p 1 1; cp stacks /var/tmp; "
                  "sysctl kernel.nmi_watchdog=0 kernel.kptr_restrict=2")
        guest.pmu.configure(late=0)
        compare_interrupts(core)
        if name == next(iter(CORES)):
            guest.pmu.configure(tally=True)
            compare_all_told(core)
            collector_share(guest)


def main(names):
    print("Emulated figures: instructions, not time.")
    with tempfile.TemporaryDirectory() as directory:
        sep.build(Path(directory, "stacks"), sep.ROOT / "tests/lab/driver/stacks.c",
                  "-fno-omit-frame-pointer")
        for name in names:
            measure(name, Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:] or list(CORES))
