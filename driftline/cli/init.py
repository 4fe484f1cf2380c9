"""`driftline init`: write a commented config."""

import json
import os
import re
import sys
from typing import get_args

import click

from driftline.cli.options import PATH, format_option
from driftline.cli.output import as_json, emit
from driftline.collector.layouts.registry import TRAITS
from driftline.config import DEFAULT_CONFIG, check_target_name
from driftline.exporter.monitoring import monitoring_files
from driftline.schemas.config import DEFAULT_LISTEN, LayoutName, PresetName
from driftline.schemas.errors import DriftlineError
from driftline.schemas.keys import Style, printable
from driftline.statedir.names import DEFAULT_STATE_DIR
from driftline.system.files import explain_failure

_PACKAGE_MANAGERS = ("/usr/bin/dpkg", "/usr/bin/rpm", "/usr/bin/dnf", "/usr/bin/zypper", "/usr/bin/pacman", "/sbin/apk")
_HEAD = f"""\
# Driftline's config. Paths are relative to this file. After an edit, send the daemon SIGHUP.

listen = "{DEFAULT_LISTEN}"   # serves the page, /metrics, /healthz and /readyz
state_dir = "{DEFAULT_STATE_DIR}"     # private to its owner; holds all that is stored
# keep = "400d"              # prune older history; by default all is kept
# publish_to = "/var/lib/driftline-history"   # a group-readable copy of the history
"""
_TAIL = """\
rescan_every = "5m"          # the safety net for changes that raise no event
ignore = []                  # such as ["**.updated_at", "!audit.**"]; * stays in a segment, ** crosses them

# [[target.{name}.rule]]   # later rules win
# match = "{example}"
# severity = "critical"      # a rule can also set compare, list_key, sensitive, format, immutable or policy
"""


@click.command()
@click.argument("paths", nargs=-1, type=PATH)
@click.option("--record", type=PATH, help="What the target should be. Without one, a baseline is its record.")
@click.option("--actual", type=PATH, help="What it is. The same as one PATH.")
@click.option("--defaults", type=PATH, help="The list of items that the provider creates by itself.")
@click.option(
    "--layout", type=click.Choice(get_args(LayoutName)), help="How to read it. Guessed where there is no doubt."
)
@click.option("--preset", type=click.Choice(get_args(PresetName)), help="Ready-made ignore patterns and rules.")
@click.option("--target", "-t", "name", metavar="NAME", help="The target's name.")
@click.option("--config", "-c", type=PATH, default=DEFAULT_CONFIG, show_default=True, help="The file to write.")
@click.option(
    "--monitoring", type=PATH, metavar="DIR", help="Write alert rules, a scrape config, a dashboard and a systemd unit."
)
@click.option("--force", is_flag=True, help="Overwrite files that exist.")
@format_option("table", "json")
def init(
    paths: tuple[str, ...],
    record: str | None,
    actual: str | None,
    defaults: str | None,
    layout: str | None,
    preset: str | None,
    name: str | None,
    config: str,
    monitoring: str | None,
    force: bool,
    form: str,
) -> None:
    """Write a commented config for the paths given.

    Each PATH becomes a target.
    """
    paths += (actual,) if actual else ()
    if not paths and not monitoring:
        raise click.UsageError("Give a PATH to watch, such as `driftline init /etc`, or --record and --actual.")
    if len(paths) > 1 and (record or defaults or name):
        raise click.UsageError("--record, --defaults and --target go with one PATH.")
    contents = {os.path.join(monitoring, file): text for file, text in monitoring_files().items()} if monitoring else {}
    for file in [config, *contents] if paths else contents:
        if os.path.lexists(file) and not force:
            raise DriftlineError(f"{printable(file)} exists: edit it, or overwrite it with --force")
    folder = os.path.dirname(os.path.abspath(config))
    tables: dict[str, str] = {}
    for path in paths:
        files = {"record": record, "actual": path, "defaults": defaults}
        settings = {key: _relative(value, folder) for key, value in files.items() if value}
        offered = None if preset or record or not _looks_like_etc(path) else _offer_preset(path)
        settings |= {key: value for key, value in (("layout", layout), ("preset", preset or offered)) if value}
        target = check_target_name(name or ("default" if actual else _unused_name(path, tables)))
        trust = _offer_trust() if _looks_like_etc(path) and not record else []
        tables[target] = _table(target, settings, trust, suggest_preset=_looks_like_etc(path))
    if tables:
        contents = {config: "\n".join((_HEAD, *tables.values()))} | contents
    if monitoring:
        os.makedirs(monitoring, exist_ok=True)
    for file, text in contents.items():
        emit(text, file)
    written = list(map(printable, contents))
    flag = "" if config == DEFAULT_CONFIG else f" --config {printable(config)}"
    steps = [f"driftline {'check' if record else 'baseline'}{flag}", f"driftline watch{flag}"] if tables else []
    steps += [f"prometheus --config.file={file}" for file in written if file.endswith("prometheus.yml")]
    if form == "json":
        emit(as_json({"written": written, "targets": list(tables), "next": steps}))
    else:
        emit("\n    ".join((f"Wrote {', '.join(written)}. Next:", *steps)))


