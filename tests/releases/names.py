"""Collect the public names of the Driftline that is installed, after the scenario has been played."""

import inspect
import json
import os
import typing

import click
import msgspec

import driftline
from driftline.cli import cli
from driftline.config import ConfigFile
from tests.releases.scenario import CONFIG, OPTIONS, succeed, watching
from tests.support.commands import ask
from tests.support.daemon import samples
from tests.support.files import write
from tests.support.network import Receiver, http

PRINTING_JSON = [
    "check",
    "scan",
    "status",
    "explain **",
    "history **",
    "diff --from 3",
    "report",
    "export export --host web1",
    "simulate --days 3 --apply-days 1 --scan-every 1",
    "ack --list",
    "ack --target estate vm.web.count --reason test",
    "plan",
    "adopt --target estate ** --dry-run",
    "apply --target estate --yes --force",
    "ingest --target settings settings.csv",
    "baseline --target settings",
]
ROUTES = ["", "report", "finding?target=etc&key=motd:@content"]
API_ROUTES = ["status", "findings", "finding?target=etc&key=motd:@content", "report"]


def public_names():
    with Receiver() as receiver:
        served = set(_served(receiver))
    groups = (served, _commands(), _config_keys("config ", ConfigFile), _views(), _exports(), _printed(), _python())
    return sorted({name for group in groups for name in group})


def _commands():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"command {name}"
        for option in cli.get_command(context, name).params:
            if isinstance(option, click.Option):
                yield from (f"flag {name} {flag}" for flag in option.opts)
                yield from (f"flag {name} {option.opts[0]}={each}" for each in getattr(option.type, "choices", ()))
                if option.envvar:
                    yield f"variable {option.envvar}"


def _config_keys(prefix, kind):
    if typing.get_origin(kind) is typing.Literal:
        yield from (f"{prefix.removesuffix('.')}={value}" for value in typing.get_args(kind))
    elif isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for member in msgspec.structs.fields(kind):
            yield prefix + member.name
            yield from _config_keys(f"{prefix}{member.name}.", member.type)
    else:
        for inner in typing.get_args(kind):
            yield from _config_keys(prefix, inner)


def _fields(prefix, node):
    if isinstance(node, list):
        for element in node:
            yield from _fields(prefix, element)
    elif isinstance(node, dict):
        for name, member in node.items():
            yield prefix + name
            yield from _fields(f"{prefix}{name}.", member)


def _printed():
    os.mkfifo("estate/vm/web/pipe")  # A blind spot has fields too.
    yield from _fields("json check ", ask("check", *OPTIONS).json)
    os.remove("estate/vm/web/pipe")
    for line in PRINTING_JSON:
        words = line.split()
        ran = ask(*words) if words[0] == "simulate" else succeed(*words)
        yield from _fields(f"json {words[0]} ", ran.json)
    yield from _fields("json init ", ask("init", "etc", "--config", "other.toml").json)


def _views():
    views = [view["name"] for view in succeed("sql", "SHOW TABLES").json]
    for view in (*views, "state_at('etc', now())", "record_at('etc', now())"):
        for column in succeed("sql", f"DESCRIBE FROM {view}").json:
            yield f"view {view.partition('(')[0]}.{column['column_name']} {column['column_type']}"


def _exports():
    for table in set(os.listdir("export")) - {"journal"}:  # Only Driftline reads the journal.
        for column in succeed("sql", f"DESCRIBE FROM 'export/{table}/**/*.parquet'").json:
            yield f"export {table}.{column['column_name']} {column['column_type']}"


def _served(receiver):
    write({"driftline.toml": f"item_series = 5\n{CONFIG}"})
    daemon = watching(receiver)
    try:
        for route in ("metrics", "healthz", "readyz", *ROUTES, *(f"api/v1/{route}" for route in API_ROUTES)):
            status, body = http(f"{daemon.url}/{route}")
            if status == 200:
                yield f"route /{route.partition('?')[0]}"
            if status == 200 and route.startswith("api/"):
                yield from _fields(f"json /{route.partition('?')[0]} ", json.loads(body))
        for sample in samples(daemon.scrape()):
            yield f"metric {sample.name}"
            yield from (f"metric {sample.name} {label}" for label in sample.labels)
        yield from _fields("json webhook ", daemon.wait(lambda: receiver.bodies))
    finally:
        daemon.stop()


def _python():
    for name in driftline.__all__:
        yield f"python {name}"
        exported = getattr(driftline, name)
        if inspect.isfunction(exported):
            yield from (f"python {name}({parameter})" for parameter in inspect.signature(exported).parameters)
        elif isinstance(exported, type) and issubclass(exported, msgspec.Struct):
            yield from (f"python {name}.{field}" for field in exported.__struct_fields__)
