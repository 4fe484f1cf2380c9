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
from email.utils import parsedate_to_datetime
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


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and look delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


def _post(receiver: Receiver, store_id: str, events: Sequence[Outgoing]) -> _Failure | None:
    """Deliver one message. A failure's cause never holds the URL."""
    body = (messages.as_slack if receiver.settings.format == "slack" else messages.as_json)(store_id, events)
    headers = {"Content-Type": "application/json", "User-Agent": f"driftline/{VERSION}"}
    headers["X-Driftline-Id"] = messages.message_id(store_id, events)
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
            return _Failure(f"it answered {error.code}", _retry_after(error.headers.get("Retry-After", "")))
    except (OSError, HTTPException, ValueError) as error:
        inner = getattr(error, "reason", error)
        is_plain = isinstance(inner, ConnectionError | TimeoutError)
        return _Failure(reason(inner) if is_plain and isinstance(inner, OSError) else type(inner).__name__)


def _retry_after(header: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        wait = int(header) if header.strip().isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        return min(wait, _LONGEST_RETRY_AFTER)
    return 0.0


class WebhookSender:
    def __init__(self, receiver: Receiver, outbox: Outbox, store_id: str, cursor: int) -> None:
        self.receiver = receiver
        self.cursor = cursor
        self.failures = 0
        self.stopping = threading.Event()
        self._outbox = outbox
        self._store_id = store_id
        threading.Thread(target=self._loop, name=f"webhook-{receiver.name}", daemon=True).start()

    def _loop(self) -> None:
        while not self.stopping.wait(_POLL):
            if self._outbox.store.last_event_id > self.cursor:
                self._wait_out_the_burst()
                try:
                    self._deliver_next()
                except StoreError:  # The workers report it. What was not marked as delivered is sent again.
                    self.stopping.wait(5 * _FIRST_RETRY)

    def _wait_out_the_burst(self) -> None:
        for _ in range(_LONGEST_BURST):
            seen = self._outbox.store.last_event_id
            if self.stopping.wait(seconds(self.receiver.settings.batch)) or self._outbox.store.last_event_id == seen:
                return

    def _deliver_next(self) -> None:
        settings, pause = self.receiver.settings, _FIRST_RETRY
        severities = SEVERITIES[SEVERITIES.index(settings.min_severity) :]
        if self.stopping.is_set():
            return
        events, cursor = self._outbox.after(self.cursor, settings.events, severities, _MOST_EVENTS)
        while events and (failure := _post(self.receiver, self._store_id, events)):
            self.failures += 1
            wait = max(failure.retry_after, pause * random.uniform(0.8, 1.2))
            log.warning("webhook %s: %s; trying again in %.0fs", self.receiver.name, failure.cause, wait)
            if self.stopping.wait(wait):
                return
            pause = min(2 * pause, _LONGEST_RETRY)
        if not self.stopping.is_set():
            self._outbox.advance(self.receiver.name, cursor)
            self.cursor = cursor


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
