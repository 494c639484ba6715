"""What a sample costs through the driver and through perf, in instructions on the emulated PMU."""
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from measure import result, sep

sys.path.append(str(sep.ROOT / "tests/lab"))
from seplab import Guest  # noqa: E402

# The accesses that each may make; None where the driver keeps perf's sequence.
MODELS = {"intel-v5": 5, "amd-v2": 3, "intel-unknown": None}
PERIOD, RARELY = 6_007, 600_011
# Six frames: spin, three callers, main and the C library's. It gives 100,000 samples, which
# drown the noise of starting and stopping.
WORKLOAD = "taskset -c 0 /var/tmp/stacks chain 100000000"
PERF = "perf record -q -C 0 --no-bpf-event -e cycles:u -c {period} -o /var/tmp/perf.data {stacks}"
TOOLS = {
    "perf": PERF,
    # Without the pass over its samples that perf makes at the end. Ours still names them.
    "perf -B": PERF + " -B -N",
    "ours": "sepctl record -q -a -C 0 --source driver -e cycles:u:sa={period} --force "
            "-o /var/tmp/r.sep {stacks}",
}
STACKS = {"flat": ("", ""), "fp stacks": ("-g", "--stacks fp")}
# The model cannot tell a wake-up from a timer tick, so each is charged more than it takes.
WAKE_UP = 10_000

Cost = namedtuple("Cost", "interrupt accesses everything")


def instructions(statistics):
    return statistics.user["instructions"] + statistics.kernel["instructions"]


def wake_ups(guest):
    return int(guest.run("awk '/IWI/ { print $2 }' /proc/interrupts").stdout)


def sample(guest, tool, stacks, period):
    """The collector has the second CPU, so that the first one's timer ticks can be left out."""
    options = TOOLS[tool].format(period=period, stacks=STACKS[stacks][tool == "ours"])
    before = wake_ups(guest)
    guest.pmu.clear()
    guest.run(f"taskset -c 1 {options} -- {WORKLOAD}")
    sampled, collector = guest.pmu.statistics(0), guest.pmu.statistics(1)
    return sampled, (sum(cost for cost, _ in sampled.costs) + instructions(collector) +
                     WAKE_UP * (wake_ups(guest) - before))


def cost(guest, tool, stacks):
    """A typical interrupt's instructions and accesses, and all that one more sample adds."""
    (few, base), (many, total) = (sample(guest, tool, stacks, n) for n in (RARELY, PERIOD))
    return Cost(many.nmi_instructions, many.nmi_accesses,
                (total - base) / (many.overflows - few.overflows))


def beside_perf(what, ours, theirs, most):
    result(what, f"{ours:,.0f}; perf {theirs:,.0f}; {ours / theirs:.1%}", f"{most:.0%}",
           ours <= most * theirs)


def compare(guest, most_accesses, with_collector):
    costs = {}
    # perf goes first, since a loaded module would add its idle handler to perf's interrupts.
    for tool in TOOLS if with_collector else ("perf", "ours"):
        sample(guest, tool, "fp stacks", RARELY)  # for the page cache
        costs |= {(tool, stacks): cost(guest, tool, stacks) for stacks in STACKS}
    for stacks in STACKS:
        name, ours, perf = f"{guest.cpu}, {stacks}:", costs["ours", stacks], costs["perf", stacks]
        most = most_accesses or perf.accesses
        beside_perf(f"{name} interrupt to return", ours.interrupt, perf.interrupt, 0.37)
        result(f"{name} PMU accesses", f"{ours.accesses:.0f}; perf {perf.accesses:.0f}",
               f"{most:.0f}", ours.accesses <= most)
        for peer in ("perf", "perf -B") if with_collector else ():
            beside_perf(f"{name} all told, beside {peer}", ours.everything,
                        costs[peer, stacks].everything, 0.5)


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


def main(models):
    print("Emulated figures: instructions, not time.")
    with tempfile.TemporaryDirectory() as directory:
        sep.build(Path(directory, "stacks"), sep.ROOT / "tests/lab/driver/stacks.c",
                  "-fno-omit-frame-pointer")
        for model in models:
            with Guest(model, directory=Path(directory)) as guest:
                # Hiding kernel addresses spares both tools a slow reading of the kernel's symbols.
                guest.run("taskset -p 1 1; cp stacks /var/tmp; "
                          "sysctl kernel.nmi_watchdog=0 kernel.kptr_restrict=2")
                guest.pmu.configure(tally=True, late=0)
                compare(guest, MODELS.get(model), model == models[0])
                if model == models[0]:
                    collector_share(guest)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
