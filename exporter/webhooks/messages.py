"""The bodies of webhook messages. They hold names, never values."""

import json
import re
import socket
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from driftline.schemas.actors import Actor, act_in_words
from driftline.schemas.config import SEVERITIES
from driftline.schemas.times import iso
from driftline.store.outbox import Outgoing

_MAX_CHANGE_SETS = 3
#: A baseline may take in more keys than a message has room for.
_MAX_KEYS = 1000
_SLACK_LINES = 20
_SLACK_LINE_LENGTH = 140  # Slack refuses a block of more than 3,000 characters.


def message_id(store_id: str, events: Sequence[Outgoing]) -> str:
    return f"{store_id}-{events[0].id}-{events[-1].id}"


def _largest_change_sets(events: Sequence[Outgoing]) -> str:
    """Describe the largest change sets whose author is known."""
    keys: dict[tuple[int | None, Actor, str], set[str]] = {}
    for event in events:
        if event.change_set_by:
            keys.setdefault((event.change_set, event.change_set_by, event.target), set()).update(event.keys)
    largest = sorted(keys.items(), key=lambda item: -len(item[1]))[:_MAX_CHANGE_SETS]
    return ", ".join(act_in_words(actor, len(changed), target) for (_, actor, target), changed in largest)


def _counts(events: Sequence[Outgoing]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(event.event for event in events).items())


def as_json(store_id: str, events: Sequence[Outgoing]) -> bytes:
    def entry(event: Outgoing) -> dict[str, Any]:
        about_drift = event.event.startswith("drift.")
        return {
            "id": f"{store_id}-{event.id}",
            "event": event.event,
            "time": iso(event.happened_at),
            "target": event.target,
            "severity": event.severity,
            "key": event.keys[0] if about_drift else None,
            "scopes": event.keys if event.event.startswith("target.") else [],
            "keys": [] if event.event.startswith("target.") else event.keys[:_MAX_KEYS],
            "actor": event.actor,
            "detail": event.detail,
            "change_set": event.change_set,
            "changed_by": msgspec.to_builtins(event.changed_by),
        }

    head = {
        "id": message_id(store_id, events),
        "host": socket.gethostname(),
        "summary": _largest_change_sets(events) or _counts(events),
    }
    return json.dumps(head | {"events": list(map(entry, events))}).encode()


def as_slack(store_id: str, events: Sequence[Outgoing]) -> bytes:
    """A Slack message. Names go in a plain-text block, where they can be neither markup, link nor mention."""
    title = _escaped(
        ". ".join(
            filter(None, (_largest_change_sets(events), f"Driftline on {socket.gethostname()}: {_counts(events)}"))
        )
    )
    by_severity = sorted(events, key=lambda event: -SEVERITIES.index(event.severity))
    lines = [_slack_line(event) for event in by_severity[:_SLACK_LINES]]
    if len(events) > _SLACK_LINES:
        lines.append(f"and {len(events) - _SLACK_LINES} more")
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        for text in (title, "\n".join(lines))
    ]
    return json.dumps({"text": title, "mrkdwn": False, "blocks": blocks}).encode()


def _slack_line(event: Outgoing) -> str:
    by = event.changed_by.in_words() if event.changed_by else event.actor and f"by {event.actor}"
    words = (event.severity, event.target, event.event, *event.keys[:3], event.detail and f"({event.detail})", by)
    line = _escaped(" ".join(filter(None, words)))
    return line if len(line) <= _SLACK_LINE_LENGTH else re.sub(r"&\w*$", "", line[:_SLACK_LINE_LENGTH]) + "..."


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
