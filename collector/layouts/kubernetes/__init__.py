"""The `kubernetes` layout: rendered manifests against the output of `kubectl get`."""

from driftline.collector.layouts.base import Layout, Remedy
from driftline.collector.setup import Setup
from driftline.collector.source import Source
from driftline.schemas.config import Target
from driftline.schemas.history import Episode
from driftline.schemas.keys import Style
from driftline.schemas.traits import LayoutTraits, Unit


class KubernetesLayout(Layout):
    traits = LayoutTraits("kubernetes", Style.SLASHED, Unit.OBJECT, merges=True, is_typed=True)
    telltale = r'"apiVersion"\s*:|^(?:- )?apiVersion:'
    has_preset = True

    def is_implied_by(self, target: Target) -> bool:
        return bool(target.namespace) or target.cluster is not None

    def open(self, setup: Setup) -> Source:
        if setup.target.cluster is not None:
            from driftline.collector.layouts.kubernetes.cluster.source import ClusterSource

            return ClusterSource(setup)
        from driftline.collector.layouts.kubernetes.source import KubernetesSource

        return KubernetesSource(setup)

    def advise(self, target: Target, episode: Episode) -> Remedy:
        found, (resource, attribute) = episode.difference, episode.key
        if found.in_scope and target.record:
            namespace = [f"--namespace={target.namespace}"] if target.namespace else []
            return Remedy("apply the manifests", ["kubectl", "apply", *namespace, "--recursive", "-f", target.record])
        if found.in_scope and target.record_command:
            return Remedy("apply the manifests that `record_command` renders")
        verb = "delete" if found.record is None and not attribute else "edit"
        namespace = [f"--namespace={name}" for name in resource[1:-1]]
        command = ["kubectl", verb, *namespace, f"{resource[0]}/{resource[-1]}"]
        return Remedy(f"put it in the manifests, or {verb} it", command)


LAYOUT = KubernetesLayout()
