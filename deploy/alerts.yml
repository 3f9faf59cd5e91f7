# Example Prometheus rules for a scrape job named quotad. docs/operate/running.md describes the metrics.
groups:
  - name: quotad
    rules:
      - alert: QuotadDown
        expr: up{job="quotad"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: it is down, or the token was revoked."
      - alert: QuotadNotAdmitting
        expr: quotad_admitting == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} refuses every new Reserve and Charge. Its /readyz says why."
      - alert: QuotadUnbookedCommits
        expr: increase(quotad_unbooked_commits_total[10m]) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} could not book some usage. Its log names each Commit, which can be sent again."
      - alert: QuotadOverloaded
        expr: rate(quotad_refusals_total{reason="OVERLOADED"}[5m]) > 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is shedding calls."
      - alert: QuotadSidecarCutOff
        expr: quotad_upstream_connected == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its authority, and refuses Reserves once its leases end."
      - alert: QuotadSlow
        expr: histogram_quantile(0.99, rate(quotad_call_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms for one call in a hundred. Look at its disk."
      - alert: QuotadUnpricedModels
        expr: increase(quotad_refusals_total{reason="UNKNOWN_MODEL"}[10m]) > 10
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} is being asked for models that have no price."
      - alert: QuotadMemoryNearLimit
        expr: quotad_ledger_bytes / quotad_ledger_limit_bytes > 0.7
        for: 5m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} is near --max-memory-mb. `quotad alerts` names the largest tenant."
      - alert: QuotadDiskFilling
        expr: quotad_disk_seconds_left < 24 * 3600
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} will run low on disk within a day."
      - alert: QuotadHistoryBehind
        expr: quotad_history_up == 0 or quotad_history_lag_records > 1000000
        for: 15m
        labels: {severity: warn}
        annotations:
          summary: "The reports of {{ $labels.instance }} are out of date. Billing is not affected."
      - alert: QuotadWebhookBehind
        expr: quotad_webhook_delay_seconds > 900
        labels: {severity: warn}
        annotations:
          summary: "A webhook of {{ $labels.instance }} is not taking its alerts. See `quotad webhook status`."
