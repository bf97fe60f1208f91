# Each test shows its alert firing, and staying quiet in the nearest healthy case.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a service is down only when none of its pods is ready
    interval: 1m
    input_series:
      - {series: 'ticktree_ready{job="ticktree-predictor", instance="a"}', values: 0x20}
      - {series: 'ticktree_ready{job="ticktree-predictor", instance="b"}', values: 1x5 0x14}
      - {series: 'ticktree_ready{job="ticktree-evaluator", instance="c"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: TicktreeServiceDown, eval_time: 5m}
      - alertname: TicktreeServiceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: ticktree-predictor}
            exp_annotations: {summary: No pod of ticktree-predictor is ready.}
          - exp_labels: {severity: critical, job: ticktree-evaluator}
            exp_annotations: {summary: No pod of ticktree-evaluator is ready.}

  - name: callers' own mistakes, and a rare broken stream, are no error rate
    interval: 1m
    input_series:
      - series: grpc_server_handled_total{job="failing", grpc_service="ticktree.v1.S", grpc_code="Unavailable"}
        values: 0+5x20
      - series: grpc_server_msg_received_total{job="failing", grpc_service="ticktree.v1.S"}
        values: 0+100x20
      - series: grpc_server_handled_total{job="fine", grpc_service="ticktree.v1.S", grpc_code="NotFound"}
        values: 0+100x20
      - series: grpc_server_handled_total{job="fine", grpc_service="ticktree.v1.S", grpc_code="Unavailable"}
        values: 0+5x20
      - series: grpc_server_msg_received_total{job="fine", grpc_service="ticktree.v1.S"}
        values: 0+1000x20
    alert_rule_test:
      - alertname: TicktreeErrorRate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: failing}
            exp_annotations:
              summary: Over 1% of the requests to failing fail through no fault of the caller.

  - name: latency
    interval: 1m
    input_series:
      - {series: 'ticktree_decision_seconds_bucket{le="0.01"}', values: 0+100x20 2090+90x20}
      - {series: 'ticktree_decision_seconds_bucket{le="0.025"}', values: 0+100x41}
      - {series: 'ticktree_decision_seconds_bucket{le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: TicktreeLatency, eval_time: 20m}
      - alertname: TicktreeLatency
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One decision in a hundred takes over 10 ms.}

  - name: a store that is unreachable is not also called not durable
    interval: 1m
    input_series:
      - {series: 'ticktree_store_up{instance="a"}', values: 0x10 1x10}
      - {series: 'ticktree_store_durable{instance="a"}', values: 0x21}
    alert_rule_test:
      - alertname: TicktreeStoreUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a cannot use the store.}
      - {alertname: TicktreeStoreNotDurable, eval_time: 10m}
      - {alertname: TicktreeStoreUnreachable, eval_time: 20m}
      - alertname: TicktreeStoreNotDurable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A restart of Redis would lose what the models have learned.}

  - name: one rewind is enough
    interval: 1m
    input_series:
      - {series: ticktree_rewinds_total, values: 0x10 1x10}
    alert_rule_test:
      - {alertname: TicktreeStoreWentBackwards, eval_time: 10m}
      - alertname: TicktreeStoreWentBackwards
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The store has lost ticks that it had acknowledged.}

  - name: an unreadable instrument is one alert, however many pods see it
    interval: 1m
    input_series:
      - {series: 'ticktree_instrument_unreadable{instrument="X", instance="a"}', values: 1x5}
      - {series: 'ticktree_instrument_unreadable{instrument="X", instance="b"}', values: 1x5}
      - {series: 'ticktree_instrument_unreadable{instrument="fine", instance="a"}', values: 0x5}
    alert_rule_test:
      - alertname: TicktreeInstrumentUnreadable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instrument: X}
            exp_annotations: {summary: "X is damaged, or of a newer format."}

  - name: a feed is stale past its own gap or 15 minutes, but not while closed or on one old pod
    interval: 1m
    input_series:
      - {series: 'ticktree_instrument_last_tick_timestamp_seconds{instrument="X"}', values: 0x30}
      - {series: 'ticktree_instrument_max_gap_seconds{instrument="X"}', values: 60x30}
      - {series: 'ticktree_instrument_ticks{instrument="X"}', values: 1x30}
      - {series: 'ticktree_instrument_last_tick_timestamp_seconds{instrument="no gap"}', values: 0x30}
      - {series: 'ticktree_instrument_ticks{instrument="no gap"}', values: 1x30}
      - {series: 'ticktree_instrument_last_tick_timestamp_seconds{instrument="shut"}', values: 0x30}
      - {series: 'ticktree_instrument_ticks{instrument="shut"}', values: 1x30}
      - {series: 'ticktree_instrument_closed{instrument="shut"}', values: 1x30}
      - series: ticktree_instrument_last_tick_timestamp_seconds{instrument="fed", instance="old"}
        values: 0x30
      - series: ticktree_instrument_last_tick_timestamp_seconds{instrument="fed", instance="new"}
        values: 0+60x30
      - {series: 'ticktree_instrument_ticks{instrument="fed"}', values: 0+1x30}
    alert_rule_test:
      - alertname: TicktreeStaleFeed
        eval_time: 10m
        exp_alerts:
          - &stale
            exp_labels: {severity: warning, instrument: X}
            exp_annotations: {summary: X has had no tick for longer than its gap.}
      - alertname: TicktreeStaleFeed
        eval_time: 30m
        exp_alerts:
          - *stale
          - exp_labels: {severity: warning, instrument: no gap}
            exp_annotations: {summary: no gap has had no tick for longer than its gap.}

  - name: skill counts once there are moves enough to judge by
    interval: 1m
    input_series:
      - {series: 'ticktree_instrument_skill{instrument="X", window="recent"}', values: -9x70}
      - {series: 'ticktree_instrument_scored_moves{instrument="X", window="recent"}', values: 5000x70}
      - {series: 'ticktree_instrument_skill{instrument="new", window="recent"}', values: -9x70}
      - {series: 'ticktree_instrument_scored_moves{instrument="new", window="recent"}', values: 50x70}
      - {series: 'ticktree_instrument_skill{instrument="good", window="recent"}', values: 9x70}
      - {series: 'ticktree_instrument_scored_moves{instrument="good", window="recent"}', values: 5000x70}
    alert_rule_test:
      - alertname: TicktreeSkillBelowBaseline
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, instrument: X}
            exp_annotations: {summary: X predicts worse than its symbol frequencies do.}

  - name: symbol shares
    interval: 1m
    input_series:
      - series: ticktree_instrument_symbol_share{instrument="X", symbol="flat", window="lifetime"}
        values: 0.33x140
      - series: ticktree_instrument_symbol_share{instrument="X", symbol="flat", window="recent"}
        values: 0.45x70 0.05x69
    alert_rule_test:
      - {alertname: TicktreeSymbolSharesDrifted, eval_time: 70m}
      - alertname: TicktreeSymbolSharesDrifted
        eval_time: 140m
        exp_alerts:
          - exp_labels: {severity: warning, instrument: X}
            exp_annotations: {summary: The thresholds of X no longer fit its moves.}

  - name: drawdown, until the stream closes
    interval: 1m
    input_series:
      - {series: 'ticktree_track_samples{stream="desk", approach="a"}', values: 5000x40 stale}
      - {series: 'ticktree_track_gain{stream="desk", approach="a"}', values: 1000x40 stale}
      - {series: 'ticktree_track_drawdown{stream="desk", approach="a"}', values: 90x20 110x19 stale}
    alert_rule_test:
      - {alertname: TicktreeDrawdownLimit, eval_time: 20m}
      - alertname: TicktreeDrawdownLimit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, stream: desk, approach: a}
            exp_annotations: {summary: desk (a) is down by over a tenth of its gain.}
      - {alertname: TicktreeDrawdownLimit, eval_time: 42m}
