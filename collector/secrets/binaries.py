"""Look for secrets in a file that is no text, before it is copied into a record."""

import re

from driftline.collector.secrets.detection import holds_private_key, recognised_secrets, secrets_in

_UNREADABLE = re.compile("[\0-\x08\x0e-\x1f\x7f\ufffd]")
#: Shorter runs of readable bytes come about by chance in compressed data.
_READABLE_RUN = re.compile(rb"[\t\n\r -~]{12,}")
#: A file is a text with stray bytes if no more than one in so many characters, NULs aside, is unreadable.
_STRAY = 10


def binary_holds_secret(data: bytes) -> bool:
    # The strings of a program are its messages, such as "password: %s" and the first line of a private key.
    if data.startswith(b"\x7fELF"):
        return False
    # A NUL may end a line, or be the other half of a character of UTF-16.
    joined = data.replace(b"\0", b"").decode(errors="replace")
    if len(_UNREADABLE.findall(joined)) * _STRAY <= len(joined):
        texts = (_UNREADABLE.sub("\n", text) for text in (data.decode(errors="replace"), joined))
        return any(holds_private_key(text) or secrets_in(text) for text in texts)
    text = b"\n".join(_READABLE_RUN.findall(data)).decode()
    return holds_private_key(text) or any(recognised_secrets(text, spaced=False))
