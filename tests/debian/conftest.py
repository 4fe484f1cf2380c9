"""A real Debian, made by debootstrap from the mirror that this host uses. Each test gets a copy of its own."""

import os
import subprocess

import pytest

from tests.support.files import write
from tests.support.programs import program


def mirror():
    listed = [program("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.run(listed, capture_output=True, text=True, check=True).stdout.split()[0]


@pytest.fixture(scope="session")
def stock_debian(tmp_path_factory):
    """Nothing in it starts a service, until its policy-rc.d is removed."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap and chroot need root")
    if root := os.environ.get("DEBIAN_ROOT"):
        return root
    root = tmp_path_factory.mktemp("debian") / "root"
    packages = "--include=openssh-server,sudo,nginx,cron,systemd,systemd-sysv,dbus"
    subprocess.run([program("debootstrap"), packages, "bookworm", root, mirror()], check=True, capture_output=True)
    write({"usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n"}, root)
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    install = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qy", "--no-install-recommends"]
    subprocess.run(
        ["chroot", root, *install, "apache2", "haproxy", "postgresql", "python3"], check=True, capture_output=True
    )
    return root
