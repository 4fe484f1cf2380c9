"""Build the dashboard with Grafana's own SDK: `python tools/dashboard.py > exporter/monitoring/dashboard.json`."""

from typing import Any

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import Threshold, ThresholdsMode, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
CHOSEN = 'instance=~"$instance", target=~"$target"'


def series(name: str, *matchers: str) -> str:
    return f"driftline_{name}{{{', '.join((CHOSEN, *matchers))}}}"


def quantiles(histogram: str) -> dict[str, str]:
    buckets = f"sum by (le) (rate({series(f'{histogram}_bucket')}[1h]))"
    return {name: f"histogram_quantile({q}, {buckets})" for name, q in (("median", 0.5), ("p95", 0.95))}


def panel(builder: Any, title: str, about: str, unit: str, queries: dict[str, str]) -> Any:
    builder = builder.title(title).description(about).datasource(SOURCE).unit(unit).min(0)
    for index, (legend, expression) in enumerate(queries.items()):
        builder = builder.with_target(
            prometheus.Dataquery().expr(expression).legend_format(legend).ref_id("ABC"[index])
        )
    return builder


def figure(title: str, about: str, unit: str, expression: str, alarm: float, colour: str) -> Any:
    steps = [Threshold(value=None, color="green"), Threshold(value=alarm, color=colour)]
    thresholds = dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps)
    return panel(stat.Panel(), title, about, unit, {title: expression}).thresholds(thresholds).span(4).height(4)


def graph(title: str, about: str, unit: str, queries: dict[str, str]) -> Any:
    return panel(timeseries.Panel(), title, about, unit, queries).span(12).height(8)


def variable(name: str) -> Any:
    query = dashboard.QueryVariable(name).label(name.capitalize()).datasource(SOURCE)
    query = query.query(f"label_values(driftline_target_up, {name})").refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    return query.multi(True).include_all(True).all_value(".+")


def build() -> str:
    open_drift = series("drift_items", 'acknowledged="false"', 'severity!="info"')
    critical = series("drift_items", 'acknowledged="false"', 'severity="critical"')
    ages = series("drift_max_age_seconds", 'acknowledged="false"', 'severity!="info"')
    in_scope = series("drift_scope_items", 'in_scope="true"')
    up = series("target_up")
    panels = [
        figure("Targets down", "A bad record, or a source that cannot be read.", "short", f"sum(1 - {up})", 1, "red"),
        figure("Blind spots", "Places that cannot be read.", "short", f"sum({series('blind_spots')})", 1, "red"),
        figure(
            "Daemons down",
            "Daemons that Prometheus cannot scrape.",
            "short",
            'sum(1 - up{job="driftline", instance=~"$instance"})',
            1,
            "red",
        ),
        figure("Critical drift", "Not acknowledged.", "short", f"sum({critical})", 1, "red"),
        figure("Open drift", "Not acknowledged, warning or worse.", "short", f"sum({open_drift})", 1, "orange"),
        figure("Oldest drift", "Not acknowledged, warning or worse.", "s", f"max({ages})", 86400, "orange"),
        graph(
            "Open drift by kind",
            "Each kind calls for a different action.",
            "short",
            {"{{kind}}": f"sum by (kind) ({series('drift_items')})", "pending": f"sum({series('pending_items')})"},
        ),
        graph(
            "In scope against total",
            "An apply closes only what is in scope.",
            "short",
            {"in scope": f"sum({in_scope})", "total": f"sum({series('drift_items')})"},
        ),
        graph("Targets up", "At 0, no drift is being found.", "short", {"{{target}}": f"min by (target) ({up})"}),
        graph(
            "Oldest age",
            "The age of each target's oldest open drift.",
            "s",
            {"{{target}}": f"max by (target) ({ages})"},
        ),
        graph(
            "Blind spots by target",
            "Drift in a blind spot goes unnoticed.",
            "short",
            {"{{target}}": f"sum by (target) ({series('blind_spots')})"},
        ),
        graph("Detection delay", "From a change to its detection.", "s", quantiles("detection_delay_seconds")),
        graph("Time to close", "From a change to its revert or adoption.", "s", quantiles("drift_duration_seconds")),
        graph(
            "Read cost",
            "Files opened each second.",
            "short",
            {"{{target}}": f"sum by (target) (rate({series('files_read_total')}[$__rate_interval]))"},
        ),
        graph("Scan duration", "How long a scan of a whole target takes.", "s", quantiles("scan_duration_seconds")),
    ]
    board = dashboard.Dashboard("Driftline").uid("driftline").tags(["driftline"]).refresh("30s").time("now-24h", "now")
    board = board.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board = board.with_variable(variable("instance")).with_variable(variable("target"))
    for number, each in enumerate(panels, 1):
        board = board.with_panel(each.id(number))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build())


if __name__ == "__main__":
    print(build())
