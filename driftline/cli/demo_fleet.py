"""`driftline demo --fleet`: six real daemons that export to one folder, and the fleet's page over them."""

from contextlib import ExitStack
from pathlib import Path

from driftline.cli.demo_tools import heading, logged, output_of, running, show, wait

_HOSTS = [f"web{number}" for number in range(1, 7)]
_SSHD = "Port 22\nPermitRootLogin {}\nPasswordAuthentication no\n"
_CONFIG = """\
state_dir = "state"
labels = {{role = "web"}}
export = {{to = "../exports", host = "{}", heartbeat = "1s"}}

[target.etc]
actual = "etc"
preset = "linux"
"""
_DEMO_FLAGS = ("--config", "driftline.toml", "--state-dir", "state")


def fleet_tour(folder: Path, started: ExitStack) -> str:
    """Run the demo of a fleet, and return the address of its page."""
    heading(f"1. Six hosts in {folder}. web4 allowed root to log in before its baseline was taken")
    daemons = {}
    for name in _HOSTS:
        (folder / name / "etc/ssh").mkdir(parents=True)
        (folder / name / "etc/hostname").write_text(f"{name}\n")
        (folder / name / "etc/ssh/sshd_config").write_text(_SSHD.format("yes" if name == "web4" else "no"))
        (folder / name / "driftline.toml").write_text(_CONFIG.format(name))
        output_of(folder / name, "baseline", *_DEMO_FLAGS)
        daemons[name] = started.enter_context(running(folder / name, "watch", *_DEMO_FLAGS))
    started.enter_context(running(folder, "fleet", "exports"))
    log = folder / "daemon.log"

    def show_when_it_says(text: str, command: str) -> None:
        wait(repr(text), lambda: text in output_of(folder, command, "--exports", "exports"), log)
        show(folder, command, "--exports", "exports")

    show_when_it_says("6 clean", "status")
    show_when_it_says("on 5 of 6", "outliers")
    heading("2. The same edit on web1 and web2, and the daemon of web6 is killed")
    for name in _HOSTS[:2]:
        config = folder / name / "etc/ssh/sshd_config"
        config.write_text(config.read_text().replace("PasswordAuthentication no", "PasswordAuthentication yes"))
    daemons["web6"].kill()
    show_when_it_says("3 clean, 2 drift, 1 blind", "status")
    wait("the fleet's page", lambda: "listening" in logged(log), log)
    return logged(log)["listening"]["url"]
