"""Installing: `make install`, DKMS in the guest, and the Debian packages from first to last."""
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Callable

import pytest

from seplab import CHECKOUT, KERNELS, Guest
from seplab.build import gcc, lab_tool
from seplab.cache import make, tool
from seplab.root import find_kernel

Boot = Callable[..., Guest]
BUILD_SECONDS = 3600
# Nothing is counted while the watchdog is off, which makes the compiler several times faster.
WITHOUT_WATCHDOG = "sysctl -q kernel.nmi_watchdog=0 && {} && sysctl -q kernel.nmi_watchdog=1"
BENCHMARK = """
volatile unsigned long sum;
__attribute__((noinline)) void hot_loop(void) { for (int i = 1; i < 8000000; i++) sum += sum / i; }
int main(void) { hot_loop(); }
"""


def files_under(directory: Path) -> set[str]:
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def build_benchmark(guest: Guest) -> None:
    gcc("-O1", "-g", "-xc", "-", "-o", guest.cwd / "benchmark", input=BENCHMARK)


def assert_finds_hot_loop(guest: Guest, command: str) -> None:
    report = guest.run(command, user=True).stdout
    assert "Source: driver" in report, report
    assert "hot_loop" in next(line for line in report.splitlines() if re.match(r" *[\d.]+%", line))


def check_main_job(guest: Guest) -> None:
    build_benchmark(guest)
    assert "/updates/dkms/" in guest.run("modinfo -n sep").stdout
    assert_finds_hot_loop(guest, "sudo sepctl start && ./benchmark && sudo sepctl stop")


def test_install_honours_prefix_and_destdir(tmp_path: Path) -> None:
    places = [f"DESTDIR={tmp_path}/a b", "PREFIX=/opt/sep"]
    make("install", "install-driver", *places)
    prefix = tmp_path / "a b/opt/sep"
    version = tool(prefix / "bin/sepctl", "--version").split()[1]
    assert {"lib/udev/rules.d/60-sep.rules", f"usr/src/sep-{version}/kmod/Kbuild",
            "opt/sep/share/man/man1/sepctl.1"} <= files_under(tmp_path / "a b")
    make("uninstall", "uninstall-driver", *places)
    assert not files_under(tmp_path)


def test_dkms_installs_the_module_and_start_stop_prints_hotspots(boot: Boot) -> None:
    """Emulated compiling takes minutes, so the host compiles here, by dkms.conf's own command."""
    guest = boot(module=False)
    make("install-driver", f"DESTDIR={guest.cwd}")
    sources = next(guest.cwd.glob("usr/src/sep-*"))
    version = sources.name.removeprefix("sep-")
    shutil.copytree(sources, guest.cwd / "sep" / version / "build")
    module = lab_tool("env", f"dkms_tree={guest.cwd}", f"kernel_source_dir={guest.kernel.headers}",
                      "bash", "-ec",
                      'source "$0"; ${MAKE[0]} -sj2 CONFIG_DEBUG_INFO_BTF_MODULES= >&2;'
                      'echo "${BUILT_MODULE_LOCATION[0]}/${BUILT_MODULE_NAME[0]}.ko"',
                      sources / "dkms.conf").split()[-1]
    built = f"/var/lib/dkms/sep/{version}/{guest.kernel.release}/x86_64/module"
    guest.run(f"cp -r {sources} /usr/src && dkms add sep/{version} &&"
              f"install -Dt {built} sep/{version}/build/{module} && dkms install sep/{version}")
    check_main_job(guest)
    assert not guest.problems()
    guest.close()


