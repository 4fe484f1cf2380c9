import base64
import json

import pytest
import yaml

from tests.support.commands import ask, run
from tests.support.files import CASES, stored_bytes, write

MANIFESTS = ["--record", CASES / "kubernetes/manifests.yaml", "--namespace", "web"]
API = "Deployment/web/api:spec.template.spec.containers[name=api]"


class Cluster:
    def __init__(self):
        self.dump = yaml.safe_load((CASES / "kubernetes/live.yaml").read_text())
        self.pod = self["Deployment", "api"]["spec"]["template"]["spec"]
        self.api = self.pod["containers"][0]

    def __getitem__(self, identity):
        return next(item for item in self.dump["items"] if (item["kind"], item["metadata"]["name"]) == identity)

    def compare(self, command="check"):
        write({"live.json": json.dumps(self.dump)})
        ran = ask(command, *MANIFESTS, *["--actual"] * (command == "check"), "live.json")
        assert ran.code < 2, ran.err
        return ran


def drift(ran):
    return {key: kind for key, kind in ran.kinds.items() if kind != "provider_default"}


def test_in_sync_is_clean_as_a_list_as_documents_and_as_a_folder():
    items = Cluster().dump["items"]
    write(
        {"documents.yaml": yaml.dump_all(items)} | {f"dump/{n}.json": json.dumps(item) for n, item in enumerate(items)}
    )
    results = [
        ask("check", *MANIFESTS, "--actual", actual)
        for actual in (CASES / "kubernetes/live.yaml", "documents.yaml", "dump")
    ]
    assert [(ran.code, drift(ran), ran.kinds) for ran in results] == [(0, {}, results[0].kinds)] * 3
    assert results[0].kinds["Deployment/web/api:spec.revisionHistoryLimit"] == "provider_default"
    assert not any("ReplicaSet" in key or ":status" in key for key in results[0].kinds)


def edited_by_hand(cluster):
    backup = cluster["Backup", "nightly"]
    backup["spec"]["paused"] = True
    backup["metadata"]["managedFields"].append({"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:paused": {}}}})


