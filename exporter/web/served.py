"""What the page, the API and the metrics need of a daemon, or of a fleet."""

import re
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from driftline.differ.shared import SharedFinding
from driftline.exporter.web.views import Overview
from driftline.schemas.config import Severity
from driftline.schemas.fleet import Outliers
from driftline.schemas.history import Kind
from driftline.schemas.results import Finding
from driftline.store.merged import Needs
from driftline.store.reader import History

_WILDCARD = re.compile(r"\*\*+[./]?|\*")


class Filter(Struct, frozen=True):
    host: str | None = None
    target: str | None = None
    kind: Kind | None = None
    severity: Severity | None = None
    acknowledged: bool | None = None
    #: Text that the key must hold, in any case. A star stands for any text.
    q: str | None = None


def search_words(text: str | None) -> list[str]:
    """The parts of a search, which must be found in this order."""
    return [word for word in _WILDCARD.split((text or "").strip()) if word]


def holds(text: str, words: list[str]) -> bool:
    text, at = text.casefold(), 0
    for word in words:
        if (at := text.find(word.casefold(), at)) < 0:
            return False
        at += len(word)
    return True


class Served(Protocol):
    is_fleet: bool

    def overview(self, host: str | None) -> Overview:
        """Of one host of a fleet, or of all that there is."""

    def findings(self, wanted: Filter, offset: int, limit: int) -> tuple[int, list[SharedFinding]]:
        """The number of findings that match, and some of them, most urgent first. Acknowledged ones come last."""

    def findings_near(self, host: str | None, target: str, key: str) -> list[Finding]:
        """The open findings at a key, above it and below it."""

    def outliers(self) -> Outliers | None:
        """None until a fleet's have been worked out."""

    def history(self, host: str | None, needs: Needs) -> AbstractContextManager[History]: ...

    def command_options(self, host: str | None) -> list[str]:
        """The options with which a pasted command reaches a host's daemon, or the whole fleet."""

    def metrics(self, item_series: int) -> bytes: ...

    def unhealthy(self) -> str | None:
        """Why it should be restarted."""

    def unready(self) -> str | None:
        """What it is still waiting for."""


def is_near(key: str, other: str) -> bool:
    """Whether two keys are the same, or one lies below the other."""
    short, long = sorted((key, other), key=len)
    return long.startswith(short) and long[len(short) : len(short) + 1] in ("", ":", ".", "/", "[")
