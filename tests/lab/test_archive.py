"""The archive of `make dist` with the driver. tests/dist has it on older systems."""
import shutil

import pytest

from seplab import CHECKOUT
from seplab.cache import make
from test_install import assert_finds_hot_loop, build_benchmark

# Emulated compiling takes minutes, and test_install.py compiles these same sources.
COPY_THE_LABS_MODULE = """#!/bin/sh
for word; do case $word in M=*) cp /opt/sep/sep.ko "${word#M=}";; esac; done
"""


@pytest.mark.slow
def test_the_archive_installs_the_driver_and_removes_it(boot):
    make("dist")
    guest = boot()
    build_benchmark(guest)
    shutil.copy(next(CHECKOUT.glob("build/sep-*.tar.xz")), guest.cwd / "sep.tar.xz")
    (guest.cwd / "make").write_text(COPY_THE_LABS_MODULE)
    guest.run("mkdir '/an odd place' && tar -xf sep.tar.xz --strip-components=1 -C '/an odd place';"
              "install make /usr/local/bin; rm /lib/modules/*/extra/sep.ko")
    assert "sudo" in guest.run(["/an odd place/install-driver"], user=True, check=False).stderr
    guest.run(["/an odd place/install-driver"])
    assert "/updates/dkms/" in guest.run("! test -d /sys/module/sep && modinfo -n sep").stdout
    sepctl = "sudo '/an odd place/bin/sepctl'"
    assert_finds_hot_loop(guest, f"{sepctl} start && ./benchmark && {sepctl} stop")
    guest.run(["/an odd place/uninstall-driver"])
    assert not guest.run("dkms status; find /usr/src /lib/udev /sys/module -maxdepth 2 "
                         "-name 'sep-*' -o -name sep -o -name '*-sep.rules'").stdout
    assert not guest.problems()
    guest.close()
