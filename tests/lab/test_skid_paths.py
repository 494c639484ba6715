"""Branch records are taken unasked, wherever they stop, and lead samples back to their causes."""
import json

import pytest

import skid_truth
from seplab.guest import MACHINE
from skid_truth import skid

SKID = 20


@pytest.mark.slow
@pytest.mark.statistical
@pytest.mark.parametrize("cpu, source, freeze", [("intel-v5", "driver", 50),
                                                 ("amd-v2", "perf", 100)])
def test_mispredicts_are_found_along_their_paths(boot, tmp_path, cpu, source, freeze):
    guest = boot(cpu)
    program = skid_truth.build(tmp_path, skid.WORKLOADS / "kernels.c")
    known = {"chances": [int(abs(n - SKID - 1) <= SKID / 4) for n in range(2 * SKID)]}
    kept = f"/root/.cache/sep/machines/{MACHINE}"
    guest.forget_machine()
    guest.run(f"echo '{json.dumps({'cycles': known, 'branch-misses': known})}' > {kept}-skid.json")
    guest.run("sysctl kernel.kptr_restrict=2")
    guest.pmu.configure(skid=SKID, spread=25, freeze=freeze, fuses=True)
    try:
        # The first recording tries the records, and its overflows would count as the program's.
        guest.run(f"sepctl record -q --force -o run.sep --source {source} -e branch-misses -- true")
        found = json.loads(guest.run(f"cat {kept}-*records.json").stdout)
        run = skid_truth.record(guest, program, "branch-misses", 0.3, "sort",
                                options=["--source", source])
    finally:
        guest.forget_machine()
        guest.run("sysctl kernel.kptr_restrict=0")
    assert found["work"] and found["jumps"] == pytest.approx(SKID * (1 - freeze / 100), abs=1)
    raw, corrected = run.errors()
    assert run.truth.total() > 100 and raw > 30 and corrected < raw / 4
