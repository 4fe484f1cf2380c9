"""Any other text. It has no fields, and is compared by its lines."""

from collections.abc import Iterator

from driftline.collector.formats.base import Format, Spots, Wanted


class PlainText(Format):
    name = "text"

    def recognises(self, name: str, text: str) -> bool:
        return True

    def parse(self, text: str) -> None:
        return None

    def locate(self, text: str) -> Spots:
        return {}

    def edits(self, text: str, wanted: Wanted) -> Iterator[str]:
        return iter(())


FORMAT = PlainText()
