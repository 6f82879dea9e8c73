# Behaviour features on raw card payments: the simulated data of the Fraud Detection Handbook (Le Borgne and others).
# `make bench-handbook` uses this file.

events:
  id_field: TRANSACTION_ID
  time_field: TX_DATETIME
  numbers: [TX_AMOUNT]
  guess: false

behaviour:
  entity: CUSTOMER_ID
  amount: TX_AMOUNT
  horizons: [1d, 7d, 30d]
  frauds_of: [TERMINAL_ID, CUSTOMER_ID]
  label_delay: 7d
