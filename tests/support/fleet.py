"""Hosts of a fleet, each with a config and a small /etc in a folder of its own."""

from tests.support.commands import ask, run
from tests.support.files import write

SSHD = "Port 22\nPermitRootLogin no\nPasswordAuthentication no\n"
LAKE = ("--exports", "lake")


def own(name):
    return "--config", f"{name}/driftline.toml"


def make_host(name, files=(), to="../lake", role="web", host=None, more=""):
    """A host whose baseline has been taken."""
    export = f'export = {{to = "{to}", host = "{host or name}", heartbeat = "1s"}}'
    config = f'state_dir = "state"\nattribution = false\nlabels = {{role = "{role}"}}\n{export}\n{more}\n'
    write({"driftline.toml": config + '[target.etc]\nactual = "etc"\npreset = "linux"\n'}, name)
    usual = {"ssh/sshd_config": SSHD, "hostname": f"{name}\n", "app.ini": f"[db]\npassword = CANARY-{name}\npool = 5\n"}
    write({path: text for path, text in (usual | dict(files)).items() if text is not None}, f"{name}/etc")
    assert run("baseline", *own(name)).code == 0


def export(name, files=(), *options):
    """Write some files, scan and export."""
    write(dict(files), f"{name}/etc")
    if files:
        run("scan", *own(name))
    ran = ask("export", "lake", *own(name), *options)
    assert ran.code == 0, ran.err
    return ran.json


def blind_hosts(ran):
    return {host["name"]: host["blind"] for host in ran.json["hosts"] if host["blind"]}


def timeless(value):
    if isinstance(value, dict):
        return {name: timeless(member) for name, member in value.items() if name not in ("host", "age_seconds")}
    return list(map(timeless, value)) if isinstance(value, list) else value
