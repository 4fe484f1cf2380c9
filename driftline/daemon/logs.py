"""The daemon's log: plain or JSON lines, which name keys and never show their values."""

import json
import logging
import traceback
from typing import Any

import msgspec

from driftline.engine.view import TargetView
from driftline.schemas.history import Commit
from driftline.schemas.keys import printable, show_path
from driftline.schemas.times import SECOND, iso

log = logging.getLogger(__name__)

_EXTRA_FIELDS = (
    "target",
    "event",
    "key",
    "kind",
    "severity",
    "resolution",
    "detection_delay_seconds",
    "url",
    "change_set",
    "changed_by",
)
#: The most findings, and the most blind spots, that are logged for one commit.
_MAX_LINES = 20


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": iso(int(record.created * SECOND)),
            "level": record.levelname.lower(),
            "message": printable(record.getMessage()),
        }
        line |= {name: getattr(record, name) for name in _EXTRA_FIELDS if hasattr(record, name)}
        # Only the frames are logged, because an exception's own text may quote a value.
        frames = "".join(traceback.format_tb(record.exc_info[2])).rstrip() if record.exc_info else ""
        if self._as_json:
            return json.dumps(line | ({"traceback": frames} if frames else {}))
        target = f"[{line['target']}] " if "target" in line else ""
        return f"{line['time']} {line['level']:7} {target}{line['message']}" + (frames and f"\n{frames}")


def configure(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("driftline").setLevel(logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)


def log_commit(view: TargetView, commit: Commit, error_before: str | None) -> None:
    """Log what a commit changed: the target's error, its blind spots, its findings and its expected changes."""
    snapshot, about = commit.snapshot, {"target": view.name}
    if snapshot.error != error_before:
        log.log(logging.ERROR if snapshot.error else logging.INFO, "%s", snapshot.error or "recovered", extra=about)
    if snapshot.trigger == "start" and not snapshot.failed:
        log.info(
            "scanned %d items in %.2fs", snapshot.actual_items, snapshot.duration, extra=about | {"event": "scanned"}
        )
    for spot in commit.blindness[:_MAX_LINES]:
        if spot.ended_at is None:
            log.warning("blind at %s: %s", show_path(spot.scope), spot.reason, extra=about)
        else:
            log.info("can read %s again", show_path(spot.scope), extra=about)
    for episode in commit.episodes[:_MAX_LINES]:
        key, kind = view.show(episode.key), episode.difference.kind
        fields = about | {"key": key, "kind": kind, "severity": episode.difference.severity}
        attribution = {"change_set": episode.change_set, "changed_by": msgspec.to_builtins(episode.changed_by)}
        by = f" {episode.changed_by.in_words()}" if episode.changed_by else ""
        if episode.closed_at is not None:
            ending = {"event": "closed", "resolution": episode.resolution}
            log.info("%s %s", episode.resolution or "no longer pending:", key, extra=fields | ending)
        elif episode.detected_at == snapshot.taken_at:
            opening = {"event": "opened", "detection_delay_seconds": episode.detection_delay}
            log.info("%s %s%s", kind, key, by, extra=fields | attribution | opening)
        elif episode.id in commit.edited:
            log.info("changed again: %s%s", key, by, extra=fields | attribution | {"event": "changed"})
    for part in commit.change_sets:
        if part.expected and not part.keys:
            expected = {"event": "expected", "change_set": part.id, "changed_by": msgspec.to_builtins(part.changed_by)}
            log.info("change set %d was expected", part.id, extra=about | expected)
    if len(commit.episodes) > _MAX_LINES:
        log.info("and %d more findings changed", len(commit.episodes) - _MAX_LINES, extra=about)
