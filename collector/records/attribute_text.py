"""A record of attributes that a person wrote, in .infra, YAML, JSON or TOML."""

from driftline.collector.formats.registry import record_format
from driftline.collector.records.base import OneFileRecord, Place, place_in
from driftline.schemas.keys import Key
from driftline.schemas.observation import Reading, Resources
from driftline.schemas.traits import Adopter, RecordTraits
from driftline.system.decoding import parse_file


class AttributeTextRecord(OneFileRecord):
    @property
    def traits(self) -> RecordTraits:
        return RecordTraits(adopter=Adopter.ATTRIBUTES)

    def _load(self) -> Reading:
        return self._refuse_empty(Reading(scopes=[()], resources=load_attributes(self.path)))

    def locate(self, key: Key) -> Place:
        return place_in(self.path, lambda text: record_format(self.path).line_of(text, key.resource + key.attribute))


def load_attributes(path: str) -> Resources:
    return parse_file(path, record_format(path).resources)
