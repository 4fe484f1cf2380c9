"""Put digests in place of the secrets of a text, and put the secrets back."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from driftline.collector.formats.base import Splice, spliced
from driftline.collector.secrets.named_values import Span
from driftline.schemas.values import SEALED_IN_TEXT, plain_text

#: Where to look for a secret whose name has been edited away: words, quoted strings and assigned values.
_CANDIDATES = (r"\S+", r'"([^"\n]*)"', r"'([^'\n]*)'", r"[^\s:=,;<>\"'@]+", r"(?m)^[^\n:=]*[:=][ \t]*(.*\S)")

#: Gives the keyed digest of a secret.
Digest = Callable[[str], str]


def redacted(text: str, spans: Iterable[Span], digest: Digest) -> str:
    """A file's text with each secret replaced. The spans are offsets in the text without its BOM and CRs."""
    dropped = [0] if text.startswith("\ufeff") else []
    dropped += (match.start() for match in re.finditer("\r\n", text))
    shifts = [at - number for number, at in enumerate(dropped)]
    splices = []
    for start, end in spans:
        start, end = start + bisect_right(shifts, start), end + bisect_left(shifts, end)
        splices.append(Splice(start, end, digest(plain_text(text[start:end]))))
    return spliced(text, splices)


def restored(kept: str, present: str, spans: Sequence[Span], digest: Digest, exactly: bool) -> str | None:
    """A redacted text with its secrets put back. They are taken from the `present` text, where they are at `spans`.

    Unless `exactly`, the third digest may take the third secret of the present text, even if that has changed.
    None if a secret cannot be found.
    """
    wanted, in_order = SEALED_IN_TEXT.findall(kept), [present[start:end] for start, end in spans]
    known = {digest(secret): secret for secret in in_order}
    for expression in _CANDIDATES:
        if not known.keys() >= set(wanted):
            known |= {digest(secret): secret for secret in set(re.findall(expression, present))}
    if not exactly and len(wanted) == len(in_order):
        known = dict(zip(wanted, in_order, strict=True)) | known
    if not known.keys() >= set(wanted):
        return None
    line_end = "\r\n" if "\r\n" in kept else "\n"
    return SEALED_IN_TEXT.sub(lambda match: known[match[0]].replace("\n", line_end), kept)


def removed_words(text: str, kept: str) -> set[str]:
    """The words that stand more often in a text than in what is kept of it."""
    before, after = (Counter(re.findall(r"[^\W_]{3,}", each)) for each in (text, kept))
    return set(before - after)
