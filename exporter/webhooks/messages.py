"""The bodies of webhook messages. They hold names, never values."""

import json
import re
import socket
from collections import Counter
from collections.abc import Sequence
from typing import Any

from driftline.schemas.times import iso
from driftline.store.outbox import Outgoing

_SLACK_LINES = 20
_SLACK_LINE_LENGTH = 140  # Slack refuses a block of more than 3,000 characters.


def message_id(store_id: str, events: Sequence[Outgoing]) -> str:
    return f"{store_id}-{events[0].id}-{events[-1].id}"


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
            "scopes": [] if about_drift else event.keys,
            "detail": event.detail,
        }

    body = {"id": message_id(store_id, events), "host": socket.gethostname(), "events": list(map(entry, events))}
    return json.dumps(body).encode()


def as_slack(store_id: str, events: Sequence[Outgoing]) -> bytes:
    """A Slack message. Names go in a plain-text block, where they can be neither markup, link nor mention."""
    counts = ", ".join(f"{count} {name}" for name, count in Counter(event.event for event in events).items())
    title = _escaped(f"Driftline on {socket.gethostname()}: {counts}")
    lines = [_slack_line(event) for event in events[:_SLACK_LINES]]
    if len(events) > _SLACK_LINES:
        lines.append(f"and {len(events) - _SLACK_LINES} more")
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        for text in (title, "\n".join(lines))
    ]
    return json.dumps({"text": title, "mrkdwn": False, "blocks": blocks}).encode()


def _slack_line(event: Outgoing) -> str:
    words = (event.severity, event.target, event.event, *event.keys[:3], event.detail and f"({event.detail})")
    line = _escaped(" ".join(filter(None, words)))
    return line if len(line) <= _SLACK_LINE_LENGTH else re.sub(r"&\w*$", "", line[:_SLACK_LINE_LENGTH]) + "..."


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
