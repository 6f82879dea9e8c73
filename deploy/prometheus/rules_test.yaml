rule_files: [rules.yaml]
tests:
  - name: a renamed field, beside one that is nearly always missing
    interval: 1m
    input_series:
      - { series: 'crad_events_scored_total{job="crad"}', values: 0+1000x30 }
      - { series: 'crad_missing_values_total{job="crad",field="amount"}', values: 0x10 1000+1000x19 }
      - { series: 'crad_missing_values_total{job="crad",field="coupon"}', values: 0+999x30 }
      - { series: 'crad_field_usually_missing{job="crad",field="amount"}', values: 0x30 }
      - { series: 'crad_field_usually_missing{job="crad",field="coupon"}', values: 0.98x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: CradFieldVanished }
      - eval_time: 20m
        alertname: CradFieldVanished
        exp_alerts:
          - exp_labels: { job: crad, field: amount, severity: page }
            exp_annotations: { summary: "Events no longer have amount, which the model reads." }

  - name: every event becomes invalid
    interval: 1m
    input_series:
      - { series: 'crad_events_scored_total{job="crad"}', values: 0+1000x10 10000x19 }
      - { series: 'crad_dead_letters_total{job="crad",reason="invalid_field"}', values: 0+5x10 1050+1000x19 }
    alert_rule_test:
      - { eval_time: 10m, alertname: CradDeadLetters }
      - eval_time: 15m
        alertname: CradDeadLetters
        exp_alerts:
          - exp_labels: { job: crad, severity: page }
            exp_annotations: { summary: Over 5% of records are becoming dead letters. The workers' log names the field. }

  - name: offsets are missed before the first scrape, as is usual
    interval: 1m
    input_series:
      - { series: 'crad_offsets_missed_total{job="crad"}', values: 600x90 }
    alert_rule_test:
      - eval_time: 1m
        alertname: CradOffsetsMissed
        exp_alerts:
          - exp_labels: { job: crad, severity: page }
            exp_annotations: { summary: Retention removed events before they were scored. }
      - { eval_time: 70m, alertname: CradOffsetsMissed }
