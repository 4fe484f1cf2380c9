"""Encode a kept text of format 1, which does not say which byte order its UTF-16 had."""


def possible_codecs(text: str, stored_codec: str) -> tuple[str, ...]:
    """The encodings that a text's file may have had. The caller tells them apart by the file's checksum."""
    if text.startswith("\ufeff"):
        return (stored_codec, "utf-16-le", "utf-16-be")
    return (stored_codec,)
