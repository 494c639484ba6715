"""What the lab builds from this tree: the plugin, the agent, the module, and the tool's disk."""
import lzma
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from . import debian
from .cache import BUILD, CHECKOUT, LAB, cached, digest, locked, tool
from .root import CHECKED, Kernel

WORK = BUILD / "lab-work"
COMPILE = ("-std=gnu11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -Wshadow "
           "-Wno-unused-parameter -Wno-missing-field-initializers").split()
BOOT_MODULES = ("virtio_pci", "virtio_blk", "virtio_console", "ext4", "9pnet_virtio", "9p")
# A snapshot is only valid for a disk of the size that it was taken with.
TOOL_DISK_SIZE = 512 << 20
TOOL_LIBRARIES = "/opt/sep/lib"
LOADER = "ld-linux-x86-64.so.2"


def lab_tool(*command: object, **options: Any) -> str:
    return tool(*debian.inside(debian.lab_tools()), *command, **options)


def gcc(*arguments: object, **options: Any) -> None:
    """Compiles for the guest, whose C library may be older than the host's."""
    lab_tool("gcc", *arguments, **options)


def guest_compiler() -> Path:
    """The same as a command."""
    words = shlex.join([*debian.inside(debian.lab_tools()), "gcc"])

    def fill(directory: Path) -> None:
        (directory / "gcc").write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (directory / "gcc").chmod(0o755)

    return cached("compiler-" + digest(words), fill) / "gcc"


def plugin() -> Path:
    sources = sorted((LAB / "pmu").glob("*.[ch]"))

    def fill(directory: Path) -> None:
        gcc(*COMPILE, "-shared", "-fPIC", "-flto", "-fvisibility=hidden",
            *lab_tool("pkgconf", "--cflags", "glib-2.0").split(),
            *(path for path in sources if path.suffix == ".c"), "-lZydis",
            "-o", directory / "pmu.so")

    return cached("pmu-" + digest(*sources), fill) / "pmu.so"


def boot_modules(kernel: Kernel) -> list[Path]:
    """The modules that reach the disks and the host, each after those it needs."""
    if kernel.release == CHECKED:
        return []
    listed = tool("modprobe", "--dirname", kernel.root, "--set-version", kernel.release,
                  "--config", "/dev/null", "--show-depends", "--all", *BOOT_MODULES)
    return [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (.*?) *$", listed, re.M))]


def initramfs(kernel: Kernel) -> Path:
    source = LAB / "agent/agent.c"

    def fill(directory: Path) -> None:
        gcc(*COMPILE, "-static", source, "-o", directory / "init")
        for order, module in enumerate(boot_modules(kernel)):
            data = module.read_bytes()
            copy = directory / f"{order:02}-{module.name.removesuffix('.xz')}"
            copy.write_bytes(lzma.decompress(data) if module.suffix == ".xz" else data)
        tool("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", "initramfs",
             input="\n".join(os.listdir(directory)), cwd=directory)

    return cached("boot-" + digest(source, kernel, BOOT_MODULES), fill) / "initramfs"


def module_sources() -> list[Path]:
    return sorted(path for top in ("kmod", "include") for path in (CHECKOUT / top).rglob("*")
                  if re.fullmatch(r"Kbuild|Makefile|[\w-]+\.(c|h|sh)", path.name))


def mirror(sources: list[Path], directory: Path) -> None:
    """Links the sources into a directory, so that each kernel's objects have their own."""
    for stale in [path for path in directory.rglob("*") if path.is_symlink()]:
        stale.unlink()
    for source in sources:
        link = directory / source.relative_to(CHECKOUT)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)


def module(kernel: Kernel, variant: str = "plain", *options: str) -> tuple[Path, str]:
    """Builds sep.ko on the host against the guest's headers; returns it and what make said."""
    sources = module_sources()
    directory = WORK / f"{kernel.release}-{variant}"
    stamp = directory / "built"
    wanted = digest(kernel, options, *sources)
    said = ""
    with locked(directory):
        if options or not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            mirror(sources, directory)
            said = kernel.make(f"M={directory / 'kmod'}", *options, "modules")
            stamp.write_text(wanted)
    return directory / "kmod/sep.ko", said


def tool_files() -> dict[str, Path]:
    """sepctl with the host's loader and libraries, by their place on the tool's disk."""
    sepctl = BUILD / "sepctl"
    if not sepctl.exists():
        return {}
    libraries = re.findall(r"(\S+) => (/\S+)", tool("ldd", sepctl))
    # Loaded only when needed, so ldd does not list it.
    libraries.append(("libpfm.so.4", tool("gcc", "-print-file-name=libpfm.so.4").strip()))
    libraries.append((LOADER, f"/lib64/{LOADER}"))
    return {"bin/sepctl": sepctl, **{f"lib/{name}": Path(path) for name, path in libraries}}


def tool_disk(kernel: Kernel, with_module: bool, disk: Path) -> None:
    """Makes the disk that carries this build into the guest; running from it is fast."""
    files = tool_files()
    if with_module:
        files["sep.ko"] = module(kernel)[0]
    with tempfile.TemporaryDirectory() as stage:
        for name, source in files.items():
            Path(stage, name).parent.mkdir(exist_ok=True)
            shutil.copy(source, Path(stage, name))
        if "bin/sepctl" in files:
            lab_tool("patchelf", "--set-interpreter", f"{TOOL_LIBRARIES}/{LOADER}", "--force-rpath",
                     "--set-rpath", TOOL_LIBRARIES, Path(stage, "bin/sepctl"))
        tool("chmod", "-R", "a+rX", stage)
        tool("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum", "-N", "1024",
             "-b", "4096", "-d", stage, disk, f"{TOOL_DISK_SIZE >> 20}M")
