# Recording and alerting rules for Driftline. Each alert has a section in docs/alerts.md.

groups:
  - name: driftline-recording
    rules:
      - record: target_severity:driftline_unacknowledged_drift_items:sum
        expr: sum without (kind, acknowledged) (driftline_drift_items{acknowledged="false"})
      - record: target:driftline_out_of_scope_items:sum
        expr: sum without (in_scope, kind, acknowledged) (driftline_drift_scope_items{in_scope="false", kind!="provider_default", acknowledged="false"})
      - record: target:driftline_detection_delay_seconds:mean1h
        expr: increase(driftline_detection_delay_seconds_sum[1h]) / (increase(driftline_detection_delay_seconds_count[1h]) > 0)

  # While one of these fires, the drift alerts cannot be trusted, so these are the more urgent.
  - name: driftline-visibility
    rules:
      - alert: DriftlineDown
        expr: up{job="driftline"} == 0 or absent(up{job="driftline"})
        for: 2m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "Driftline is down on {{ $labels.instance }}"
          description: "Prometheus cannot scrape the daemon, so no drift is being found."
          runbook: "docs/alerts.md#driftlinedown"
      - alert: DriftlineTargetBlind
        expr: (driftline_target_up == 0 or driftline_blind_spots > 0) unless on (job, instance, host) driftline_host_up == 0
        for: 5m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "{{ $labels.target }} on {{ or $labels.host $labels.instance }} cannot be seen in full"
          description: "Its source, a part of it, or its record cannot be read. Drift there goes unnoticed."
          runbook: "docs/alerts.md#driftlinetargetblind"
      - alert: DriftlineTargetStale
        expr: time() - driftline_last_success_timestamp_seconds > driftline_stale_after_seconds
        for: 5m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "{{ $labels.target }} on {{ or $labels.host $labels.instance }} is stale"
          description: "The last successful read was {{ $value | humanizeDuration }} ago."
          runbook: "docs/alerts.md#driftlinetargetstale"
      - alert: DriftlineStoreFailing
        expr: driftline_store_up == 0
        for: 5m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "Driftline cannot write its history on {{ $labels.instance }}"
          description: "The disk may be full or read-only. Changes are not recorded until it recovers."
          runbook: "docs/alerts.md#driftlinestorefailing"
      - alert: DriftlineHostSilent
        expr: driftline_host_up == 0 unless on (job, instance) driftline_exports_up == 0
        for: 5m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "The fleet cannot see {{ $labels.host }}"
          description: "It has stopped exporting, or its export cannot be trusted. Its drift goes unnoticed."
          runbook: "docs/alerts.md#driftlinehostsilent"
      - alert: DriftlineExportsUnreachable
        expr: driftline_exports_up == 0
        for: 5m
        labels: {severity: critical, urgency: page}
        annotations:
          summary: "The fleet on {{ $labels.instance }} cannot read its exports"
          description: "Every host is blind."
          runbook: "docs/alerts.md#driftlineexportsunreachable"
      - alert: DriftlineWatcherDegraded
        expr: driftline_watcher_up == 0 and driftline_target_up == 1
        for: 10m
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "{{ $labels.target }} on {{ or $labels.host $labels.instance }} gets no events"
          description: "Changes are found only by the timed rescan."
          runbook: "docs/alerts.md#driftlinewatcherdegraded"
      - alert: DriftlineDetectionSlow
        expr: target:driftline_detection_delay_seconds:mean1h > driftline_detection_delay_objective_seconds
        for: 5m
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "Drift in {{ $labels.target }} on {{ or $labels.host $labels.instance }} is seen late"
          description: "The mean detection delay over the last hour is {{ $value | humanizeDuration }}, above its objective."
          runbook: "docs/alerts.md#driftlinedetectionslow"
      - alert: DriftlineWebhookFailing
        expr: increase(driftline_webhook_failures_total[15m]) > 0 and driftline_webhook_backlog > 0
        for: 15m
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "The webhook {{ $labels.webhook }} on {{ $labels.instance }} is failing"
          description: "Its events wait in the outbox."
          runbook: "docs/alerts.md#driftlinewebhookfailing"

  # Acknowledged drift never alerts.
  - name: driftline-drift
    rules:
      - alert: DriftlineCriticalDrift
        expr: target_severity:driftline_unacknowledged_drift_items:sum{severity="critical"} > 0
        labels: {severity: critical, urgency: high}
        annotations:
          summary: "Critical drift in {{ $labels.target }} on {{ or $labels.host $labels.instance }}"
          description: "{{ $value }} critical item(s) differ from the record."
          runbook: "docs/alerts.md#driftlinecriticaldrift"
      - alert: DriftlineDriftOpenTooLong
        expr: max without (kind, severity, acknowledged) (driftline_drift_max_age_seconds{severity!="info", acknowledged="false"}) > 24 * 3600
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "Drift in {{ $labels.target }} on {{ or $labels.host $labels.instance }} has been open for over a day"
          description: "The oldest has been open for {{ $value | humanizeDuration }}."
          runbook: "docs/alerts.md#driftlinedriftopentoolong"
      - alert: DriftlineFixCameBack
        expr: sum without (flapping, acknowledged) (driftline_drift_returned_items{flapping="false", acknowledged="false"}) > 0
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "Reverted drift came back in {{ $labels.target }} on {{ or $labels.host $labels.instance }}"
          description: "{{ $value }} item(s) were changed again after a revert. They may be live fixes that rolling back breaks."
          runbook: "docs/alerts.md#driftlinefixcameback"
      - alert: DriftlineFlapping
        expr: >-
          sum without (flapping, acknowledged) (max_over_time(driftline_drift_returned_items{flapping="true", acknowledged="false"}[15m])) > 0
          unless sum without (flapping, acknowledged) (driftline_drift_returned_items{flapping="true"} > 0) == sum without (flapping, acknowledged) (driftline_drift_returned_items{flapping="true", acknowledged="true"})
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "Two writers are fighting in {{ $labels.target }} on {{ or $labels.host $labels.instance }}"
          description: "{{ $value }} item(s) have come back three times or more."
          runbook: "docs/alerts.md#driftlineflapping"
      - alert: DriftlineOutOfScopeDriftGrowing
        # A fleet gives no series for no drift, so a target that was there without one counts as zero.
        expr: >-
          target:driftline_out_of_scope_items:sum
          - (target:driftline_out_of_scope_items:sum offset 1d or 0 * (driftline_target_up offset 1d == 1)) >= 5
        for: 1h
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "Drift that no apply will close is growing in {{ $labels.target }} on {{ or $labels.host $labels.instance }}"
          description: "There are {{ $value }} more such items than a day ago."
          runbook: "docs/alerts.md#driftlineoutofscopedriftgrowing"
      - alert: DriftlinePendingTooLong
        expr: time() - driftline_pending_oldest_timestamp_seconds > 24 * 3600
        labels: {severity: warning, urgency: ticket}
        annotations:
          summary: "A record change for {{ $labels.target }} on {{ or $labels.host $labels.instance }} is not applied"
          description: "It has been pending for {{ $value | humanizeDuration }}."
          runbook: "docs/alerts.md#driftlinependingtoolong"
