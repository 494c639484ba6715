"""The guest's Debian 12 root: a disk image, with kernels and headers unpacked beside it."""
import lzma
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import checked
from .cache import LabError, cached, digest, tool

KERNELS = ("6.1", "6.12")
CHECKED = checked.RELEASE
PACKAGES = ("linux-image-amd64 linux-headers-amd64 linux-image-6.12-amd64 linux-headers-6.12-amd64 "
            "tiny-initramfs dkms pahole linux-perf sudo gcc libc6-dev make kmod mount procps "
            "libcap2-bin udev").split()

# Most of a kernel package is drivers for hardware that the guest lacks.
DPKG_FILTERS = [
    "path-exclude=/usr/share/doc/*", "path-exclude=/usr/share/locale/*",
    *(f"path-exclude=*/modules/*/kernel/{part}/*" for part in ("drivers", "net", "sound", "fs")),
    *(f"path-include=*/modules/*/kernel/{part}*" for part in (
        "drivers/virtio/", "drivers/block/virtio", "drivers/block/loop", "drivers/char/virtio",
        "net/9p/", "fs/9p/", "fs/ext4/", "fs/jbd2/", "fs/mbcache", "fs/netfs/", "fs/fscache/",
        "fs/overlayfs/")),
]

# The empty sep.ko leaves an entry in modules.dep, which spares each guest a slow depmod.
CUSTOMISE = """
useradd --create-home --shell /bin/bash user
echo 'user ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/user
echo lab > /etc/hostname
echo '127.0.0.1 localhost lab' > /etc/hosts
for modules in /lib/modules/*; do
    mkdir "$modules/extra"
    touch "$modules/extra/sep.ko"
    depmod "${modules##*/}"
    rm "$modules/extra/sep.ko"
done
"""

# One fakeroot session carries the archive's owners into the image without privileges.
MAKE_IMAGE = """
mkdir tree
tar -xf root.tar -C tree
mke2fs -q -t ext4 -O ^has_journal,^metadata_csum -E root_owner=0:0 -d tree root.img 4G
"""


@dataclass(frozen=True)
class Kernel:
    root: Path
    release: str

    @property
    def disk(self) -> Path:
        return self.root / "root.img"

    @property
    def headers(self) -> Path:
        return self.root / "usr/src" / f"linux-headers-{self.release}"

    @property
    def compressed(self) -> Path:
        return self.root / "boot" / f"vmlinuz-{self.release}"

    @property
    def unpacked(self) -> Path:
        return self.root / "boot" / f"vmlinux-{self.release}"


@dataclass(frozen=True)
class CheckedKernel(Kernel):
    """Built apart from the root that it boots."""
    stock_root: Path

    @property
    def disk(self) -> Path:
        return self.stock_root / "root.img"

    @property
    def unpacked(self) -> Path:
        """The direct entry runs instrumented code before KASAN is ready for it."""
        return self.compressed


def apt_sources() -> list[str]:
    """The Debian 12 archives that the host's own apt uses."""
    listed = tool("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main",
                  "Origin: Debian", "Component: main", "Created-By: Packages")
    sources = sorted({line for line in listed.splitlines() if " bookworm" in line})
    if not sources:
        raise LabError("apt knows no Debian 12 archive; on Debian 12, run 'apt-get update'")
    return sources


def apt_options() -> list[str]:
    """How the host's apt reaches those archives."""
    wanted = ("Acquire::http", "Acquire::Check-")
    return [line for line in tool("apt-config", "dump").splitlines() if line.startswith(wanted)]


def unpack_kernel(kernel: Kernel) -> None:
    """Decompressing is a large part of an emulated boot, so it is done here, once."""
    image = kernel.compressed.read_bytes()
    setup = (image[0x1f1] + 1) * 512
    offset, size = (int.from_bytes(image[at:at + 4], "little") for at in (0x248, 0x24c))
    payload = image[setup + offset:setup + offset + size - 4]
    if payload.startswith(b"\xfd7zXZ"):
        kernel.unpacked.write_bytes(lzma.LZMADecompressor().decompress(payload))
    else:
        packed = kernel.unpacked.with_name(kernel.unpacked.name + ".zst")
        packed.write_bytes(payload)
        tool("zstd", "-dq", "--rm", packed)


def keep_for_host(tree: Path, root: Path) -> None:
    """Moves out what the host needs to boot the guest and to build modules for it."""
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    for pattern in ("boot", "usr/src", "usr/lib/modules", "usr/lib/linux-kbuild-*"):
        for path in tree.glob(pattern):
            path.rename(root / path.relative_to(tree))
    for makefile in root.glob("usr/src/linux-headers-*-amd64/Makefile"):
        here = "$(dir $(lastword $(MAKEFILE_LIST)))"
        own = f"/usr/src/{makefile.parent.name}"
        text = makefile.read_text().replace(own, f"$(abspath {here})")
        makefile.write_text(text.replace("/usr/src/", f"{here}../"))


def build_root(root: Path) -> None:
    print("lab: building the guest's root, once; this takes a few minutes", file=sys.stderr)
    tool("env", "INITRD=No", "mmdebstrap", "--variant=apt", "--include=" + ",".join(PACKAGES),
         *(f"--aptopt={option}" for option in apt_options()),
         *(f"--dpkgopt={option}" for option in [*DPKG_FILTERS, "force-unsafe-io"]),
         f"--customize-hook=chroot \"$1\" sh -e <<'END'{CUSTOMISE}END",
         "bookworm", root / "root.tar", *apt_sources())
    tool("fakeroot", "sh", "-ec", MAKE_IMAGE, cwd=root)
    keep_for_host(root / "tree", root)
    shutil.rmtree(root / "tree")
    (root / "root.tar").unlink()
    for modules in root.glob("lib/modules/*"):
        unpack_kernel(Kernel(root, modules.name))


def find_kernel(series: str) -> Kernel:
    """The root's kernel of this series; builds the root when there is none."""
    if series not in (*KERNELS, CHECKED):
        raise LabError(f"no kernel {series}; choose from {', '.join(KERNELS)} and {CHECKED}")
    root = cached("root-" + digest(PACKAGES, DPKG_FILTERS, CUSTOMISE, MAKE_IMAGE), build_root)
    if series == CHECKED:
        return CheckedKernel(checked.checked_kernel(), CHECKED, root)
    return Kernel(root, next(root.glob(f"lib/modules/{series}.*")).name)
