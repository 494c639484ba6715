"""Code that is not where, or what, the kernel's records say."""
import subprocess

import pytest

from sep import PROGRAMS, build, report, samples, sepctl

WAYS = ["mmap", "slow-copy", "mremap", "mprotect"]


def run_changed(how, code, attach, *flags):
    """The process outlives the recording, since only then can its last samples be checked."""
    command = [build("app", PROGRAMS / "moved_text.c", *flags).resolve(), how, code]
    options = ["record", "-F", 2000, "-e", "cpu-clock:u", "-o", "run.sep"]
    if attach:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            sepctl(*options, "-d", 0.5, "-p", process.pid)
    else:
        sepctl(*options, "-d", 1.5, "--", "sh", "-c", 'sleep 2.5 | "$@"', "sh", *command)
    return report("run.sep", by="module,function,process")


@pytest.mark.statistical
@pytest.mark.parametrize("attach", [False, True], ids=["launched", "attached"])
@pytest.mark.parametrize("how", WAYS)
def test_a_programs_own_code_keeps_its_names(how, attach):
    result = run_changed(how, "same", attach)
    assert samples(result, function="moved") > 20 and not samples(result, module="[jit]")


@pytest.mark.statistical
@pytest.mark.parametrize("flags", ["-no-pie", "-fuse-ld=lld", "-Wl,-z,max-page-size=0x200000"])
def test_whatever_the_layout_of_an_attached_program(flags):
    result = run_changed("mmap", "same", True, flags)
    assert samples(result, function="moved") > 20 and not samples(result, module="[jit]")


@pytest.mark.statistical
@pytest.mark.parametrize("how, attach", [*((how, False) for how in WAYS), ("mremap", True)])
def test_other_code_in_its_place_does_not_get_them(how, attach):
    result = run_changed(how, "other", attach)
    assert samples(result, module="[jit]") > 20 and not samples(result, function="moved")


@pytest.mark.statistical
def test_skid_is_not_blamed_on_the_code_that_was_replaced():
    """With short calls, many samples fall just after the return."""
    result = run_changed("mmap", "other", False, '-DROUNDS="200"')
    assert samples(result, module="[jit]") > 20
    if samples(result, function="moved"):
        pytest.fail("samples were given to code that never ran")
