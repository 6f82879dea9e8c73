# Alerting rules for events that crad cannot score as they are. docs/guarantees.md says what to do about each.
groups:
  - name: crad-input
    rules:
      - alert: CradDeadLetters
        expr: |
          sum by (job) (rate(crad_dead_letters_total[5m]))
            > 0.05 * (sum by (job) (rate(crad_dead_letters_total[5m])) + sum by (job) (rate(crad_events_scored_total[5m])))
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Over 5% of records are becoming dead letters. The workers' log names the field.

      # A field that is often missing is normal. One that was mostly there until lately has been renamed or dropped.
      - alert: CradFieldVanished
        expr: |
          sum by (job, field) (rate(crad_missing_values_total[5m]))
            / on (job) group_left sum by (job) (rate(crad_events_scored_total[5m])) > 0.99
          unless on (job, field) max by (job, field) (crad_field_usually_missing) > 0.9
        for: 2m
        labels: { severity: page }
        annotations:
          summary: Events no longer have {{ $labels.field }}, which the model reads.

      - alert: CradOffsetsMissed
        expr: sum by (job) (max_over_time(crad_offsets_missed_total[1h]) - (crad_offsets_missed_total offset 1h or 0 * crad_offsets_missed_total)) > 0
        labels: { severity: page }
        annotations:
          summary: Retention removed events before they were scored.