def _relative(path: str, folder: str) -> str:
    """A path as the config should hold it. It must exist, so that a typing error shows now."""
    try:
        os.stat(path)
    except OSError as error:
        raise DriftlineError(explain_failure(path, error)) from None
    if printable(path) != path:
        raise DriftlineError(f"{printable(path)}: a config file cannot hold this name; link to it under a plain one")
    return path if os.path.isabs(path) else os.path.relpath(path, folder)


def _looks_like_etc(path: str) -> bool:
    return all(os.path.lexists(os.path.join(path, name)) for name in ("passwd", "group"))


def _offer_preset(path: str) -> str | None:
    offer = f"{printable(path)} looks like a Linux /etc. The linux preset ignores what changes there by itself"
    if sys.stdin.isatty():
        return "linux" if click.confirm(f"{offer}. Use it?", default=True, err=True) else None
    click.echo(f"{offer}: add --preset linux, or uncomment it in the config.", err=True)
    return None


def _offer_trust() -> list[str]:
    """The config's line for this host's package manager. It is a comment unless the user says yes."""
    if not (found := list(filter(os.path.exists, _PACKAGE_MANAGERS))):
        return []
    offer = f"What {', '.join(found)} writes when root runs it can count as expected, and alert nobody"
    line = f"trust = {json.dumps(found)}   # what it writes as root is expected, and moves the baseline"
    if sys.stdin.isatty():
        return [line if click.confirm(f"{offer}. Trust it?", default=True, err=True) else f"# {line}"]
    click.echo(f"{offer}: uncomment `trust` in the config.", err=True)
    return [f"# {line}"]


def _unused_name(path: str, taken: dict[str, str]) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", os.path.basename(os.path.abspath(path))).strip("-")[:80] or "root"
    return next(name for n in range(1, len(taken) + 2) if (name := f"{stem}-{n}" if n > 1 else stem) not in taken)


def _table(name: str, settings: dict[str, str], trust: list[str], suggest_preset: bool) -> str:
    name = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'
    lines = [
        f"[target.{name}]",
        *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()),
    ]
    if "record" not in settings:
        lines.append("# With no `record`, the record is what `driftline baseline` last saw.")
    if suggest_preset and "preset" not in settings:
        lines.append(
            '# preset = "linux"           # ignores what churns; sshd, sudoers, PAM, cron and accounts are critical'
        )
    lines += trust
    layout = TRAITS.get(settings.get("layout", ""))
    dotted = not os.path.isdir(settings.get("record", "/")) and (layout is None or layout.style is Style.DOTTED)
    return "\n".join((*lines, _TAIL.format(name=name, example="security.**" if dotted else "ssh/**")))
