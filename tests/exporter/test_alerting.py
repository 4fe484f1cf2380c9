"""The rules, the dashboard and the unit, with the real programs that read them."""

import json
import os
import re
import runpy
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.commands import REFERENCE, run
from tests.support.files import ROOT, write
from tests.support.network import Receiver, free_port, http
from tests.support.programs import program
from tests.support.waiting import wait_for

ASSETS = ROOT / "exporter/monitoring"
RULES = yaml.safe_load((ASSETS / "driftline.rules.yml").read_text())
ALERTS = {rule["alert"]: rule for group in RULES["groups"] for rule in group["rules"] if "alert" in rule}
DRIFT = 'kind="manual_change", severity="{}", acknowledged="{}"'
RETURNED = 'drift_returned_items{{flapping="{}", acknowledged="{}"}}'
SCOPE = 'drift_scope_items{{in_scope="false", kind="{}", acknowledged="false"}}'
#: For each alert: series under which it fires after 26 hours, then series under which it must not. A value is
#: a constant, or promtool's `start+step` for each minute.
SCENARIOS = {
    "DriftlineDown": [{"up": 0}, {"up": 1}],
    "DriftlineTargetBlind": [{"target_up": 1, "blind_spots": 2}, {"target_up": 1, "blind_spots": 0}],
    "DriftlineTargetStale": [
        {"last_success_timestamp_seconds": 0, "stale_after_seconds": 900},
        {"last_success_timestamp_seconds": "0+60", "stale_after_seconds": 900},
        {"last_success_timestamp_seconds": 0},
    ],
    "DriftlineHostSilent": [{"host_up": 0, "exports_up": 1}, {"host_up": 1, "exports_up": 1}, {"host_up": 0, "exports_up": 0}],
    "DriftlineExportsUnreachable": [{"exports_up": 0}, {"exports_up": 1}],
    "DriftlineStoreFailing": [{"store_up": 0}, {"store_up": 1}],
    "DriftlineWatcherDegraded": [{"watcher_up": 0, "target_up": 1}, {"watcher_up": 1, "target_up": 1}, {"watcher_up": 0, "target_up": 0}],
    "DriftlineDetectionSlow": [
        {"detection_delay_seconds_sum": "0+300", "detection_delay_seconds_count": "0+1", "detection_delay_objective_seconds": 60},
        {"detection_delay_seconds_sum": "0+1", "detection_delay_seconds_count": "0+1", "detection_delay_objective_seconds": 60},
        {"detection_delay_seconds_sum": 900, "detection_delay_seconds_count": 1, "detection_delay_objective_seconds": 60},
    ],
    "DriftlineWebhookFailing": [{"webhook_failures_total": "0+1", "webhook_backlog": 3}, {"webhook_failures_total": 9, "webhook_backlog": 3}],
    "DriftlineCriticalDrift": [{f"drift_items{{{DRIFT.format(*labels)}}}": 1} for labels in [("critical", "false"), ("critical", "true"), ("warning", "false")]],
    "DriftlineDriftOpenTooLong": [
        {f"drift_max_age_seconds{{{DRIFT.format(*labels)}}}": age}
        for *labels, age in [("warning", "false", 90000), ("warning", "false", 80000), ("warning", "true", 90000), ("info", "false", 90000)]
    ],
    "DriftlineFixCameBack": [{RETURNED.format(*labels): 1} for labels in [("false", "false"), ("false", "true"), ("true", "false")]],
    "DriftlineFlapping": [{RETURNED.format(*labels): 1} for labels in [("true", "false"), ("true", "true"), ("false", "false")]],
    "DriftlineOutOfScopeDriftGrowing": [{SCOPE.format("out_of_record"): "0+1"}, {SCOPE.format("out_of_record"): 500}, {SCOPE.format("provider_default"): "0+1"}],
    "DriftlinePendingTooLong": [{"pending_oldest_timestamp_seconds": 0}, {"pending_oldest_timestamp_seconds": 36000}],
}  # fmt: skip


