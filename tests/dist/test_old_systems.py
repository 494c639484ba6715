"""`make check-dist`, as root: the archive in bare roots with an old glibc, and the RPMs."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ARCHIVE = Path(os.environ["SEP_ARCHIVE"])
BUILD = ARCHIVE.parent
PLACE = "/opt/an odd: plac\u00e9 $HOME"
SEPCTL = f"{PLACE}/bin/sepctl"
PROGRAM = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
volatile unsigned long sum;
void *volatile kept;
__attribute__((noinline)) void hot(void)
{
    for (int i = 1; i < 60000000; i++) sum += sum / i;
}
__attribute__((noinline)) void hoard(void) { kept = malloc(64 << 20); }
__attribute__((noinline)) void outer(void) { hot(); hoard(); sum++; }
int main(int argc, char **argv)
{
    for (char **variable = environ; argc > 1 && *variable; variable++) puts(*variable);
    if (argc == 1) outer();
}
"""
ENTER = ('for part in proc sys dev; do mount --rbind /$part "$0/$part"; done; '
         'exec env -i $GIVEN "$(command -v unshare)" --root="$0" --wd=/work "$@"')


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def debian_11(root):
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    run("mmdebstrap", "--variant=essential", '--aptopt=Acquire::Check-Valid-Until "false"',
        "bullseye", root, f"deb {mirror} bullseye main")


def glibc_2_28(root):
    """Enterprise Linux 8's C library, and a shell."""
    run("micromamba", "create", "-qy", "-p", f"{root}.conda", "-c", "conda-forge",
        "sysroot_linux-64=2.28")
    (libc,) = Path(f"{root}.conda").glob("x86_64-conda-*/sysroot/lib64/libc-2.28.so")
    shutil.copytree(libc.parent, root / "lib64", symlinks=True)
    for part in ("proc", "sys", "dev", "tmp", "etc", "bin"):
        (root / part).mkdir()
    run("sh", "-ec", "apt-get download busybox-static; dpkg-deb -x busybox-static*.deb shell; "
        "cp $(find shell -type f -path '*/bin/busybox') root/bin/sh", cwd=root.parent)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:\n")


class Root:
    def __init__(self, path):
        self.path, self.work, self.place = path, path / "work", Path(f"{path}{PLACE}")

    def run(self, *command, user=0, **environment):
        """With exactly this environment."""
        return run("unshare", "--mount", "sh", "-ec", ENTER,
                   self.path, f"--setuid={user}", f"--setgid={user}", *command,
                   env={**os.environ, "GIVEN": " ".join(map("=".join, environment.items()))})

    def sepctl(self, *arguments, **options):
        return self.run(SEPCTL, *arguments, **{"HOME": "/work", **options})

    def rows(self, *arguments):
        return json.loads(self.sepctl("report", "--format", "json", *arguments))["rows"]


@pytest.fixture(scope="module", params=[debian_11, glibc_2_28])
def root(request, tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("dist") / "root")
    request.param(root.path)
    root.place.mkdir(parents=True)
    run("tar", "-xf", ARCHIVE, "--strip-components=1", cwd=root.place)
    root.work.mkdir()
    root.work.chmod(0o777)
    with open(root.path / "etc/passwd", "a") as accounts:
        accounts.write("ada:x:1234:1234::/work:/bin/sh\n")
    (root.work / "program.c").write_text(PROGRAM)
    run("gcc", "-D_GNU_SOURCE", "-O1", "-g", f"-fdebug-prefix-map={root.work}=/work", "program.c",
        "-o", "program", f"-L{BUILD}/dist/glibc", cwd=root.work)
    yield root
    shutil.rmtree(root.path.parent)


def test_a_program_is_profiled(root):
    root.sepctl("record", "-g", "-o", "run.sep", "--", "./program")
    top = root.rows("run.sep", "--by", "function,line")[0]
    assert top["function"] == "hot" and str(top["line"]).endswith("8")
    assert "main;outer;hot" in root.sepctl("export", "--format", "folded", "run.sep")
    listing = root.sepctl("annotate", "--function", "hot", "run.sep")
    assert "sum += sum / i" in listing and re.search(r"\bdiv\b", listing)
    root.sepctl("html", "run.sep", "-o", "run.html")
    assert "sum += sum / i" in (root.work / "run.html").read_text()


def test_its_heap_is_profiled(root):
    root.sepctl("heap", "-o", "heap.sep", "--", "./program")
    assert root.rows("heap.sep", "--by", "function")[0]["function"] == "hoard"


def test_a_collection_runs_in_the_background(root):
    root.sepctl("start", "-o", "all.sep")
    try:
        root.run("./program")
    finally:
        root.sepctl("stop")
    assert "hot" in [row["function"] for row in root.rows("all.sep", "--process", "program")]


@pytest.mark.parametrize("command", ["record", "heap"])
def test_the_environment_is_the_users(root, command):
    given = {"HOME": "/work", "LD_LIBRARY_PATH": "/nowhere"}
    seen = root.sepctl(command, "-q", "--force", "-o", "env.sep", "--", "./program", "env", **given)
    assert seen == root.run("./program", "env", **given)


def test_under_sudo_the_account_is_looked_up(root):
    said = root.sepctl("record", "-q", "-o", "sudo.sep", "--", "./program", "env",
                       SUDO_UID="1234", SUDO_GID="1234")
    assert "USER=ada" in said and (root.work / "sudo.sep").stat().st_uid == 1234


def test_a_lone_copy_works_with_capabilities(root):
    run("setcap", "cap_perfmon,cap_syslog+ep",
        shutil.copy(root.place / "bin/sepctl", root.work / "capable"))
    root.run("./capable", "record", "-o", "user.sep", "--", "./program", user=1234, HOME="/tmp")
    assert root.rows("user.sep")[0]["function"] == "hot"


def test_events_have_names(root):
    assert "code 0x8d1" in root.sepctl("events", "--processor", "GenuineIntel-6-AD",
                                       "mem_load_retired.l1_miss")
    assert "code 0x8d1" in root.sepctl("events", "icx::mem_load_retired:l1_miss",
                                       LIBPFM_FORCE_PMU="icx")


def test_the_archive_carries_its_papers():
    names = {name.partition("/")[2] for name in run("tar", "-tf", ARCHIVE).splitlines()}
    assert {"install-driver", "share/man/man1/sepctl.1", "share/doc/sepctl/driver.md",
            *(f"share/licenses/sepctl/{name}" for name in (
                "sep", "glib2.0", "elfutils", "gsl", "zydis", "libpfm4", "common-licenses/GPL-3"))
            } <= names
    assert any(re.fullmatch(r"driver/usr/src/sep-.*/dkms\.conf", name) for name in names)


def test_the_rpms_ask_only_for_glibc_2_28_and_dkms():
    def needs(package):
        (path,) = BUILD.glob(f"rpm/{package}-*.rpm")
        return [line for line in run("rpm", "-qpR", path).splitlines() if "rpmlib(" not in line]

    glibc = r"(rtld|ld-linux-x86-64\.so\.2|lib(c|m|dl|pthread|util)\.so\.\d)\(.*"
    assert all(re.fullmatch(glibc, need) for need in needs("sepctl"))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", str(needs("sepctl"))))) <= 28
    assert set(needs("sep-dkms")) == {"/bin/sh", "dkms"}
