"""Deliver events at least once. Each webhook has a thread of its own, so a dead receiver delays nothing else."""

import hmac
import logging
import os
import random
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from driftline.exporter.webhooks import messages
from driftline.schemas.config import SEVERITIES, Config, Webhook, check_url
from driftline.schemas.errors import DriftlineError, ParseError, StoreError, reason
from driftline.schemas.times import seconds
from driftline.schemas.version import VERSION
from driftline.store.outbox import Outbox, Outgoing
from driftline.store.writer import Store

log = logging.getLogger(__name__)

_POLL = 0.25
_TIMEOUT = 10
_MOST_EVENTS = 5000
#: A quarter of the limit that nginx and most gateways have by default.
_LARGEST_BODY = 256 << 10
#: A burst that never ends is cut after this many times `batch`.
_LONGEST_BURST = 10
_FIRST_RETRY, _LONGEST_RETRY, _LONGEST_RETRY_AFTER = 1.0, 300.0, 3600.0


class Receiver(NamedTuple):
    """A webhook with its URL and key looked up."""

    name: str
    settings: Webhook
    url: str
    secret: str | None

    @classmethod
    def of(cls, name: str, settings: Webhook) -> "Receiver":
        def looked_up(variable: str | None) -> str | None:
            if variable is not None and not os.environ.get(variable):
                raise DriftlineError(f"webhook {name}: the environment variable {variable} is not set")
            return variable and os.environ[variable].strip()

        try:
            url = check_url(looked_up(settings.url_env) or settings.url or "")
        except ParseError as error:
            raise DriftlineError(f"webhook {name}, from {settings.url_env}: {error}") from None
        return cls(name, settings, url, looked_up(settings.secret_env) or settings.secret)


def receivers_of(config: Config) -> dict[str, Receiver]:
    return {name: Receiver.of(name, settings) for name, settings in config.webhook.items()}


class _Failure(NamedTuple):
    cause: str
    retry_after: float = 0.0
    too_large: bool = False


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and look delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


def _post(receiver: Receiver, message_id: str, body: bytes) -> _Failure | None:
    """Deliver one message. A failure's cause never holds the URL."""
    headers = {"Content-Type": "application/json", "User-Agent": f"driftline/{VERSION}"}
    headers["X-Driftline-Id"] = message_id
    if receiver.secret:
        headers["X-Driftline-Signature"] = "sha256=" + hmac.new(receiver.secret.encode(), body, "sha256").hexdigest()
    url = urlsplit(receiver.url)
    login, _, place = url.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + b64encode(unquote(login).encode()).decode()
    request = urllib.request.Request(url._replace(netloc=place).geturl(), body, headers)
    try:
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT):
            return None
    except urllib.error.HTTPError as error:
        with error:
            retry_after = _retry_after(error.headers.get("Retry-After", ""))
            return _Failure(f"it answered {error.code}", retry_after, error.code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    except (OSError, HTTPException, ValueError) as error:
        inner = getattr(error, "reason", error)
        is_plain = isinstance(inner, ConnectionError | TimeoutError)
        return _Failure(reason(inner) if is_plain and isinstance(inner, OSError) else type(inner).__name__)


def _retry_after(header: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if header.strip().isdigit():
            return min(int(header), _LONGEST_RETRY_AFTER)
        date = parsedate_to_datetime(header)  # HTTP's dates are in GMT, also the two forms that do not say so.
        return min(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), _LONGEST_RETRY_AFTER)
    return 0.0


class WebhookSender:
    def __init__(self, receiver: Receiver, outbox: Outbox, store_id: str, cursor: int) -> None:
        self.receiver = receiver
        self.cursor = cursor
        self.failures = 0
        self.stopping = threading.Event()
        self._outbox = outbox
        self._store_id = store_id
        self._largest_body = _LARGEST_BODY
        threading.Thread(target=self._loop, name=f"webhook-{receiver.name}", daemon=True).start()

    def _loop(self) -> None:
        while not self.stopping.wait(_POLL):
            if self._outbox.store.last_event_id > self.cursor:
                self._wait_out_the_burst()
                try:
                    self._deliver_until(self._outbox.store.last_event_id)
                except StoreError:  # The workers report it. What was not marked as delivered is sent again.
                    self.stopping.wait(5 * _FIRST_RETRY)

    def _wait_out_the_burst(self) -> None:
        for _ in range(_LONGEST_BURST):
            seen = self._outbox.store.last_event_id
            if self.stopping.wait(seconds(self.receiver.settings.batch)) or self._outbox.store.last_event_id == seen:
                return

    def _deliver_until(self, last: int) -> None:
        while self.cursor < last and not self.stopping.is_set():
            if not self._deliver_next():
                return

    def _deliver_next(self) -> bool:
        """Deliver as many of the next events as one message holds. Returns whether the cursor has moved."""
        settings, earlier = self.receiver.settings, self.cursor
        severities = SEVERITIES[SEVERITIES.index(settings.min_severity) :]
        events, cursor = self._outbox.after(self.cursor, settings.events, severities, _MOST_EVENTS)
        if events and (sent := self._send_first(events)) < len(events):
            cursor = events[sent - 1].id
        if not self.stopping.is_set():
            self._outbox.advance(self.receiver.name, cursor)
            self.cursor = cursor
        return self.cursor != earlier

    def _send_first(self, events: Sequence[Outgoing]) -> int:
        """Send the first of some events, trying until they are taken. Returns their number."""
        name, pause = self.receiver.name, _FIRST_RETRY
        while True:
            events, body = self._message(events)
            if (failure := _post(self.receiver, messages.message_id(self._store_id, events), body)) is None:
                return len(events)
            self.failures += 1
            if failure.too_large and len(events) > 1:
                self._largest_body = len(body) // 2
                continue
            wait = max(failure.retry_after, pause * random.uniform(0.8, 1.2))
            log.warning("webhook %s: %s; trying again in %.0fs", name, failure.cause, wait)
            if self.stopping.wait(wait):
                return len(events)
            pause = min(2 * pause, _LONGEST_RETRY)

    def _message(self, events: Sequence[Outgoing]) -> tuple[Sequence[Outgoing], bytes]:
        """As many of the first events as fit in one body, and that body."""
        render = messages.as_slack if self.receiver.settings.format == "slack" else messages.as_json
        while len(body := render(self._store_id, events)) > self._largest_body and len(events) > 1:
            events = events[: max(1, len(events) * self._largest_body // len(body))]
        return events, body


class WebhookSenders:
    def __init__(self, store: Store) -> None:
        self._outbox = Outbox(store)
        self._running: dict[str, WebhookSender] = {}

    def configure(self, receivers: Mapping[str, Receiver]) -> None:
        store_id, cursors = self._outbox.subscribe(receivers)
        kept = {name: each for name, each in self._running.items() if each.receiver == receivers.get(name)}
        for name in self._running.keys() - kept.keys():
            self._running[name].stopping.set()
        self._running = {
            name: kept.get(name) or WebhookSender(receiver, self._outbox, store_id, cursors[name])
            for name, receiver in receivers.items()
        }

    def progress(self) -> dict[str, tuple[int, int]]:
        last = self._outbox.store.last_event_id
        return {name: (max(0, last - sender.cursor), sender.failures) for name, sender in self._running.items()}

    def close(self) -> None:
        for sender in self._running.values():
            sender.stopping.set()
