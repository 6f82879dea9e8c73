events: {time_field: time, numbers: [amount], categories: [country], guess: false}
behaviour:
  entity: card_id
  amount: amount
  horizons: [1h]
  new_values: [country]
  frauds_of: [card_id]
  label_delay: 60s
  hash_key: the key of a sample, and no secret
  snapshot_minutes: 0.01
alerts: {rate: 0.02}
