"""Put digests in place of the secrets of a text, and put the secrets back."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence

from driftline.collector.formats.base import Splice, spliced
from driftline.collector.secrets.named_values import Span
from driftline.schemas.values import SEALED, plain_text

_DIGEST = re.compile(f"{SEALED}[0-9a-f]{{32}}")
#: The ways in which a secret may stand in a line whose name no longer gives it away.
_CANDIDATES = (r"\S+", r'"([^"\n]*)"', r"'([^'\n]*)'", r"[^\s:=,;<>\"'@]+", r"(?m)^[^\n:=]*[:=][ \t]*(.*\S)")

#: Gives the keyed digest of a secret.
Digest = Callable[[str], str]


def redacted(text: str, spans: Iterable[Span], digest: Digest) -> str:
    """A file's text with each secret replaced. The spans count in its plain text, which has no BOM and no CRs."""
    dropped = [0] if text.startswith("\ufeff") else []
    dropped += (match.start() for match in re.finditer("\r\n", text))
    shifts = [at - number for number, at in enumerate(dropped)]
    splices = []
    for start, end in spans:
        start, end = start + bisect_right(shifts, start), end + bisect_left(shifts, end)
        splices.append(Splice(start, end, digest(plain_text(text[start:end]))))
    return spliced(text, splices)


def restored(kept: str, present: str, spans: Sequence[Span], digest: Digest, exactly: bool) -> str | None:
    """A redacted text with its secrets taken from the plain text that is there now, whose own are at `spans`.

    Unless `exactly`, a secret that has changed is taken to be the one that stands in its turn now.
    """
    wanted, in_turn = _DIGEST.findall(kept), [present[start:end] for start, end in spans]
    known = {digest(secret): secret for secret in in_turn}
    for expression in _CANDIDATES:
        if not known.keys() >= set(wanted):
            known |= {digest(secret): secret for secret in set(re.findall(expression, present))}
    if not exactly and len(wanted) == len(in_turn):
        known = dict(zip(wanted, in_turn, strict=True)) | known
    if not known.keys() >= set(wanted):
        return None
    line_end = "\r\n" if "\r\n" in kept else "\n"
    return _DIGEST.sub(lambda match: known[match[0]].replace("\n", line_end), kept)
