"""Hosts that differ from their peers."""

import json
import os

import pytest

from driftline.differ.outliers import Peer, outliers_among
from tests.support.commands import ask, run
from tests.support.fleet import LAKE, SSHD, export, make_host, own


@pytest.mark.slow
def test_a_host_that_was_wrong_at_its_baseline_is_the_outlier_by_field():
    for number in range(6):
        name = f"web{number}"
        files = {"hosts": f"127.0.0.1 localhost\n10.0.0.{number} {name}\n", f"certs/{name}.txt": "public\n"}
        files["ssh/sshd_config"] = f"# {name}\n" + (SSHD.replace("Login no", "Login yes") if number == 4 else SSHD)
        make_host(name, files)
        export(name)
    make_host("db", {"ssh/sshd_config": "Port 2222\n"}, role="db")
    export("db")
    assert run("status", *LAKE).code == 0
    ran = ask("outliers", *LAKE)
    assert ran.code == 1
    assert ran.json["outliers"] == [
        {"target": "etc", "key": "ssh/sshd_config:PermitRootLogin", "value": "yes", "hosts": ["web4"], "usual": "no", "agreeing": 5, "of": 6, "labels": {"role": "web"}}
    ]  # fmt: skip
    assert ran.json["notes"] == ["too few hosts with the same labels to compare: etc on db"]
    assert run("outliers", *own("web0"), "--format", "hosts").out == "web4\n"
    assert run("outliers", *LAKE, "--host", "web1").code == 0
    export("web4", {"ssh/sshd_config": SSHD})
    assert run("outliers", *LAKE).code == 0
    os.truncate("lake/fields/host=web0/current.parquet", 100)
    ran = run("outliers", *LAKE)
    assert (ran.code, "web0: blind" in ran.err) == (2, True)


USUAL = {"f": {":a": "1"}}


@pytest.mark.parametrize(
    ("hosts", "found"),
    [
        ([USUAL] * 4 + [{"f": {":a": "2"}}], {("f:a", "2")}),
        ([USUAL] * 3 + [{"f": {":a": "2"}}], set()),
        ([USUAL] * 7 + [{"f": {":a": "2"}}] * 2, set()),
        ([USUAL] * 8 + [{"f": {":a": "2"}}, {"f": {}}], {("f:a", "2"), ("f:a", None)}),
        ([USUAL] * 4 + [{"f": {":a": "1", ":b": "1"}}], {("f:b", "1")}),
        ([USUAL] * 5 + [{"f": {":a": None}}], set()),
        ([USUAL] * 5 + [{"f": {":@content": "sha256:0"}}], {("f:@content", "sha256:0")}),
        ([USUAL] * 4 + [{}], {("f", None)}),
        ([USUAL] * 4 + [USUAL | {"d": {}, "d/e": {}, "d/e/g": {}}], {("d", "present")}),
        ([{"f": {":a": str(n)}} for n in range(6)], set()),
        ([{"f": {f":{name}": "1"}} for name in "uvwxyz"], set()),
        ([{"f": {f":10.0.0.{n}": "1"} | ({":b": "1"} if n == 0 else {})} for n in range(6)], {("f:b", "1")}),
    ],
)
def test_what_counts_as_an_outlier(hosts, found):
    peers = [
        Peer(f"host{number}", {name: json.dumps(fields) for name, fields in resources.items()}, [])
        for number, resources in enumerate(hosts)
    ]
    assert {(each.key, each.value) for each in outliers_among(peers, "t", {})} == found


def test_a_place_that_a_host_cannot_read_is_not_missing_there():
    peers = [Peer(f"host{number}", {"d/f": "{}"}, []) for number in range(5)]
    assert list(outliers_among([*peers, Peer("blind", {}, ["d"])], "t", {})) == []
