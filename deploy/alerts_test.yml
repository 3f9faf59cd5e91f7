# promtool test rules deploy/alerts_test.yml
# Each rule is silent through a healthy hour, and fires in the bad one that follows.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="a", job="quotad"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: QuotadDown, eval_time: 59m}
      - alertname: QuotadDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: page, job: quotad}
            exp_annotations:
              summary: "a cannot be scraped: it is down, or the token was revoked."
  - interval: 1m
    input_series:
      - {series: 'quotad_admitting{instance="a"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: QuotadNotAdmitting, eval_time: 59m}
      - alertname: QuotadNotAdmitting
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: page}
            exp_annotations:
              summary: "a refuses every new Reserve and Charge. Its /readyz says why."
  - interval: 1m
    input_series:
      - {series: 'quotad_unbooked_commits_total{instance="a"}', values: 0x114 1x5}
    alert_rule_test:
      - {alertname: QuotadUnbookedCommits, eval_time: 59m}
      - alertname: QuotadUnbookedCommits
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: page}
            exp_annotations:
              summary: "a could not book some usage. Its log names each Commit, which can be sent again."
  - interval: 1m
    input_series:
      - {series: 'quotad_refusals_total{instance="a", reason="OVERLOADED"}', values: 0x59 0+600x60}
    alert_rule_test:
      - {alertname: QuotadOverloaded, eval_time: 59m}
      - alertname: QuotadOverloaded
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: page, reason: OVERLOADED}
            exp_annotations:
              summary: "a is shedding calls."
  - interval: 1m
    input_series:
      - {series: 'quotad_upstream_connected{instance="a"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: QuotadSidecarCutOff, eval_time: 59m}
      - alertname: QuotadSidecarCutOff
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: page}
            exp_annotations:
              summary: "a cannot reach its authority, and refuses Reserves once its leases end."
  - interval: 1m
    input_series:
      - {series: 'quotad_call_duration_seconds_bucket{instance="a", le="0.064"}', values: 0+100x59 5900x60}
      - {series: 'quotad_call_duration_seconds_bucket{instance="a", le="0.256"}', values: 0+100x120}
      - {series: 'quotad_call_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x120}
    alert_rule_test:
      - {alertname: QuotadSlow, eval_time: 59m}
      - alertname: QuotadSlow
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: warn}
            exp_annotations:
              summary: "a takes over 100 ms for one call in a hundred. Look at its disk."
  - interval: 1m
    input_series:
      - {series: 'quotad_refusals_total{instance="a", reason="UNKNOWN_MODEL"}', values: 0x59 0+5x60}
    alert_rule_test:
      - {alertname: QuotadUnpricedModels, eval_time: 59m}
      - alertname: QuotadUnpricedModels
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: warn, reason: UNKNOWN_MODEL}
            exp_annotations:
              summary: "a is being asked for models that have no price."
  - interval: 1m
    input_series:
      - {series: 'quotad_ledger_bytes{instance="a"}', values: 10x59 90x60}
      - {series: 'quotad_ledger_limit_bytes{instance="a"}', values: 100x120}
    alert_rule_test:
      - {alertname: QuotadMemoryNearLimit, eval_time: 59m}
      - alertname: QuotadMemoryNearLimit
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: warn}
            exp_annotations:
              summary: "a is near --max-memory-mb. `quotad alerts` names the largest tenant."
  - interval: 1m
    input_series:
      - {series: 'quotad_disk_seconds_left{instance="a"}', values: 90000x59 86000-60x60}
    alert_rule_test:
      - {alertname: QuotadDiskFilling, eval_time: 59m}
      - alertname: QuotadDiskFilling
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: warn}
            exp_annotations:
              summary: "a will run low on disk within a day."
  - interval: 1m
    input_series:
      - {series: 'quotad_history_up{instance="a"}', values: 1x59 0x60}
    alert_rule_test:
      - {alertname: QuotadHistoryBehind, eval_time: 59m}
      - alertname: QuotadHistoryBehind
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: a, severity: warn}
            exp_annotations:
              summary: "The reports of a are out of date. Billing is not affected."
