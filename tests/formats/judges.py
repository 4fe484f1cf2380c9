"""Ask a file's own program whether it accepts the file. None of them listens or changes anything."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import program


def sbin(name):
    return program(name, f"/usr/sbin/{name}", f"/sbin/{name}")


def own_network(*command):
    """A firewall's program asks the kernel even to check a file, so it gets a network of its own."""
    return [program("unshare"), "--user", "--map-root-user", "--net", *command]


def apt_sources(path):
    return [program("apt-get"), "-o", f"Dir::Etc::SourceList={path}", "-o", "Dir::Etc::SourceParts=-", "indextargets"]


COMMANDS = {
    "sudoers": lambda path: [sbin("visudo"), "--check", "--quiet", "--file", path],
    "home/alice/.ssh/authorized_keys": lambda path: [program("ssh-keygen"), "-lf", path],
    "var/spool/cron/alice": lambda path: [program("crontab"), "-n", path],
    "fstab": lambda path: [program("findmnt"), "--tab-file", path],
    "modprobe.d/hardening.conf": lambda path: [sbin("modprobe"), "--config", path, "--showconfig"],
    "network/interfaces": lambda path: [sbin("ifquery"), "--interfaces", path, "--list", "--state-dir", "."],
    "logrotate.d/app": lambda path: [sbin("logrotate"), "--debug", "--state", "state", path],
    "rsyslog.conf": lambda path: [sbin("rsyslogd"), "-N1", "-f", path],
    "apt/sources.list": apt_sources,
    "apt/sources.list.d/debian.sources": apt_sources,
    "apt/apt.conf.d/50local": lambda path: [program("apt-config"), "--config-file", path, "dump"],
    "nginx/nginx.conf": lambda path: [sbin("nginx"), "-tq", "-e", "stderr", "-p", os.getcwd(), "-c", path],
    "httpd/conf/httpd.conf": lambda path: [sbin("apache2"), "-t", "-d", os.getcwd(), "-f", path],
    "haproxy/haproxy.cfg": lambda path: [sbin("haproxy"), "-c", "-f", path],
    "squid/squid.conf": lambda path: [sbin("squid"), "-k", "parse", "-f", path],
    "nftables.conf": lambda path: own_network(sbin("nft"), "--check", "--file", path),
    "sysconfig/iptables": lambda path: own_network(sbin("iptables-restore"), "--test", path),
}


def accepts(name, text):
    path = Path("judged", os.path.basename(name)).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    done = subprocess.run(COMMANDS[name](str(path)), capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    complaints = (b"parse error", b"ignoring bad line", b"error: ")  # Some say so, and exit 0 all the same.
    return done.returncode == 0 and not any(complaint in done.stderr for complaint in complaints)
