"""`check` of the manifests that BENCH_MANIFESTS names, beside `kubectl diff` against a real API server."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.harness import DRIFTLINE, Figure, emptied, medians, ratio, timed

#: With one of these, the server would try to reach a service.
_CALLS_OUT = re.compile(r"(?m)^kind: (?:APIService|\w+WebhookConfiguration)$")


def manifests(home: Path) -> Iterator[Figure]:
    if not (os.environ.get("BENCH_MANIFESTS") and shutil.which("kube-apiserver")):
        yield Figure("`check` of manifests", "not run: it needs BENCH_MANIFESTS, and the programs of `make cluster`")
        return
    from tests.cluster.control_plane import ControlPlane

    documents = re.split(r"(?m)^---\n", Path(os.environ["BENCH_MANIFESTS"]).read_text())
    documents = [each for each in documents if each.strip() and not _CALLS_OUT.search(each)]
    (folder := emptied(home / "manifests")).mkdir()
    (record := folder / "record.yaml").write_text("---\n".join(documents))
    with closing(ControlPlane(folder / "cluster")) as cluster:
        for _ in range(10):  # A custom object is refused until its CRD is served.
            if cluster.ask("apply", "--server-side", "-f", record).returncode == 0:
                break
            time.sleep(2)
        (dump := folder / "dump.yaml").write_text(
            cluster.kubectl("get", "-f", record, "-o", "yaml", "--show-managed-fields")
        )
        kubectl = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={folder}/cache"]
        contenders = {
            "check": timed(
                [*DRIFTLINE, "check", f"--record={record}", f"--actual={dump}", f"--state-dir={folder}/none"]
            ),
            "kubectl": timed([*kubectl, "diff", "--server-side", "-f", record], (0, 1)),
        }
        times = medians(contenders, runs=5)
    measure = f"`check` of {len(documents)} manifests, {record.stat().st_size / 1e6:.1f} MB"
    yield ratio(measure, times["check"], "`kubectl diff`", times["kubectl"])
