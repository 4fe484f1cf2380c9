# Runs as it is with `prometheus --config.file=prometheus.yml`, or merge it into your own.
# The rules expect the job to be named driftline.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - driftline.rules.yml

scrape_configs:
  - job_name: driftline
    static_configs:
      - targets: ["127.0.0.1:19470"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
