"""
How much of a counter's skid the correction removes from real programs, in the lab.

    bench_skid_emulated.py [-v] [held-out] [unmeasured] [SETTING...] [PROGRAM...]

Recordings are made once and corrected anew each time. To record again, delete a setting's folder.
"""
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import measure
import skid_programs
import skid_score
from skid_programs import DEVELOPMENT, HELD_OUT, PERIODS, SETTINGS

FEWEST_SAMPLES = 1000
# The percentage of the error to be removed, in the order of PERIODS.
TARGETS = {"skid-6": (55, 75, 75, 70), "skid-20": (10, 55, 55, 50)} | {
    setting: (70, 90, 90, 80) for setting in SETTINGS if "records" in setting}


def chosen(names, default):
    return [name for name in names if name in sys.argv] or list(default)


def score(setting, program, scratch):
    """For each event and unit: the error of raw, of the previous instruction, and of ours."""
    raw, _ = skid_score.raw_and_true(setting, program)
    ours = skid_score.corrected(setting, program, scratch, "unmeasured" not in sys.argv)
    for event in PERIODS:
        if raw[event].total() < FEWEST_SAMPLES:
            continue
        found = skid_score.errors(setting, program, event,
                                  [raw[event], skid_score.previous(raw[event]), ours[event]])
        if "-v" in sys.argv:
            print(f"  {setting:<11}{program:<8}{event:<14}{raw[event].total():6}",
                  *(f"  {unit}" + "".join(f"{error:6.1f}" for error in three)
                    for unit, three in found.items()), flush=True)
        yield event, found


def summarise(setting, runs):
    for event, target in zip(PERIODS, TARGETS.get(setting, [0] * len(PERIODS))):
        if runs[event]:
            raw, previous, ours = map(mean, zip(*(run["32 bytes"] for run in runs[event].values())))
            measure.result(f"{setting}: {event}, {len(runs[event])} programs, wrong 32 bytes",
                           f"raw {raw:.1f}%, previous {previous:.1f}%, ours {ours:.1f}%: "
                           f"{100 - 100 * ours / raw:.0f}% less", f"{target}% less",
                           ours <= raw * (1 - target / 100))
    harm, where = max((ours - raw, f"{program}, {event}, by {unit}")
                      for event in runs for program, found in runs[event].items()
                      for unit, (raw, _, ours) in found.items() if unit != "32 bytes")
    measure.result(f"{setting}: the most added to raw's error", f"{harm:+.1f} points: {where}",
                   "1 point", harm <= 1)


def main():
    settings = chosen(SETTINGS, SETTINGS)
    programs = chosen(DEVELOPMENT | HELD_OUT, HELD_OUT if "held-out" in sys.argv else DEVELOPMENT)
    skid_programs.capture(list(dict.fromkeys([*skid_score.REFERENCES, *settings])), programs)
    with tempfile.TemporaryDirectory() as scratch:
        for setting in settings:
            runs = defaultdict(dict)
            for program in programs:
                for event, found in score(setting, program, Path(scratch)):
                    runs[event][program] = found
            summarise(setting, runs)


main()