def applied_by_hand(cluster):
    sent = json.dumps({"spec": {"revisionHistoryLimit": 10}})
    cluster["Deployment", "api"]["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = sent


@pytest.mark.parametrize(
    ("plant", "key", "kind"),
    [
        (lambda c: c["Deployment", "api"]["spec"].update(replicas=5), "Deployment/web/api:spec.replicas", "manual_change"),
        (lambda c: c["Deployment", "api"]["metadata"]["labels"].update(team="x"), "Deployment/web/api:metadata.labels.team", "out_of_record"),
        (lambda c: c.api["env"].insert(0, {"name": "DEBUG", "value": "1"}), f"{API}.env[name=DEBUG]", "out_of_record"),
        (lambda c: c.api["env"].pop(0), f"{API}.env[name=MODE]", "missing_item"),
        (lambda c: c.api["ports"].append({"containerPort": 22, "protocol": "TCP"}), f"{API}.ports[containerPort+protocol=22+TCP]", "out_of_record"),
        (lambda c: c.api["volumeMounts"][0].update(readOnly=True), f'{API}.volumeMounts[mountPath="/tmp"].readOnly', "out_of_record"),
        (lambda c: c.api["args"].append("--unsafe"), f"{API}.args[1]", "manual_change"),
        (lambda c: c.api.update(imagePullPolicy="Always"), f"{API}.imagePullPolicy", "out_of_record"),
        (lambda c: c.api["resources"]["requests"].update(memory="2G"), f"{API}.resources.requests.memory", "manual_change"),
        (lambda c: c.pod["volumes"][0].pop("emptyDir"), "Deployment/web/api:spec.template.spec.volumes[name=scratch].emptyDir", "missing_item"),
        (lambda c: c.pod.update(hostNetwork=True), "Deployment/web/api:spec.template.spec.hostNetwork", "out_of_record"),
        (lambda c: c["StatefulSet", "db"]["spec"].update(replicas=0), "StatefulSet/web/db:spec.replicas", "out_of_record"),
        (lambda c: c["Service", "api"]["spec"].update(type="NodePort"), "Service/web/api:spec.type", "out_of_record"),
        (lambda c: c["Service", "api"]["spec"]["ports"][1].update(targetPort=1), "Service/web/api:spec.ports[port+protocol=9000+TCP].targetPort", "manual_change"),
        (lambda c: c["Endpoints", "legacy"]["subsets"][0]["addresses"].append({"ip": "192.0.2.3"}), "Endpoints/web/legacy:subsets[0].addresses[=", "manual_change"),
        (lambda c: c["ConfigMap", "api"]["data"].update({"limits.json": '{"burst":20,"rate":99}'}), 'ConfigMap/web/api:data["limits.json"].rate', "manual_change"),
        (lambda c: c["ServiceAccount", "api"].update(automountServiceAccountToken=True), "ServiceAccount/web/api:automountServiceAccountToken", "out_of_record"),
        (lambda c: c["ClusterRole", "reader"]["rules"][0]["verbs"].append("delete"), "ClusterRole/reader:rules[0].verbs[=delete]", "manual_change"),
        (lambda c: c["RoleBinding", "reader"]["subjects"].append({"kind": "User", "name": "eve"}), "RoleBinding/web/reader:subjects[=", "manual_change"),
        (lambda c: c["NetworkPolicy", "api"]["spec"]["ingress"][0]["from"][0].update(namespaceSelector={}), "NetworkPolicy/web/api:spec.ingress[0].from[0].namespaceSelector", "out_of_record"),
        (lambda c: c["ValidatingWebhookConfiguration", "policy"]["webhooks"][0].update(failurePolicy="Ignore"), 'ValidatingWebhookConfiguration/policy:webhooks[name="policy.example.org"].failurePolicy', "out_of_record"),
        (lambda c: c["Tenant", "acme"]["spec"].update(tier="free"), "Tenant.example.org/acme:spec.tier", "manual_change"),
        (edited_by_hand, "Backup.example.org/web/nightly:spec.paused", "out_of_record"),
        (applied_by_hand, "Deployment/web/api:spec.revisionHistoryLimit", "out_of_record"),
        (lambda c: c.dump["items"].remove(c["ConfigMap", "api"]), "ConfigMap/web/api", "missing_item"),
        (lambda c: c.dump["items"].append({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "debug", "namespace": "web"}}), "Pod/web/debug", "out_of_record"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_exactly_the_planted_drift(plant, key, kind):
    cluster = Cluster()
    plant(cluster)
    ((found, found_kind),) = drift(cluster.compare()).items()
    assert (found[: len(key)] if key.endswith("[=") else found, found_kind) == (key, kind)


def test_secrets_are_found_changed_and_never_stored():
    cluster = Cluster()
    before = cluster.compare("ingest")
    cluster["Secret", "db"]["data"]["url"] = base64.b64encode(b"CANARY-two").decode()
    cluster.api["env"].append({"name": "API_TOKEN", "value": "CANARY-three"})
    ran = cluster.compare("ingest")
    assert set(drift(ran)) == {"Secret/web/db:data.url", f"{API}.env[name=API_TOKEN]"}
    assert ask("scan").kinds == ran.kinds
    for marker in (b"CANARY", b"Q0FOQVJZ"):
        assert marker not in stored_bytes(".driftline") + (before.out + ran.out).encode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ((CASES / "kubernetes/live.yaml").read_text().partition("  - apiVersion: v1")[0], "cut short"),
        ('{"apiVersion": "v1", "kind": "List", "items": []}', "lists no object"),
        ('{"apiVersion": "v1", "kind": "Status", "reason": "Forbidden"}', "answered with an error (Forbidden)"),
        ("error: You must be logged in to the server", "not recognised"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_dump_is_blind(text, cause):
    before = Cluster().compare("ingest")
    write({"bad": text})
    ran = ask("ingest", "bad")
    assert (ran.json["status"], ran.kinds, cause in ran.err) == ("blind", before.kinds, True)
    assert run("ingest", "live.json").code == 0


def test_init_containers_have_an_order_and_an_empty_variable_has_no_value():
    def pod(order, env):
        containers = [{"name": name, "env": env} for name in order]
        return json.dumps(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"initContainers": containers}}
        )

    write(
        {
            "m.json": pod("ab", [{"name": "E", "value": ""}, {"name": "F"}]),
            "l.json": pod("ba", [{"name": "F"}, {"name": "E"}]),
        }
    )
    assert ask("check", "--record", "m.json", "--actual", "l.json").values == {
        "Pod/default/p:spec.initContainers": ("name=a, name=b", "name=b, name=a")
    }


def test_a_mistyped_dump_is_named_and_not_the_record():
    write({"all.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n---\nkind: Namespace\n"})
    ran = run("check", "--record", "all.yaml", "--actual", "dunp.yaml")
    assert (ran.code, "dunp.yaml" in ran.err, "all.yaml" in ran.err) == (2, True, False)
