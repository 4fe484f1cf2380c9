"""Dumps of a real API server."""

import gzip
import json
import os
import subprocess

import pytest
import yaml

from tests.support.commands import COMMAND, ask, run, spawn
from tests.support.files import stored_bytes, write
from tests.support.shop import CHANGES, DRIFT, REAL, warnings

POD = "Deployment/{}/w:spec.template.spec"


def pair(record, actual):
    return [
        "--record",
        REAL / f"{record}manifests.yaml.gz",
        "--namespace",
        "life",
        "--actual",
        REAL / f"{actual}.yaml.gz",
    ]


@pytest.mark.parametrize("dump", ["client", "client-mf", "server", "server-mf"])
def test_an_untouched_cluster_gives_no_warning_and_does_not_read_as_drifted(dump):
    ran = run("check", *pair("", f"insync-{dump}"))
    assert ran.code == 0, ran.out
    assert ran.out.endswith(" provider defaults.\n")
    assert "drifted" not in ran.out


@pytest.mark.parametrize("dump", ["client", "client-mf"])
def test_each_change_by_hand_and_nothing_else(dump):
    ran = ask("scan", *pair("", f"drifted-{dump}"))
    found = warnings(ran)
    assert set(found) == DRIFT
    assert {number for number, key in CHANGES.items() if found[key]["severity"] == "critical"} == {
        14,
        15,
        16,
        24,
        26,
        29,
        33,
    }
    assert "being deleted" in found[CHANGES[28]]["actual"]
    assert (found[CHANGES[31]]["record"], found[CHANGES[31]]["actual"]) == ("10", "99")
    assert set(warnings(ask("scan"))) == DRIFT
    assert b"CANARY" not in stored_bytes(".driftline") + ran.out.encode()


@pytest.mark.parametrize(
    ("record", "actual", "in_scope"),
    [
        ("hpa-", "hpa-live", {}),
        ("removed-", "removed-live", {"Deployment/life/w:metadata.labels.old": True, f"{POD.format('life')}.containers[name=w].env[name=OLD]": True}),
        ("terminating-", "terminating-live", {"ConfigMap/life/c:metadata.deletionTimestamp": False}),
        ("gitops-", "gitops-live", {"ConfigMap/kz/gen-h29d89cmmt": False, f"{POD.format('kz')}.terminationGracePeriodSeconds": True}),
    ],
)  # fmt: skip
def test_what_controllers_and_deploying_tools_do(record, actual, in_scope):
    assert {key: found["in_scope"] for key, found in warnings(ask("check", *pair(record, actual))).items()} == in_scope


def test_a_fed_target_says_the_same_after_a_restart(watch):
    *options, _, dump = pair("hpa-", "hpa-live")
    before = ask("ingest", *options, dump).kinds
    assert before["Deployment/hpa/w:spec.replicas"] == "provider_default"
    watch().expect(before)


def test_a_kind_that_the_dump_lacks_is_named():
    assert "the dump has no Secret" in run("check", *pair("terminating-", "forbidden-live")).out


def test_secrets_in_a_pod_drift_and_never_show():
    ran = ask("scan", *pair("secrets-", "secrets-live"))
    names = ["args[0]", "args[1]", "env[name=DB_PASSWORD].value", "env[name=DSN].value", "env[name=STRIPE_API_KEY]"]
    assert list(warnings(ran)) == [f"{POD.format('yy')}.containers[name=w].{name}" for name in names]
    assert b"CANARY" not in stored_bytes(".driftline") + ran.out.encode()


def test_the_changes_of_an_ignored_manager_are_no_drift():
    _, record, _, _, _, dump = pair("", "drifted-client-mf")
    rule = '[[target.t.rule]]\nmatch = ["Deployment", "ConfigMap"]\nignore_managers = ["kubectl-set", "kubectl-edit"]\n'
    write({"driftline.toml": f'[target.t]\nrecord = "{record}"\nactual = "{dump}"\n{rule}'})
    assert DRIFT - set(warnings(ask("check"))) == {CHANGES[number] for number in (2, 3, 4, 5, 13, 24)}


def edited(name, edit):
    documents = yaml.safe_load_all(gzip.decompress((REAL / "insync-server.yaml.gz").read_bytes()))
    dump = [each for document in documents if document for each in document.get("items", [document])]
    edit(next(each for each in dump if f"{each['kind']}/{each['metadata']['name']}" == name))
    write({"dump.json": json.dumps(dump)})
    return warnings(ask("check", "--record", REAL / "manifests.yaml.gz", "--actual", "dump.json"))


def pod(deployment):
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("name", "edit", "ending"),
    [
        ("ServiceAccount/api", lambda o: o.pop("automountServiceAccountToken"), "automountServiceAccountToken"),
        ("Deployment/api", lambda o: pod(o)["containers"][0]["securityContext"].pop("allowPrivilegeEscalation"), "allowPrivilegeEscalation"),
        ("Deployment/api", lambda o: pod(o).update(hostNetwork=True), "hostNetwork"),
        ("ConfigMap/api", lambda o: o["data"].pop("EMPTY"), "data.EMPTY"),
        ("Deployment/web", lambda o: o["spec"].update(replicas=0), "spec.replicas"),
        ("Pod/toolbox", lambda o: o["spec"]["tolerations"].append({"operator": "Exists"}), "spec.tolerations"),
        ("Pod/toolbox", lambda o: o["spec"]["volumes"].append({"name": "root", "hostPath": {"path": "/"}}), "spec.volumes"),
        ("Cache/sessions", lambda o: o["spec"]["eviction"].update(maxKeys=1), "eviction.maxKeys"),
        ("LimitRange/limits", lambda o: o["spec"]["limits"][0]["defaultRequest"].update(cpu="1m"), "defaultRequest"),
        ("NetworkPolicy/api", lambda o: o["spec"].update(policyTypes=["Ingress"]), "policyTypes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_what_only_looks_like_the_servers_doing_is_drift(name, edit, ending):
    (key,) = edited(name, edit)
    assert key.endswith(ending)


def test_a_config_maps_text_is_compared_by_its_lines_unless_a_rule_hides_it():
    def config_map(line):
        data = {"run.sh": f"#!/bin/sh\n{line}\nexport TOKEN=CANARY-1\n"}
        return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data})

    target = '[target.t]\nrecord = "r.json"\nactual = "a.json"\n'
    write({"r.json": config_map("echo one"), "a.json": config_map("echo two"), "driftline.toml": target})
    assert "echo one -> echo two" in run("scan").out
    assert b"CANARY" not in stored_bytes(".driftline")
    write({"driftline.toml": target + '[[target.t.rule]]\nmatch = "ConfigMap/**:data"\nsensitive = true\n'})
    assert "echo" not in ask("scan").out
    assert b"echo" not in stored_bytes(".driftline")


def test_stdin_and_process_substitution():
    _, record, _, _, _, dump = pair("removed-", "removed-live")
    with open(dump, "rb") as stdin:
        assert spawn("check", "--record", record, "--namespace", "life", "--actual", "-", stdin=stdin).code == 1
    script = '"${@:3}" check --namespace life --record <(zcat "$1") --actual <(zcat "$2")'
    done = subprocess.run(["bash", "-c", script, "-", record, dump, *COMMAND], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("warning")) == (1, 2), done.stderr
    assert os.listdir() == []
