"""The checked kernel: Debian's source, built small, with KASAN, lockdep and fault injection."""
import shutil
import sys
from pathlib import Path

from .cache import LabError, cached, digest, make, tool

SOURCE = "linux-source-6.12"
CONFIG = Path(__file__).with_suffix(".config")
RELEASE = "checked"


def unpack_source(tree: Path) -> None:
    tree.mkdir(parents=True)
    tool("apt-get", "download", SOURCE, cwd=tree)
    tool("bash", "-eo", "pipefail", "-c",
         f"dpkg-deb --fsys-tarfile *.deb | tar -xO ./usr/src/{SOURCE}.tar.xz |"
         "tar -xJ --strip-components=1 --exclude=drivers/gpu/drm/amd/include; rm *.deb", cwd=tree)
    # Only TCP uses this file, yet it is always built, and it does not link without TCP.
    (tree / "net/core/request_sock.c").write_text("")


def build_kernel(directory: Path) -> None:
    print("lab: building the checked kernel, once; this takes a while", file=sys.stderr)
    tree = directory / "usr/src" / f"linux-headers-{RELEASE}"
    unpack_source(tree)
    make(f"KCONFIG_ALLCONFIG={CONFIG}", "allnoconfig", directory=tree)
    wanted = {line for line in CONFIG.read_text().splitlines() if line.startswith("CONFIG_")}
    if dropped := wanted - set((tree / ".config").read_text().splitlines()):
        raise LabError(f"{SOURCE} does not accept {', '.join(sorted(dropped))}")
    make(f"KERNELRELEASE={RELEASE}", "bzImage", "modules", directory=tree)
    (directory / "boot").mkdir()
    shutil.copy(tree / "arch/x86/boot/bzImage", directory / "boot" / f"vmlinuz-{RELEASE}")


def checked_kernel() -> Path:
    """A directory laid out like the root's, with this kernel's image and tree."""
    return cached("checked-" + digest(SOURCE, CONFIG), build_kernel)
