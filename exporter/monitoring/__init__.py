"""The files that `driftline init --monitoring` writes."""

from importlib.resources import files

_NAMES = (
    "prometheus.yml",
    "driftline.rules.yml",
    "dashboard.json",
    "driftline.service",
    "driftline-attribution.service",
)


def monitoring_files() -> dict[str, str]:
    return {name: files(__name__).joinpath(name).read_text(encoding="utf-8") for name in _NAMES}
