"""Number a record's versions, and hash the items of each."""

from hashlib import blake2b

from driftline.schemas.history import Change, RecordVersion
from driftline.schemas.keys import KeyPath
from driftline.schemas.values import Items


def _fingerprint(resource: KeyPath, items: Items) -> int:
    if not items:
        return 0
    # The separators are lone surrogates, which no name and no value holds.
    lines = sorted(map("\ud802".join, zip(map("\ud801".join, items), items.values(), strict=True)))
    text = "\ud803".join(("\ud801".join(resource), *lines))
    return int.from_bytes(blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest())


def next_version(version: RecordVersion | None, changes: dict[KeyPath, Change]) -> RecordVersion:
    """The next version. Its hash is the XOR of the resources' own, so an edit costs only what it touches."""
    total = int(version.hash, 16) if version else 0
    for resource, change in changes.items():
        total ^= _fingerprint(resource, change.before) ^ _fingerprint(resource, change.after)
    return RecordVersion(version.number + 1 if version else 1, f"{total:032x}")
