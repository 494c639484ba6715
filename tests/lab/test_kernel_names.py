"""Names and code for the kernel, its modules and BPF programs, with its address randomised."""
import json
import lzma
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from seplab import CHECKOUT, KERNELS
from seplab.build import gcc
from seplab.cache import BUILD
from seplab.root import find_kernel

SOURCES = CHECKOUT / "tests/lab/names"
RECORD = "sepctl record --source timer -F 1000 --force -o run.sep"
BURN = "echo 40000000 > /sys/module/burn/parameters/rounds"
LOOP_LINES = (8, 9)
NEWEST = pytest.mark.parametrize("series", KERNELS[-1:], indirect=True)


@pytest.fixture(params=KERNELS, scope="module")
def series(request):
    return request.param


@pytest.fixture
def guest(boot, series):
    return boot(kernel=series, append="kaslr", module=False)


@pytest.fixture(scope="module")
def builds(series, tmp_path_factory):
    """Two builds of one module, with burn_a and burn_b at one offset."""
    directory = tmp_path_factory.mktemp("modules")
    shutil.copy(SOURCES / "burn.c", directory)
    (directory / "Kbuild").write_text("obj-m := burn.o\nccflags-y := -DSPINNER=$(NAME)\n")
    for name in "ab":
        find_kernel(series).make(f"M={directory}", f"NAME=burn_{name}", "modules")
        (directory / name).mkdir()
        shutil.move(directory / "burn.ko", directory / name)
    return directory


def on_host(guest, *arguments):
    """The host runs another kernel, so all that it shows comes from the recording and its files."""
    return subprocess.run([BUILD / "sepctl", *map(str, arguments)], cwd=guest.cwd, check=True,
                          capture_output=True, text=True).stdout


def rows(guest, by, *options):
    return json.loads(on_host(guest, "report", "run.sep", "--by", by, "--format", "json",
                              *options))["rows"]


def shares(guest, module, *options):
    return {row["function"]: row["percent"] for row in rows(guest, "module,function", *options)
            if row["module"] == module}


def assembly(guest, *options):
    text = on_host(guest, "annotate", "run.sep", "--view", "assembly", "--full", *options)
    return re.split(r"\n(?:Note|Warning): |\n\d+ minor note", text.split("\n\n", 1)[1])[0]


@pytest.mark.statistical
def test_kernel_code_is_kept_but_not_its_address(guest):
    text = int(guest.run("grep -m1 ' _stext$' /proc/kallsyms").stdout.split()[0], 16)
    guest.run(f"{RECORD} -- ls -lR /sys/devices/system")
    kernel = rows(guest, "function,address", "--module", "*kernel*")
    assert len(kernel) > 30 and sum(not row["function"] for row in kernel) < 3
    assert max(int(row["address"], 16) for row in kernel) < 1 << 27

    code = assembly(guest, "--module", "*kernel*", "--limit", 0)
    assert len(re.findall(r"call.*<\w+>", code)) > 30
    numbers = [int(number, 16) for number in re.findall(r"-?0x[0-9a-f]{8,16}\b", code)]
    assert not [hex(number) for number in numbers if 0 < (number - text) % 2**64 < 1 << 26]

    on_host(guest, "resolve", "run.sep")
    assert rows(guest, "function,address", "--module", "*kernel*") == kernel
    assert assembly(guest, "--module", "*kernel*", "--limit", 0) == code


@pytest.mark.statistical
def test_loaded_module(guest, builds):
    guest.run(f"insmod {builds}/a/burn.ko; {RECORD} -g -- sh -c '{BURN}'; rmmod burn")
    assert shares(guest, "[burn]")["burn_a"] > 30
    assert "nop" in assembly(guest, "--function", "burn_a")

    on_host(guest, "resolve", "run.sep", "--search-binaries", builds / "b",
            "--search-binaries", builds / "a")
    row = rows(guest, "function,line,stack")[0]
    assert row["stack"][-2:] == ["set_rounds", "burn_a"]
    assert Path(row["file"]).name == "burn.c" and row["line"] in LOOP_LINES
    assert "nop" in assembly(guest, "--function", "burn_a")


@pytest.mark.statistical
@NEWEST
def test_modules_that_come_and_go(guest, builds):
    """The second takes the name of the first, and most likely its addresses."""
    guest.run(f"{RECORD} -- sh -c 'insmod {builds}/a/burn.ko; sleep 1; {BURN}; rmmod burn; "
              f"insmod {builds}/b/burn.ko; sleep 1; {BURN}'; rmmod burn")
    first = shares(guest, "[burn]")
    assert "burn_a" not in first and 0.3 < first[None] / first["burn_b"] < 3
    assert "neither loaded nor installed" in " ".join(on_host(guest, "report", "run.sep").split())

    (guest.cwd / "burn.ko.xz").write_bytes(lzma.compress((builds / "a/burn.ko").read_bytes()))
    later = shares(guest, "[burn]", "--search-binaries", "burn.ko.xz")
    assert None not in later and later["burn_a"] == pytest.approx(first[None], abs=1)
    assert later["burn_b"] == first["burn_b"]


@pytest.mark.statistical
@NEWEST
def test_installed_module_that_was_unloaded(guest):
    gcc("-O2", "-o", guest.cwd / "hash", SOURCES / "hash.c")
    guest.run(f"modprobe -a algif_hash wp512; {RECORD} -- sh -c './hash wp512; rmmod wp512'")
    assert shares(guest, "[wp512]")["wp512_process_buffer"] > 2


@pytest.mark.statistical
@NEWEST
def test_bpf_programs(guest):
    gcc("-O2", "-o", guest.cwd / "bpf", SOURCES / "bpf.c")
    guest.run("rm -f /run/go; mkfifo /run/go; ./bpf older /run/go & exec 3> /run/go; "
              f"{RECORD} -a -- sh -c 'echo >&3; ./bpf newer; "
              "while grep -qs . /proc/'$!'/cmdline; do sleep 0.2; done'; wait")
    names = {re.sub("[0-9a-f]{16}", "TAG", row["function"] or ""): row["samples"]
             for row in rows(guest, "function")}
    assert names["bpf_prog_TAG_older"] > 5 < names["bpf_prog_TAG_newer"]
