"""What a sample costs through the driver and through perf, in instructions on the emulated PMU."""
import sys
import tempfile
import time
from pathlib import Path

from measure import result, sep

sys.path.append(str(sep.ROOT / "tests/lab"))
from seplab import Guest  # noqa: E402

# The accesses that each may make; None where the driver keeps perf's sequence.
MODELS = {"intel-v5": 5, "amd-v2": 3, "intel-unknown": None}
PERIOD, RARELY = 20_011, 2_000_003
# Six frames: spin, three callers, main and the C library's.
WORKLOAD = "taskset -c 0 /var/tmp/stacks chain 60000000"
TOOLS = {
    # Without the pass over its samples that perf makes at the end, while we name ours.
    "perf": "perf record -q -a -B -N --no-bpf-event -e cycles:u -c {period} {stacks} "
            "-o /var/tmp/perf.data -- ",
    "ours": "sepctl record -a --source driver -e cycles:u:sa={period} {stacks} --force "
            "-o /var/tmp/r.sep -- ",
}
STACKS = {"flat": {"perf": "", "ours": ""}, "fp stacks": {"perf": "-g", "ours": "--stacks fp"}}


def instructions(statistics):
    return statistics.user["instructions"] + statistics.kernel["instructions"]


def sample(guest, tool, stacks, period):
    guest.pmu.clear()
    guest.run(TOOLS[tool].format(period=period, stacks=STACKS[stacks][tool]) + WORKLOAD)
    return guest.pmu.statistics()


def cost(guest, tool, stacks):
    """A typical interrupt's instructions and accesses, and all that one more sample adds."""
    sample(guest, tool, stacks, RARELY)
    few, many = (sample(guest, tool, stacks, period) for period in (RARELY, PERIOD))
    added = (instructions(many) - instructions(few)) / (many.overflows - few.overflows)
    return many.nmi_instructions, many.nmi_accesses, added


def beside_perf(what, ours, theirs, most):
    result(what, f"{ours:,.0f}; perf {theirs:,.0f}; {ours / theirs:.1%}", f"{most:.0%}",
           ours <= most * theirs)


def compare(guest, most_accesses):
    # perf goes first, since a loaded module would add its idle handler to perf's interrupts.
    theirs = {stacks: cost(guest, "perf", stacks) for stacks in STACKS}
    for stacks, (perf_nmi, perf_accesses, perf_all) in theirs.items():
        nmi, accesses, everything = cost(guest, "ours", stacks)
        name = f"{guest.cpu}, {stacks}:"
        beside_perf(f"{name} interrupt to return", nmi, perf_nmi, 0.37)
        beside_perf(f"{name} with the collector", everything, perf_all, 0.5)
        most = most_accesses or perf_accesses
        result(f"{name} PMU accesses", f"{accesses:.0f}; perf {perf_accesses:.0f}", f"{most:.0f}",
               accesses <= most)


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
                guest.run("cp stacks /var/tmp; echo 0 > /proc/sys/kernel/nmi_watchdog")
                guest.pmu.configure(tally=True, late=0)
                compare(guest, MODELS.get(model))
                if model == models[0]:
                    collector_share(guest)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
