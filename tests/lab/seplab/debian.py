"""Programs from any release of Debian, unpacked into the cache and run in place of the host's."""
import os
import sys
from pathlib import Path
from typing import Sequence

from .cache import CACHE, CHECKOUT, LabError, cached, digest, tool

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
BOOKWORM = ("bookworm", "bookworm-updates", "bookworm-security")
# What the kernel's makefiles take for granted.
SHELL_TOOLS = "bash coreutils dash diffutils findutils grep make mawk sed".split()
LAB_TOOLS = ("qemu-system-x86 gcc libc6-dev libelf1 libglib2.0-dev libzydis-dev patchelf pkgconf "
             "sparse").split()
# Older packages keep files outside /usr, and awk is only named by a maintainer's script.
MERGE_USR = """
for part in bin sbin lib lib64; do
    [ -L $part ] || [ ! -d $part ] || cp -alf $part usr/
    rm -rf $part
    ln -s usr/$part .
done
ln -sf mawk usr/bin/awk
"""


def archive(label: str) -> str:
    """Where the host's own apt finds Debian's main or security archive."""
    found = tool("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}",
                 "Created-By: Packages").split()
    # A root made by debootstrap names only the main one, and mirrors keep the two side by side.
    if not found and label == "Debian-Security":
        return archive("Debian").rstrip("/") + "-security"
    if not found:
        raise LabError(f"apt knows no archive labelled {label}; add one, and run 'apt-get update'")
    return found[0]


def sources(suites: Sequence[str]) -> list[str]:
    return [f"deb [signed-by={KEYRING}] "
            f"{archive('Debian-Security' if suite.endswith('-security') else 'Debian')} "
            f"{suite} main" for suite in suites]


def bootstrap_arguments(suites: Sequence[str], packages: Sequence[str], filters: Sequence[str],
                        target: Path) -> list[object]:
    """For mmdebstrap, which is told how the host's apt reaches the archives."""
    reach = [line for line in tool("apt-config", "dump").splitlines()
             if line.startswith(("Acquire::http", "Acquire::Check-"))]
    return ["--include=" + ",".join(packages), *(f"--aptopt={option}" for option in reach),
            *(f"--dpkgopt={option}" for option in filters), suites[0], target, *sources(suites)]


def unpack(tree: Path, suites: Sequence[str], packages: Sequence[str],
           filters: Sequence[str] = ()) -> None:
    """Unpacks packages with all that they need. None of their scripts is run."""
    print(f"lab: fetching {packages[0]} from Debian's {suites[0]}, once", file=sys.stderr)
    tool("fakeroot", "mmdebstrap", "--mode=chrootless", "--variant=extract",
         *bootstrap_arguments(suites, [*packages, *SHELL_TOOLS], filters, tree))
    tool("sh", "-ec", MERGE_USR, cwd=tree)


def inside(tree: Path) -> list[str]:
    """Goes before a command, which then sees this tree's /usr and the rest of the host's files."""
    for needed in (CHECKOUT, CACHE):
        if needed.is_relative_to("/usr"):
            raise LabError(f"the lab hides /usr from its tools, so it cannot work in {needed}")
    return ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c",
            'mount --bind "$0/usr" /usr && exec env -i PATH=/usr/bin "$@"', str(tree)]


def lab_tools() -> Path:
    """Debian 12's QEMU and compiler: the plugin needs that QEMU, and the guest that C library."""
    return cached("tools-" + digest(BOOKWORM, LAB_TOOLS, SHELL_TOOLS),
                  lambda tree: unpack(tree, BOOKWORM, LAB_TOOLS))
