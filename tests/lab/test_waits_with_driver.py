"""--off-cpu beside the driver, on the kernels that the driver supports."""
import pytest

from driver_lab import record
from seplab import KERNELS


@pytest.mark.statistical
@pytest.mark.parametrize("kernel", [KERNELS[0], pytest.param(KERNELS[1], marks=pytest.mark.slow)])
def test_the_driver_places_running_time_and_perf_event_times_the_waits(boot, kernel):
    result = record(boot(kernel=kernel), "--off-cpu", "sh -c 'sleep 0.5; stacks chain 3000000'",
                    by="process,state,syscall,waker,module")
    assert result["source"] == "driver"
    nap, shell = (next(row for row in result["rows"]
                       if (row["process"], row["state"]) == (process, "blocked"))
                  for process in ("sleep", "sh"))
    assert (nap["syscall"], nap["waker"]) == ("clock_nanosleep", "[interrupt]")
    assert nap["weight"] >= 0.49e9 and "libc" in nap["module"]
    assert shell["syscall"] == "wait4" and shell["waker"] in ("sleep", "stacks")
    assert any(row["state"] == "running" and (row["module"] or "").endswith("/stacks")
               for row in result["rows"])
