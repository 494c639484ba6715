"""Events of user mode whose interrupt skids into the kernel."""
from driver_lab import notes, record


def test_samples_dropped_in_the_kernels_entry_are_owned_up_to(boot):
    guest = boot()
    guest.pmu.configure(skid=10, spread=50)
    result = record(guest, "-e instructions:u:sa=5000", "stacks kernel 200000")
    assert result["recordings"][0]["filtered"] and "entered the kernel" in notes(result)
    result = record(guest, "-e instructions:sa=50000", "stacks kernel 20000")
    assert "entered the kernel" not in notes(result)
