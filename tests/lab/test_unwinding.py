"""Unwinding what only the lab has: the driver, an older kernel, and branch records."""
import json
import sys
from pathlib import Path

import pytest

from seplab.build import guest_compiler

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
import sep  # noqa: E402
from stack_cases import SOURCE, assert_none_wrong, rows_through, share_reaching  # noqa: E402

PERIOD = "-e cycles:sa=40000"


def build(output, source):
    return sep.build(output, source, "-pthread", compiler=guest_compiler())


def profile(guest, options, program, *arguments, by="function,stack"):
    # The guest's clock lags, so the original would seem to have changed since it was run.
    guest.run(["install", program, "/tmp/program"])
    guest.run(["env", "CASE_TURNS=4", "sepctl", "record", "-q", "--force", "-o", "run.sep",
               *options.split(), "--", "/tmp/program", *arguments])
    return json.loads(guest.run(f"sepctl report run.sep {by and '--by ' + by or '--calls'} "
                                "--format json").stdout)


@pytest.mark.statistical
def test_the_driver_gives_whole_stacks(boot, tmp_path):
    program = build(tmp_path / "plain", SOURCE)
    # Twice over, so that no one stall of the host can leave a short case with too few samples.
    result = profile(boot(), f"--source driver -g --buffer-size 32m {PERIOD}", program,
                     *["threads", "signalled", "edges"] * 2, "untouched")
    assert result["source"] == "driver"
    assert_none_wrong(result)
    for function in "tiny", "untouched", "handler":
        assert share_reaching(result, function) > 0.9
    assert share_reaching(result, "worker", root="[cut]") < 0.1


@pytest.mark.statistical
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_an_older_kernels_timer_gives_whole_stacks(boot, tmp_path, kernel):
    program = build(tmp_path / "plain", SOURCE)
    result = profile(boot(kernel=kernel), "--source timer -g -F 300", program,
                     *["large"] * 150, *["untouched"] * 30)
    assert share_reaching(result, "with_frame") > 0.9
    assert result["recordings"][0]["deepest_stack"], "the BPF program was refused"
    assert share_reaching(result, "untouched") > 0.9


@pytest.mark.statistical
def test_branch_records_as_stacks(boot, tmp_path):
    program = build(tmp_path / "plain", SOURCE)
    result = profile(boot(), f"--source perf --stacks lbr {PERIOD}", program, "edges", "mutual")
    assert_none_wrong(result)
    assert share_reaching(result, "tiny") > 0.9
    assert share_reaching(result, "tiny", root="[cut]") < 0.1
    assert share_reaching(result, "spin", root="[cut]") > 0.9
    assert "branch records hold only" in str(result["notes"])


def test_branch_records_do_not_hide_a_signal(boot, tmp_path):
    program = build(tmp_path / "plain", SOURCE)
    result = profile(boot(), f"--source perf --stacks lbr {PERIOD}", program, *["signalled"] * 2)
    for row in rows_through(result, "handler"):
        assert row["stack"][row["stack"].index("handler") - 1] in ("[missing frames]", "[cut]")


@pytest.mark.parametrize("source", ["driver", "perf"])
@pytest.mark.statistical
def test_calls_are_estimated_from_branch_records(boot, tmp_path, source):
    program = build(tmp_path / "calls", sep.PROGRAMS / "calls.c")
    options = f"--source {source} --estimate-calls -e branches:u:sa=10007"
    rows = profile(boot(), options, program, 60, by=None)["rows"]
    calls = {row["function"]: row["calls"] for row in rows if row["depth"] == 0}
    assert not any(row["exact"] for row in rows)
    assert calls["counted_quick"] == pytest.approx(4000 * 60, rel=0.3)
    assert calls["counted_slow"] == pytest.approx(1000 * 60, rel=0.3)
