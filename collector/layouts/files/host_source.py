"""A tree of files, with two special cases: a generated resolv.conf, and a baseline of an earlier release."""

from collections import ChainMap

from driftline.collector.layouts.files.resolvers import RESOLV_CONF, ResolvConf
from driftline.collector.layouts.files.source import FilesSource
from driftline.collector.options import TreeOptions
from driftline.collector.source import Request
from driftline.schemas.observation import Reading, Sides
from driftline.schemas.values import Items
from driftline.upgrades.file_baselines import OlderFileBaseline


class HostSource(FilesSource):
    def _read_actual(self, request: Request, record: Reading, known: Sides) -> Reading:
        actual = super()._read_actual(request, record, known)
        recorded = record.resources if () in record.scopes else ChainMap(record.resources, known.record)  # type: ignore[arg-type]
        is_linux = self.setup.target.preset == "linux"
        if self.record.older_than is not None:
            has_default_ignores = TreeOptions.of(self.setup.target).default_ignores
            baseline = OlderFileBaseline(self.record.older_than, self.setup.root, is_linux, has_default_ignores)
            baseline.drop_skipped_files(actual.resources, recorded)
        if is_linux and not self.record.traits.declares_fields:
            self._judge_resolv_conf(actual, recorded.get(RESOLV_CONF, {}), known.actual.get(RESOLV_CONF, {}))
        return actual

    def _judge_resolv_conf(self, reading: Reading, record: Items, last_seen: Items) -> None:
        """A cycle may compare the file again without having read it, so each cycle gets the verdict."""
        is_read = () in reading.scopes or RESOLV_CONF in reading.scopes
        actual = reading.resources.get(RESOLV_CONF, {}) if is_read else last_seen
        if actual and actual != record:
            is_whole = self.record.traits.is_baseline and self.record.older_than is None
            both = ResolvConf(self._actual.root, record, actual, is_whole, self.document)
            reading.verdicts[RESOLV_CONF] = both.verdict