def test_the_manuals_recipe_lets_a_group_profile_without_root(boot: Boot) -> None:
    section = (CHECKOUT / "docs/installing.md").read_text().split("## Without root")[1]
    recipe = re.search(r"(^    .*\n)+", section, re.M)[0]
    guest = boot()
    build_benchmark(guest)
    guest.run("rmmod sep; cp --remove-destination /opt/sep/bin/sepctl /usr/local/bin/;"
              f"cp '{CHECKOUT}/dkms/60-sep.rules' /lib/udev/rules.d/;"
              "mkdir /etc/modules-load.d; /lib/systemd/systemd-udevd --daemon")
    guest.run(f"set -e\n{recipe}udevadm settle", user=True)
    assert_finds_hot_loop(guest, "sepctl start && ./benchmark && sepctl stop")
    assert_finds_hot_loop(guest, "sepctl record -- ./benchmark 2>&1")
    in_kernel = guest.run("sepctl record -e cycles:k:sa=20000 --by module,function --format csv "
                          "-- grep CapEff /proc/self/status 2>&1", user=True).stdout
    assert "CapEff:\t0000000000000000" in in_kernel, in_kernel
    assert len(re.findall(r"^\[kernel\],\w", in_kernel, re.M)) > 10, in_kernel
    outsider = "setpriv --reuid=nobody --regid=nogroup --clear-groups env sepctl status"
    assert "Permission denied" in guest.run(outsider, check=False).stderr
    assert not guest.problems()
    guest.close()


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_dkms_builds_the_module_and_start_stop_prints_hotspots(boot: Boot, kernel: str) -> None:
    guest = boot(kernel=kernel, module=False)
    guest.run(WITHOUT_WATCHDOG.format(f"make -s -C '{CHECKOUT}' install-driver"),
              timeout=BUILD_SECONDS)
    check_main_job(guest)
    assert not guest.problems()
    guest.close()


def download_dependencies(guest: Guest, package: Path) -> None:
    """The guest has no network, so the host fetches what the package needs and the guest lacks."""
    guest.run("cp /var/lib/dpkg/status .")
    (guest.cwd / "partial").mkdir()
    tool("apt-get", "install", "--yes", "--download-only", "--no-install-recommends",
         "-o", f"Dir::State::status={guest.cwd / 'status'}", "-o", "Debug::NoLocking=1",
         "-o", f"Dir::Cache={guest.cwd}", "-o", f"Dir::Cache::archives={guest.cwd}",
         "-o", f"Dir::State::extended_states={guest.cwd / 'states'}", package)


@pytest.fixture
def packages(tmp_path: Path) -> list[Path]:
    """Built from a clone, so that a file missing from the repository shows."""
    tool("git", "clone", CHECKOUT.as_uri(), tmp_path / "clone")
    make("deb", directory=tmp_path / "clone")
    built = tmp_path / "clone/build/deb"
    subprocess.run(["lintian", "--fail-on", "error,warning", *built.glob("*.changes")], check=True)
    return [Path(shutil.copy(next(built.glob(f"{name}_*.deb")), tmp_path))
            for name in ("sepctl", "sep-dkms")]


@pytest.mark.slow
def test_packages_install_follow_a_new_kernel_and_purge(packages: list[Path],
                                                        tmp_path: Path) -> None:
    os.chmod(tmp_path, 0o777)
    disk = tmp_path / "disk.img"
    newer = find_kernel(KERNELS[1])
    tool("cp", "--sparse=always", newer.disk, disk)
    second_kernel = [f"linux-{part}-{newer.release}" for part in ("image", "headers")]
    (tmp_path / "kernel").mkdir()
    tool("apt-get", "download", *second_kernel, cwd=tmp_path / "kernel")

    def fresh(kernel: str) -> Guest:
        return Guest(kernel=kernel, directory=tmp_path, tool=False, module=False, disk=disk)

    with fresh(KERNELS[0]) as guest:
        download_dependencies(guest, packages[0])
        remove = f"dpkg --purge --force-depends {' '.join(second_kernel)}"
        guest.run(WITHOUT_WATCHDOG.format(f"{remove} && dpkg -i *.deb"), timeout=BUILD_SECONDS)
        check_main_job(guest)
        assert newer.release not in guest.run("dkms status").stdout
        guest.run(WITHOUT_WATCHDOG.format("INITRD=No dpkg -i kernel/*.deb && sync"),
                  timeout=BUILD_SECONDS)
        assert not guest.problems()
    with fresh(KERNELS[1]) as guest:
        guest.run("/lib/systemd/systemd-udevd --daemon")
        check_main_job(guest)
        assert guest.run("udevadm settle; stat -c %a /dev/sep").stdout == "666\n"
        guest.run(WITHOUT_WATCHDOG.format("dpkg --purge sepctl sep-dkms"), timeout=BUILD_SECONDS)
        left = guest.run(["find", "/", "/run", "-xdev", "-path", "/opt", "-prune", "-o",
                          "-regex", r".*[/_-]sep\(ctl\)?\([.-][^/]*\)?", "-print"]).stdout
        assert [path for path in left.splitlines()
                if not path.startswith(("/tmp/", "/run/", "/home/"))] == []
        assert not guest.problems()
