"""How much of a long, varying skid the correction removes, against the lab's true addresses."""
import sys

import measure
import sep

sys.path.append(str(sep.ROOT / "tests/lab"))
import skid  # noqa: E402
import skid_truth  # noqa: E402
from seplab import Guest  # noqa: E402

WORK = measure.WORK / "skid-emulated"
WORK.mkdir(exist_ok=True)
SAMPLES = 3000
KERNELS = skid_truth.build(WORK, skid.WORKLOADS / "kernels.c")
SHAPES = [skid_truth.build(WORK, skid.WORKLOADS / f"shapes/{name}.c")
          for name in ("euclid", "index_chain", "inner_loop", "modulo", "node_switch", "recursion",
                       "tail_call", "virtual_call")]
SETS = {
    "cycles, everyday routines": [("cycles", KERNELS, name) for name in
                                  ("sort", "hash", "digits", "primes", "columns", "machine")],
    "cycles, tight loops": [("cycles", shape, "") for shape in SHAPES],
    "branch-misses": [("branch-misses", KERNELS, name) for name in ("sort", "machine")],
    "cache-misses": [("cache-misses", KERNELS, name) for name in ("hash", "machine")],
}


def errors(guest, event, program, kernel):
    """The emulator's speed varies with the load, so a run that comes out short is made longer."""
    run = skid_truth.record(guest, program, event, 0.7, kernel)
    if run.truth.total() < SAMPLES * 2 // 3:
        run = skid_truth.record(guest, program, event,
                                min(0.7 * SAMPLES / run.truth.total(), 20), kernel)
    raw, corrected = run.errors()
    if "-v" in sys.argv:
        print(f"  {event:<14}{kernel or program.name:<14}{run.truth.total():6}{raw:6.1f}"
              f"{corrected:6.1f}", flush=True)
    return raw, corrected


with Guest(directory=WORK) as guest:
    guest.run("sysctl kernel.nmi_watchdog=0 kernel.kptr_restrict=2")
    for mean in [int(word) for word in sys.argv[1:] if word.isdigit()] or (6, 20):
        guest.pmu.configure(skid=mean, spread=25, stalls=False)
        guest.run("sepctl doctor --calibrate")
        guest.pmu.configure(stalls=True)
        for name, runs in SETS.items():
            raw, corrected = (sum(column) / len(runs)
                              for column in zip(*(errors(guest, *run) for run in runs)))
            measure.result(f"emulated skid of {mean}: {name}",
                           f"{raw:.1f}% on the wrong line, then {corrected:.1f}%: "
                           f"{100 - 100 * corrected / raw:.0f}% less", "75% less",
                           corrected <= raw / 4)
