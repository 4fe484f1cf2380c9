"""A week of package management in a real Debian, with dpkg trusted."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.attribution import attributing, change_sets, log_in, logged_in
from tests.support.commands import ask, run, sql
from tests.support.files import write
from tests.support.network import Receiver

pytestmark = pytest.mark.debian

APT = ["chroot", "root", "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-y", "--no-install-recommends"]
PACKAGES = ["fail2ban", "libpam-pwquality", "logrotate", "chrony"]


def test_of_installs_upgrades_and_purges_only_the_planted_file_is_left(stock_debian, watch):
    subprocess.run(["cp", "-a", stock_debian, "root"], check=True)
    # Later releases of the same packages, to upgrade to.
    sources = Path("root/etc/apt/sources.list")
    mirror = sources.read_text().split()[1].rstrip("/")
    sources.write_text(
        f"{sources.read_text()}deb {mirror}-security bookworm-security main\ndeb {mirror} bookworm-updates main\n"
    )
    subprocess.run([*APT, "update"], check=True)

    with Receiver() as receiver:
        target = '[target.etc]\nactual = "root/etc"\npreset = "linux"\ntrust = ["/usr/bin/dpkg"]\npolicy = "correct"\ngrace = "1s"\n'
        write({"driftline.toml": f'[webhook.w]\nurl = "{receiver.url}"\n{target}'})
        run("baseline")
        daemon = attributing(watch)
        with subprocess.Popen([*APT, "install", *PACKAGES], preexec_fn=log_in, stdout=subprocess.DEVNULL) as install:
            daemon.wait(lambda: os.path.exists("root/etc/fail2ban"), timeout=300)
            # It lives until it has been seen: a writer that is gone within a millisecond is not always named.
            tee = ["tee", "root/etc/sudoers.d/planted"]
            with subprocess.Popen(tee, preexec_fn=log_in, stdin=subprocess.PIPE):
                daemon.wait(lambda: "sudoers.d/planted" in daemon.log)
        assert install.returncode == 0
        for command in (
            ["upgrade"],
            ["install", "--reinstall", "openssh-server", "nginx-common"],
            ["purge", "--autoremove", *PACKAGES],
        ):
            done = logged_in(*APT, *command, capture_output=True, text=True)
            print(command[0], done.stdout.count("Unpacking"), "unpacked")
        run("scan")
        daemon.wait(lambda: len(ask("check").findings) <= len(ask("status").findings))
        (finding,) = daemon.expect({"sudoers.d/planted"}).values()

    assert (finding["changed_by"]["program"][-4:], len(sql("FROM drift_episodes"))) == ("/tee", 1)
    assert (len(receiver.requests), receiver.events) == (1, [("drift.detected", "sudoers.d/planted")])
    print(run("activity").out)
    assert sum(len(each["keys"]) for each in change_sets() if each["expected"]) > 300
