"""The schema of driftline.toml."""

import re
from contextlib import suppress
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from driftline.schemas.errors import ParseError
from driftline.schemas.layouts import LayoutName

Severity = Literal["info", "warning", "critical"]
Compare = Literal["default", "exact", "number", "boolean", "caseless", "set", "quantity", "duration", "version"]
Format = Literal[
    "json", "yaml", "toml", "ini", "systemd", "env", "properties", "sysctl", "keywords",
    "xml", "passwd", "group", "text"
]  # fmt: skip

EventName = Literal[
    "drift.detected", "drift.closed", "drift.returned", "drift.corrected", "drift.immutable",
    "target.blind", "target.recovered",
]  # fmt: skip

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
DEFAULT_LISTEN = "127.0.0.1:19470"


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What rules say about one key. None means that they are silent."""

    severity: Severity | None = None
    compare: Compare | None = None
    list_key: str | tuple[str, ...] | None = None
    sensitive: bool | None = None
    format: Format | None = None


class Rule(Settings, frozen=True, kw_only=True):
    match: str | tuple[str, ...]

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.match,) if isinstance(self.match, str) else self.match


class Preset(Struct, frozen=True):
    """Knowledge of one kind of system. It goes before a target's own patterns and rules."""

    ignore: tuple[str, ...] = ()
    rule: tuple[Rule, ...] = ()
    #: In the format of a defaults file.
    defaults: str = ""


class Target(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One thing watched. Without a `record`, its record is its baseline, or comes with its input.

    With neither `actual` nor `command`, it is fed by `driftline ingest`.
    """

    actual: str | None = None
    command: tuple[str, ...] = ()
    #: Where the command runs.
    cwd: str | None = None
    every: str = "5m"
    timeout: str = "5m"
    max_output_mb: Annotated[int, Meta(ge=1, le=4096)] = 256
    stale_after: str | None = None
    delay_objective: str | None = None
    namespace: str | None = None
    key: str | tuple[str, ...] = ()
    handlers: tuple[str, ...] = ()
    record: str | None = None
    defaults: str | None = None
    layout: LayoutName | None = None
    preset: Literal["linux"] | None = None
    ignore: tuple[str, ...] = ()
    default_ignores: bool = True
    undeclared: Literal["report", "ignore"] = "report"
    rescan_every: str = "5m"
    reread_every: str = "24h"
    return_window: str = "7d"
    rule: tuple[Rule, ...] = ()


class Export(Struct, frozen=True, forbid_unknown_fields=True):
    to: str
    every: str = "1h"
    host: str | None = None


class Webhook(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str | None = None
    url_env: str | None = None
    #: The key with which each body is signed.
    secret: str | None = None
    secret_env: str | None = None
    format: Literal["json", "slack"] = "json"
    min_severity: Severity = "warning"
    events: tuple[EventName, ...] = get_args(EventName)
    #: How long it must be quiet before a burst counts as over.
    batch: str = "2s"


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str = DEFAULT_LISTEN
    state_dir: str | None = None
    publish_to: str | None = None
    publish_every: str = "30s"
    keep: str | None = None
    log_format: Literal["plain", "json"] = "plain"
    export: Export | None = None
    #: The most series to export for single findings.
    item_series: Annotated[int, Meta(ge=0, le=10_000)] = 0
    token_env: str | None = None
    token_file: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    webhook: dict[str, Webhook] = field(default_factory=dict)
    target: dict[str, Target] = field(default_factory=dict)


def parse_address(text: str) -> tuple[str, int]:
    """Read HOST:PORT. A port alone is on loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise ParseError(f"{text!r} is not an address: write HOST:PORT, such as {DEFAULT_LISTEN}")
    return host.strip("[]") or "127.0.0.1", int(port)


def check_url(text: str) -> str:
    """A webhook's URL is itself a secret, so the error does not repeat it."""
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch("[!-~]+", text):
            return text
    raise ParseError("the webhook's URL is not valid: write http:// or https://, then a host, with no spaces")
