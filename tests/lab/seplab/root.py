"""The guest's Debian 12 root: a disk image, with kernels and headers unpacked beside it."""
import lzma
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from . import checked, debian
from .cache import LabError, cached, digest, tool

KERNELS = ("6.1", "6.12")
CHECKED = checked.RELEASE
# The oldest and the newest, which come apart from the root and on first use: their suites, and
# what picks their packages.
OTHER_KERNELS = {"5.10": (("bullseye", "bullseye-security"), "amd64"),
                 "7.x": (("trixie", "trixie-backports"), "amd64/trixie-backports")}
ALL_KERNELS = (*KERNELS, *OTHER_KERNELS, CHECKED)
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

    @property
    def toolchain(self) -> Path:
        return debian.lab_tools()

    def make(self, *arguments: object) -> str:
        """Runs the kernel's makefile for a module, with the compiler that built the kernel."""
        headers = self.headers
        if headers.is_relative_to(self.toolchain):  # under another name, they get the objects
            headers = "/" / headers.relative_to(self.toolchain)
        # Type information would need the kernel's own image, which the headers lack.
        return tool(*debian.inside(self.toolchain), "make", "-s", f"-j{os.cpu_count()}", "-C",
                    headers, "CONFIG_DEBUG_INFO_BTF_MODULES=", *arguments)


@dataclass(frozen=True)
class OtherKernel(Kernel):
    """Kept apart from the root that it boots, which has none of its modules."""
    stock_root: Path

    @property
    def disk(self) -> Path:
        return self.stock_root / "root.img"

    @property
    def toolchain(self) -> Path:
        return self.root


class CheckedKernel(OtherKernel):
    @property
    def unpacked(self) -> Path:
        """The direct entry runs instrumented code before KASAN is ready for it."""
        return self.compressed

    @property
    def toolchain(self) -> Path:
        """The host's own, which built it."""
        return Path("/")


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
    tool("env", "INITRD=No", "mmdebstrap", "--variant=apt",
         f"--customize-hook=chroot \"$1\" sh -e <<'END'{CUSTOMISE}END",
         *debian.bootstrap_arguments(debian.BOOKWORM, PACKAGES, [*DPKG_FILTERS, "force-unsafe-io"],
                                     root / "root.tar"))
    tool("fakeroot", "sh", "-ec", MAKE_IMAGE, cwd=root)
    keep_for_host(root / "tree", root)
    shutil.rmtree(root / "tree")
    (root / "root.tar").unlink()
    for modules in root.glob("lib/modules/*"):
        unpack_kernel(Kernel(root, modules.name))


def other_kernel(series: str) -> Path:
    """A directory laid out like the root's, with this kernel, its headers and its compiler."""
    suites, flavour = OTHER_KERNELS[series]
    packages = [f"linux-image-{flavour}", f"linux-headers-{flavour}", "binutils", "tiny-initramfs"]

    def fill(tree: Path) -> None:
        debian.unpack(tree, suites, packages, DPKG_FILTERS)
        (modules,) = tree.glob("lib/modules/*")
        tool("depmod", "--basedir", tree, modules.name)
        kernel = Kernel(tree, modules.name)
        if not kernel.compressed.exists():  # newer packages leave that to their scripts
            (modules / "vmlinuz").rename(kernel.compressed)
        unpack_kernel(kernel)

    return cached(f"kernel-{series}-" + digest(suites, packages, DPKG_FILTERS), fill)


def flavours() -> list[Kernel]:
    """Debian 13's real-time and cloud kernels, to compile for: only their headers are here."""
    packages = ["linux-headers-rt-amd64", "linux-headers-cloud-amd64", "binutils"]
    tree = cached("flavours-" + digest(packages),
                  lambda new: debian.unpack(new, ["trixie"], packages))
    return [OtherKernel(tree, path.name.removeprefix("linux-headers-"), tree)
            for path in sorted(tree.glob("usr/src/linux-headers-*-amd64"))]


def find_kernel(series: str) -> Kernel:
    """The kernel of this series; fetches it, and builds the root, if that has not been done."""
    if series not in ALL_KERNELS:
        raise LabError(f"no kernel {series}; choose from {', '.join(ALL_KERNELS)}")
    root = cached("root-" + digest(PACKAGES, DPKG_FILTERS, CUSTOMISE, MAKE_IMAGE), build_root)
    if series == CHECKED:
        return CheckedKernel(checked.checked_kernel(), CHECKED, root)
    if series in OTHER_KERNELS:
        tree = other_kernel(series)
        return OtherKernel(tree, next(tree.glob("lib/modules/*")).name, root)
    return Kernel(root, next(root.glob(f"lib/modules/{series}.*")).name)