def passes(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_every_alert_is_described_and_has_a_runbook():
    headings = re.findall(r"^### (\w+)$", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert sorted(headings) == sorted(ALERTS) == sorted(SCENARIOS)
    for name, rule in ALERTS.items():
        assert (rule["labels"]["severity"] in ("warning", "critical"), set(rule["annotations"])) == (
            True,
            {"summary", "description", "runbook"},
        )
        assert rule["annotations"]["runbook"].endswith(f"#{name.lower()}")


@pytest.mark.slow
@pytest.mark.parametrize("alert", SCENARIOS)
def test_each_alert_fires_and_stays_silent(alert):
    def case(series, fires):
        inputs = []
        for selector, value in series.items():
            name, _, labels = selector.rstrip("}").partition("{")
            name = name if name == "up" else f"driftline_{name}"
            values = f"{value}x1560" if isinstance(value, str) else f"{value}+0x1560"
            inputs.append(
                {"series": f'{name}{{job="driftline", instance="h", target="t", {labels}}}', "values": values}
            )
        query = f'count(ALERTS{{alertname="{alert}", alertstate="firing", instance="h"}}) or vector(0)'
        check = {"expr": query, "eval_time": "26h", "exp_samples": [{"labels": "{}", "value": int(fires)}]}
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}

    tests = [case(series, fires=index == 0) for index, series in enumerate(SCENARIOS[alert])]
    write(
        {
            "test.yml": json.dumps(
                {"rule_files": [str(ASSETS / "driftline.rules.yml")], "evaluation_interval": "5m", "tests": tests}
            )
        }
    )
    assert "SUCCESS" in passes(program("promtool"), "test", "rules", "test.yml")


def test_a_live_scrape_and_a_textfile_pass_promtool(reference, watch):
    target = '[target.t]\nrecord = "record.infra"\nactual = "actual"\n'
    write({"driftline.toml": f'item_series = 3\n[webhook.w]\nurl = "http://127.0.0.1:{free_port()}"\n{target}'})
    write({'actual/a"b\\c\n/x/y': "1"})
    daemon = watch()
    for text in (daemon.scrape(), run("check", "--format", "prometheus").out):
        assert passes(program("promtool"), "check", "metrics", input=text) == ""
    assert (daemon.scrape().count("driftline_item_age_seconds{"), daemon.metric("item_series_dropped")) == (3, 10)


def test_the_dashboard_is_what_grafanas_sdk_builds():
    assert json.loads(runpy.run_path(str(ROOT / "tools/dashboard.py"))["build"]()) == json.loads(
        (ASSETS / "dashboard.json").read_text()
    )


def test_the_unit_verifies_and_the_daemon_tells_systemd(reference, watch):
    assert run("init", "--monitoring", "ops").code == 0
    assert run("init", "--monitoring", "ops").code == 2
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0driftline-test-{os.getpid()}")
        systemd.settimeout(30)
        daemon = watch(*REFERENCE, env=os.environ | {"NOTIFY_SOCKET": f"@driftline-test-{os.getpid()}"}, ready=False)
        assert systemd.recv(99) == b"READY=1"
        assert run("status").code == 1
        daemon.stop()
        assert systemd.recv(99) == b"STOPPING=1"
    for unit in ("driftline.service", "driftline-attribution.service"):
        assert unit not in passes(program("systemd-analyze"), "verify", f"ops/{unit}")


@pytest.mark.slow
def test_from_an_edit_to_an_alert_and_back_and_every_dashboard_query(reference, watch):
    programs = program("prometheus"), program("prometheus-alertmanager", "alertmanager")
    rule = '[[target.t.rule]]\nmatch = "machine.verifier.**"\nseverity = "critical"'
    write({"driftline.toml": f'[target.t]\nrecord = "record.infra"\nactual = "actual"\nrescan_every = "1s"\n{rule}'})
    daemon, (prometheus, manager) = watch(), (f"127.0.0.1:{free_port()}" for _ in range(2))
    run("init", "--monitoring", ".")
    config = Path("prometheus.yml").read_text().replace("15s", "500ms").replace("127.0.0.1:9093", manager)
    write({"prometheus.yml": config.replace("127.0.0.1:19470", daemon.url.removeprefix("http://"))})

    def query(expression):
        status, body = http(f"http://{prometheus}/api/v1/query?{urlencode({'query': expression})}")
        return [row for row in json.loads(body)["data"]["result"] if row["value"][1] != "NaN"] if status == 200 else []

    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver())
        route = {"receiver": "test", "group_wait": "0s", "group_interval": "1s", "group_by": ["alertname"]}
        write(
            {
                "manager.yml": json.dumps(
                    {"route": route, "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url}]}]}
                )
            }
        )
        commands = [
            [
                programs[0],
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=tsdb",
                f"--web.listen-address={prometheus}",
            ],
            [
                programs[1],
                "--config.file=manager.yml",
                "--storage.path=am",
                f"--web.listen-address={manager}",
                "--cluster.listen-address=",
            ],
        ]
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        wait_for(
            lambda: query("driftline_target_up == 1") and http(f"http://{manager}/-/ready")[0] == 200,
            "the first scrape",
            90,
        )

        def delivered():
            return [
                (a["labels"]["alertname"], a["labels"]["target"], a["status"])
                for m in receiver.bodies
                for a in m["alerts"]
            ]

        write({"actual/machine/verifier/count": "9"})
        wait_for(lambda: ("DriftlineCriticalDrift", "t", "firing") in delivered(), "the alert", 90)
        write({"actual/machine/verifier/count": "2"})
        wait_for(lambda: ("DriftlineCriticalDrift", "t", "resolved") in delivered(), "its resolution", 90)

        expressions = [
            target["expr"]
            for panel in json.loads(Path("dashboard.json").read_text())["panels"]
            for target in panel["targets"]
        ]
        assert len(expressions) > 15
        for expression in expressions:
            filled = expression.replace("$instance", ".+").replace("$target", "t").replace("$__rate_interval", "1m")
            wait_for(lambda: query(filled), filled)  # noqa: B023


@pytest.mark.parametrize(("target_up", "fires"), [("1x340", 1), ("_x300 1x40", 0)], ids=["was clean", "is new"])
def test_drift_of_a_fleet_grows_from_no_series(target_up, fires):
    place = 'job="fleet", instance="f", host="h", target="t"'
    drift = f'driftline_drift_scope_items{{{place}, in_scope="false", kind="out_of_record", acknowledged="false"}}'
    series = [
        {"series": drift, "values": "_x300 9x40"},
        {"series": f"driftline_target_up{{{place}}}", "values": target_up},
    ]
    query = 'count(ALERTS{alertname="DriftlineOutOfScopeDriftGrowing", alertstate="firing"}) or vector(0)'
    check = {"expr": query, "eval_time": "27h", "exp_samples": [{"labels": "{}", "value": fires}]}
    case = {"interval": "5m", "input_series": series, "promql_expr_test": [check]}
    plan = {"rule_files": [str(ASSETS / "driftline.rules.yml")], "evaluation_interval": "5m", "tests": [case]}
    write({"test.yml": json.dumps(plan)})
    assert "SUCCESS" in passes(program("promtool"), "test", "rules", "test.yml")
