"""A short life of a state directory, which any release can play. It uses the command line alone."""

import os
from pathlib import Path

from tests.support.commands import ask
from tests.support.daemon import Daemon
from tests.support.files import write
from tests.support.network import Receiver

#: Stored paths are absolute. This one names the working directory, so a state directory can be unpacked anywhere.
HERE = "/proc/self/cwd"
OPTIONS = ("--config", f"{HERE}/driftline.toml")
CONFIG = """\
[webhook.audit]
url_env = "AUDIT_URL"
batch = "50ms"

[target.etc]
actual = "etc"
ignore = ["**:@owner", "**:@group"]

[target.estate]
record = "record.infra"
actual = "estate"

[target.settings]
actual = "settings.csv"
key = "name"
"""
FILES = {
    "etc/motd": "Welcome\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/ssh/sshd_config": "PermitRootLogin no\nMaxAuthTries 3\n",
    "etc/app/db.env": "HOST=db1\nPASSWORD=CANARY-1\n",
    "etc/app/quiet.env": "HOST=db1\nPASSWORD=CANARY-2\n",
    "etc/app/app.yaml": "verify: true\nworkers: 4\n",
    "etc/shadow": "root:CANARY-3:19000:0:99999:7:::\n",
    "record.infra": 'resource vm "web" { count = 2  size = small  token = CANARY-4 }\n',
    "estate/vm/web/count": "2\n",
    "estate/vm/web/size": "small\n",
    "estate/vm/web/token": "CANARY-4\n",
    "settings.csv": "name,setting\nwork_mem,4MB\nssl,on\n",
}


def succeed(*arguments):
    ran = ask(*arguments, *OPTIONS)
    assert ran.code < 2, ran.err
    return ran


def watching(receiver):
    return Daemon(Path("daemon.log"), OPTIONS, env=os.environ | {"AUDIT_URL": receiver.url})


def play():
    """Leaves baselines, kept texts, closed and open episodes, an acknowledgement, a backup and a webhook's cursor."""
    write(FILES | {"driftline.toml": CONFIG})
    os.chmod("etc/shadow", 0o640)
    succeed("baseline")
    with Receiver() as receiver:
        daemon = watching(receiver)
        write({"etc/hosts": "10.0.0.9 localhost\n"})
        daemon.wait(lambda: receiver.events and daemon.metric("webhook_backlog") == 0)
        daemon.stop()
    os.remove("daemon.log")
    succeed("apply", "--yes", "--target", "etc", "hosts")
    write(
        {
            "etc/motd": "Go away\n",
            "etc/ssh/sshd_config": "PermitRootLogin yes\nMaxAuthTries 3\n",
            "etc/app/db.env": "HOST=db2\nPASSWORD=CANARY-5\n",
            "estate/vm/web/count": "5\n",
            "record.infra": FILES["record.infra"].replace("small", "large"),
            "settings.csv": FILES["settings.csv"].replace("4MB", "64MB"),
        }
    )
    succeed("scan")
    succeed("ack", "--target", "etc", "ssh/sshd_config:PermitRootLogin", "--for", "100y", "--reason", "a rescue")
    succeed("export", "export", "--host", "web1")


def answers():
    """What the stored history says, without the figures that follow the clock."""
    views = [view["name"] for view in succeed("sql", "SHOW TABLES").json if view["name"] != "drift_daily"]
    found = {view: succeed("sql", f"FROM {view} ORDER BY ALL").json for view in views}
    found["status"] = succeed("status").json["targets"]
    found["history"] = succeed("history", "**").json
    found["diff"] = succeed("diff", "--from", "3").json["changes"]
    report = succeed("report", "--exports", "export", "--since", "100y").json
    found["exported"] = {name: report[name] for name in ("targets", "episodes", "reverts")}
    return _without_ages(found)


def _without_ages(node):
    if isinstance(node, dict):
        return {name: _without_ages(member) for name, member in node.items() if name != "age_seconds"}
    if isinstance(node, list):
        return [_without_ages(element) for element in node]
    return node
