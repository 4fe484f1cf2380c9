"""The config keys of the `kubernetes` layout."""

from driftline.collector.options import SourceOptions


class KubernetesOptions(SourceOptions, frozen=True, kw_only=True):
    #: The cluster to watch: a context of the kubeconfig, or "in-cluster". Without it, a dump is read.
    cluster: str | None = None
    #: The namespace of manifests that name none.
    namespace: str | None = None
