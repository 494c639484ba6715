"""Real programs behave as they do without us, every command ends, and the totals are right."""
import json
import tempfile
from pathlib import Path

import pytest

from programs import ALL
from sep import RUNTIMES, SEPCTL, Fault, needs_root, sepctl
from stage import Stage

MODES = {"flat": ["record", "-q"], "stacks": ["record", "-q", "-g"],
         "waits": ["record", "-q", "--off-cpu"], "heap": ["heap", "-q"]}
# The CPU time that sepctl itself may use to collect and name, with nothing cached.
FIXED_SECONDS, SECONDS_A_SAMPLE = 0.5, 0.001

pytestmark = needs_root


def pytest_generate_tests(metafunc):
    chosen = [program for program in ALL if program.quick or not metafunc.config.option.quick]
    metafunc.parametrize("program", chosen, ids=lambda program: program.name)


@pytest.fixture
def stage(program):
    if str(RUNTIMES) in program.command and not RUNTIMES.exists():
        pytest.skip("needs tests/runtimes/install")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        Path(directory).chmod(0o755)
        stage = Stage(program, Path(directory))
        stage.plain = stage.observe().behaviour
        assert stage.plain.status == program.status, stage.plain.errors
        yield stage


def differences(plain, profiled):
    found = [f"{what}: {ours!r}, not {theirs!r}"
             for what, theirs, ours in zip(plain._fields[:3], plain, profiled) if ours != theirs]
    return found + sorted({name for name, _ in plain.files.items() ^ profiled.files.items()})


def profile(stage, *options):
    """One run, which must look like the plain one. Returns its observation and its report."""
    recording = stage.directory / "run.sep"
    seen = stage.observe(SEPCTL, *options, "--force", "-o", recording, "--")
    if changed := differences(stage.plain, seen.behaviour):
        raise Fault(f"under {' '.join(options)}:\n" + "\n".join(changed))
    report = json.loads(sepctl("report", recording, "--format", "json", "--limit", 1).stdout)
    if not report["complete"]:
        raise Fault(f"incomplete: {report['notes']}")
    return seen, report


@pytest.mark.statistical
def test_program(stage, program, pytestconfig, record_property):
    quick = pytestconfig.option.quick
    count = 2 if quick else pytestconfig.option.runs
    runs = {mode: [profile(stage, *options) for _ in range(count)]
            for mode, options in MODES.items()}
    allocations = runs.pop("heap")[0][1]["samples"]
    totals = {mode: sum(report["sampled_time"] / 1e9 for _, report in made)
              / sum(seen.descendants_cpu for seen, _ in made) for mode, made in runs.items()}
    dense = [] if quick else [profile(stage, *MODES["stacks"], "-F", "10000")]
    costs = [(seen.own_cpu, report["samples"])
             for seen, report in runs["flat"] + runs["stacks"] + dense]
    seconds, samples = max(costs, key=lambda cost: cost[0] - cost[1] * SECONDS_A_SAMPLE)
    record_property("figures", (
        f"{program.name:<13} total, of the kernel's: "
        + ", ".join(f"{mode} {total:6.1%}" for mode, total in totals.items())
        + f"; dearest run: {seconds:.2f} s for {samples:>4} samples; {allocations:,} allocations"))
    # Two runs have so few samples that chance must be allowed for.
    chance = sum(report["samples"] for _, report in runs["flat"]) ** -0.5 if quick else 0
    if quick and program.sleeps_often:
        # A known miss on an idle machine, which the full run reports: see docs/sampling.md.
        assert max(totals.values()) <= 1.03 + chance
        return
    assert totals == pytest.approx(dict.fromkeys(totals, 1), abs=0.03 + chance)
    assert quick or seconds <= FIXED_SECONDS + samples * SECONDS_A_SAMPLE
