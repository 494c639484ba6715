"""Stacks as the driver collects them."""
import pytest

from driver_lab import record

CHAIN = ["first", "second", "third", "spin"]


def stacks_of(guest, method, shape, rounds=1_500_000, options="-e cycles:u:sa=100000"):
    result = record(guest, f"--stacks {method} {options}", f"stacks {shape} {rounds}", by="stack")
    found = [row["stack"] for row in result["rows"] if row["stack"][-1] == "spin"
             for _ in range(row["samples"])]
    assert len(found) > 15
    return found


@pytest.mark.parametrize("method", ["fp", "dwarf"])
def test_deep_recursion_is_whole(boot, method):
    for stack in stacks_of(boot(), method, "deep"):
        assert stack[stack.index("main"):] == ["main", *["recurse"] * 1000, "spin"]


def test_a_stack_past_the_limit_is_marked(boot):
    options = "-e cycles:u:sa=100000 --buffer-size 128k"
    for stack in stacks_of(boot(), "fp", "deep", options=options):
        assert stack[0] == "[cut]" and "main" not in stack


@pytest.mark.parametrize("shape, root", [("wide", "main"), ("thread", "in_thread")])
def test_a_copy_has_no_64_kb_limit(boot, shape, root):
    for stack in stacks_of(boot(), "dwarf", shape):
        assert stack[-6:] == [root, "wide", *CHAIN] and stack[0] != "[cut]"


@pytest.mark.parametrize("method, shape", [("fp", "wild"), ("auto", "wide")])
def test_a_wild_pointer_or_an_untouched_page_costs_no_fault(boot, method, shape):
    guest = boot()
    fault = int(guest.run("grep ' exc_page_fault$' /proc/kallsyms").stdout.split()[0], 16)
    guest.pmu.configure(profile=True)
    for stack in stacks_of(guest, method, shape, options="-e cycles:u:sa=100000 --no-precise"):
        assert stack[-5:] == [shape, *CHAIN]
    ran = guest.pmu.profile(0) | guest.pmu.profile(1)
    assert fault and ran and fault not in ran


def test_a_signal_stack_leads_back_to_main(boot):
    for stack in stacks_of(boot(), "auto", "signal"):
        assert stack[-5:] == ["in_handler", *CHAIN] and ("main" in stack or stack[0] == "[cut]")


@pytest.mark.statistical
@pytest.mark.parametrize("cpu, kernel, method", [("intel-v5", "6.1", "fp"),
                                                 ("amd-v2", "6.12", "auto")])
def test_kernel_stacks_join_the_users(boot, cpu, kernel, method):
    result = record(boot(cpu, kernel), f"--stacks {method} -e cycles:sa=100000",
                    "stacks kernel 100000", by="stack")
    inside = [row for row in result["rows"] if "__task_pid_nr_ns" in row["stack"]]
    # Now and then the function is reached from an interrupt, and not from the system call.
    called = [row for row in inside if "do_syscall_64" in row["stack"]]
    assert sum(row["samples"] for row in called) > max(
        5, 0.9 * sum(row["samples"] for row in inside))
    for stack in (row["stack"] for row in called):
        assert stack.index("main") < stack.index("ask_kernel") < stack.index("do_syscall_64")


@pytest.mark.parametrize("cpu", ["intel-v5", "intel-spr"])
def test_branch_records_keep_each_tasks_calls_apart(boot, cpu):
    both = "taskset -c 0 sh -c 'stacks chain 3000000 & stacks wide 3000000; wait'"
    result = record(boot(cpu), "--stacks lbr -e cycles:u:sa=100000", both, by="pid,stack")
    found = {(row["pid"], tuple(row["stack"][row["stack"].index("main"):]))
             for row in result["rows"] if row["stack"][-1] == "spin"}
    assert sorted(stack for _, stack in found) == [("main", *CHAIN), ("main", "wide", *CHAIN)]


def test_precise_samples_have_stacks(boot):
    for stack in stacks_of(boot(), "auto", "chain", options="-e cycles:u:p:sa=100000"):
        assert stack[-5:] == ["main", *CHAIN]
