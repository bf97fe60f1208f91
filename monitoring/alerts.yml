# docs/operations.md has a runbook entry for each alert, and alerts.test.yml a test.
groups:
  - name: ticktree-service
    rules:
      - alert: TicktreeServiceDown
        expr: >-
          (
            label_replace(vector(1), "job", "ticktree-predictor", "", "")
            or label_replace(vector(1), "job", "ticktree-evaluator", "", "")
          ) unless on (job) ticktree_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No pod of {{ $labels.job }} is ready.
      - alert: TicktreeErrorRate
        expr: >-
          sum by (job) (rate(grpc_server_handled_total{grpc_service=~"ticktree.+",
            grpc_code=~"Internal|Unavailable|DataLoss|DeadlineExceeded"}[5m]))
          / (
            sum by (job) (rate(grpc_server_handled_total{grpc_service=~"ticktree.+"}[5m]))
            + sum by (job) (rate(grpc_server_msg_received_total{grpc_service=~"ticktree.+"}[5m]))
          ) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the requests to {{ $labels.job }} fail through no fault of the caller.
      - alert: TicktreeLatency
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(ticktree_decision_seconds_bucket[5m]))) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes over 10 ms.
      - alert: TicktreeStoreUnreachable
        expr: ticktree_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store."
      - alert: TicktreeStoreNotDurable
        expr: count(ticktree_store_durable == 0 and ticktree_store_up == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A restart of Redis would lose what the models have learned.
      - alert: TicktreeStoreWentBackwards
        expr: sum(increase(ticktree_rewinds_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The store has lost ticks that it had acknowledged.
  - name: ticktree-models
    rules:
      - alert: TicktreeInstrumentUnreadable
        expr: max by (instrument) (ticktree_instrument_unreadable) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instrument }} is damaged, or of a newer format."
      - alert: TicktreeStaleFeed
        expr: >-
          time() - max by (instrument) (ticktree_instrument_last_tick_timestamp_seconds)
          > (
            max by (instrument) (ticktree_instrument_max_gap_seconds)
            or 900 * group by (instrument) (ticktree_instrument_ticks)
          )
          unless max by (instrument) (ticktree_instrument_closed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instrument }} has had no tick for longer than its gap."
      - alert: TicktreeSkillBelowBaseline
        expr: >-
          max by (instrument) (ticktree_instrument_skill{window="recent"}) < 0
          and max by (instrument) (ticktree_instrument_scored_moves{window="recent"}) >= 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instrument }} predicts worse than its symbol frequencies do."
      - alert: TicktreeSymbolSharesDrifted
        expr: >-
          max by (instrument) (abs(
            ticktree_instrument_symbol_share{window="recent"}
            - ignoring (window) ticktree_instrument_symbol_share{window="lifetime"}
          )) > 0.2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The thresholds of {{ $labels.instrument }} no longer fit its moves.
      - alert: TicktreeDrawdownLimit
        expr: >-
          group by (stream, approach) (
            ticktree_track_drawdown > ticktree_track_gain / 10 and ticktree_track_samples >= 1000
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} ({{ $labels.approach }}) is down by over a tenth of its gain."
