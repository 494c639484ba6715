"""
What a sample costs through the driver and through perf, in instructions on the emulated PMU.
Run by hand, it takes the parts to run (interrupts, collector), models, programs and ways.
"""
import re
import sys
import tempfile
from bisect import bisect
from collections import Counter
from pathlib import Path

from measure import result, sep

sys.path.append(str(sep.ROOT / "tests/lab"))
from seplab import Guest  # noqa: E402

MODELS = ("intel-v5", "intel-spr", "amd-v2")
# The driver was tuned on the first alone. Each reads /var/tmp/text and makes system calls.
PROGRAMS = {"sort": "sort text", "sed": "sed -E s/[0-9]+/x/ text", "gzip": "gzip -c text"}
HELD_OUT = ("sed", "gzip")
# Our options, and perf's nearest. The default has branch records, or after a self-test PEBS.
WAYS = {
    "flat": ("--no-precise", "-e cycles"),
    "fp": ("--no-precise --stacks fp", "-e cycles -g"),
    "-g": ("--no-precise -g", "-e cycles --call-graph dwarf"),
    "branch records": ("", "-e cycles -b"),
    "precise": ("-e cycles:p", "-e cycles:P"),
    "precise, -g": ("-e cycles:p -g", "-e cycles:P --call-graph dwarf"),
}
ALL_TOLD = ("flat", "fp", "-g", "precise")
OURS = "sepctl record -q -a -C 0 --source driver --force -o r.sep"
PERF = "perf record -q -C 0 --no-bpf-event -B -N -o perf.data"
# The model cannot tell a wake-up from a timer tick, so each is charged more than it takes.
WAKE_UP = 10_000
# Whose an interrupt's instructions are, by the first pattern that fits the function's name.
PARTS = {"the driver": r"\[sep\]|ktime_get|read_tsc|native_apic", "perf's idle IBS handler":
         r"perf_ibs|perf_sample_event_took", "timing each handler": r"sched_clock",
         "mitigations": r"thunk|srso|retbleed|untrain|bhb", "the rest of the kernel": r""}


def options(guest, way):
    ours, theirs = WAYS[way]
    return f"{OURS} {ours}", f"{PERF} {theirs}"


def during(guest, recorder, job):
    """The statistics of the sampled CPU and of the collector's, and its wake-ups, for the job."""
    def wake_ups():
        return int(guest.run("awk '/IWI/ { print $2 }' /proc/interrupts").stdout)

    guest.run(f"({recorder} -- taskset -c 0 sh -c 'echo > step; read x < go; {job} > /dev/null; "
              "echo > step; read x < go'; echo $? > step) &> said &")
    guest.run("cat step")
    before = wake_ups()
    guest.pmu.clear()
    guest.run("echo > go; cat step")
    found = guest.pmu.statistics(0), guest.pmu.statistics(1), wake_ups() - before
    guest.run("echo > go; cat said; [ $(cat step) = 0 ]")
    return found


def in_interrupts(sampled):
    return sum(cost for cost, _ in sampled.costs)


def beside_perf(what, ours, theirs, most):
    result(what, f"{ours:,.0f}; perf {theirs:,.0f}; {ours / theirs:.1%}", f"{most:.0%}",
           ours <= most * theirs)


def explain_interrupt(guest, job):
    listed = guest.run("grep -i ' t ' /proc/kallsyms").stdout.splitlines()
    starts, names = zip(*sorted((int(line[:16], 16), line[19:]) for line in listed))
    guest.pmu.configure(profile=True)
    during(guest, options(guest, "flat")[0], job)
    guest.pmu.configure(profile=False)
    count, parts = len(guest.pmu.statistics(0).costs), Counter()
    for address, run in guest.pmu.profile(0).items():
        name = names[bisect(starts, address) - 1]
        parts[next(part for part in PARTS if re.search(PARTS[part], name))] += run / count
    print(f"{guest.cpu}, flat: " +
          "; ".join(f"{part} {parts[part]:.0f}" for part in PARTS if parts[part]))


def interrupts(guest, programs, ways):
    """Means at the default rate. perf goes first, or our idle handler would be in its NMIs."""
    def mean(recorder, program):
        sampled = during(guest, recorder, PROGRAMS[program])[0]
        assert len(sampled.costs) > 0.9 * sampled.interrupts, f"{recorder}: NMIs went untimed"
        return in_interrupts(sampled) / (sampled.pebs_records or len(sampled.costs))

    amd = guest.cpu.startswith("amd")
    guest.run("rmmod sep")
    theirs = {(program, way): mean(f"{options(guest, way)[1]} -F 1000", program)
              for program in programs for way in ways}
    for (program, way), perfs in theirs.items():
        beside_perf(f"{guest.cpu}, {program}, {way}", mean(options(guest, way)[0], program),
                    perfs, 0.45 if amd else 0.1 if way == "precise" else 1 / 3)
    explain_interrupt(guest, PROGRAMS[programs[0]])


def all_told(guest, recorder, job):
    """All that one more sample adds while the job runs, but for the sampled CPU's timer ticks."""
    def run(rate):
        sampled, collector, wake_ups = during(guest, f"{recorder} -F {rate}", job)
        return sampled.overflows, (in_interrupts(sampled) + collector.user["instructions"] +
                                   collector.kernel["instructions"] + WAKE_UP * wake_ups)

    (few, base), (many, total) = run(100), run(4000)
    return (total - base) / (many - few)


def collector(guest, programs, ways):
    guest.pmu.configure(tally=True)
    for program in programs:
        job = f"for n in 1 2 3 4; do {PROGRAMS[program]}; done"
        for way in (way for way in ways if way in ALL_TOLD and guest.cpu == MODELS[0]):
            guest.run("rmmod sep")
            theirs = all_told(guest, options(guest, way)[1], job)
            beside_perf(f"{guest.cpu}, {program}, {way}, with the collector",
                        all_told(guest, options(guest, way)[0], job), theirs, 0.4)
    guest.pmu.configure(tally=False)


def main(words):
    def chosen(names, usual):
        return [name for name in names if name in words] or list(usual)

    print("Emulated figures: instructions, not time.")
    for model in chosen(MODELS, MODELS):
        with tempfile.TemporaryDirectory() as directory, \
                Guest(model, directory=Path(directory)) as guest:
            guest.cwd = Path("/var/tmp")
            guest.run("rm -r ~/.cache/sep/machines")  # so that the skid is measured
            guest.pmu.configure(late=0, skid=20)
            guest.run("taskset -p 2 1; mkfifo step go; seq 1 7 400000 | tr 0-9 7391840562 > text; "
                      "sysctl kernel.nmi_watchdog=0 kernel.perf_cpu_time_max_percent=0; "
                      f"{OURS} true")
            for part in chosen(("interrupts", "collector"), ("interrupts", "collector")):
                globals()[part](guest, chosen(PROGRAMS, HELD_OUT), chosen(WAYS, WAYS))


if __name__ == "__main__":
    main(sys.argv[1:])
