# For `promtool test rules`. Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy service with a few failures
    interval: 1m
    input_series:
      - &up {series: 'up{job="capsserve",instance="a"}', values: 1+0x70}
      - &answered {series: 'capsserve_requests_total{model="m",status="200"}', values: 0+600x70}
      - {series: 'capsserve_requests_total{model="m",status="400"}', values: 0+600x70}
      - {series: 'capsserve_requests_total{model="m",status="500"}', values: 0+2x70}
      - {series: 'capsserve_requests_total{model="m",status="429"}', values: 0+2x70}
      - {series: 'capsserve_request_seconds_bucket{model="m",le="1.0"}', values: 0+590x70}
      - &under_limit {series: 'capsserve_request_seconds_bucket{model="m",le="2.5"}', values: 0+600x70}
      - &all_timed {series: 'capsserve_request_seconds_bucket{model="m",le="+Inf"}', values: 0+600x70}
      - &timed {series: 'capsserve_request_seconds_count{model="m"}', values: 0+600x70}
      - &on_cpu {series: 'capsserve_model_info{model="m",device="cpu",instance="a"}', values: 1+0x70}
      - {series: 'capsserve_picture_errors_total{model="m"}', values: 0+6x70}
      - {series: 'capsserve_confidence_bucket{model="m",le="0.8"}', values: 0+60x70}
      - &answers {series: 'capsserve_confidence_count{model="m"}', values: 0+600x70}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 60m, exp_samples: []}

  - name: a rare request that always goes badly
    interval: 1m
    input_series:
      - *up
      - {series: 'capsserve_requests_total{model="m",status="500"}', values: 0+0.2x70}
      - {series: 'capsserve_requests_total{model="m",status="429"}', values: 0+0.2x70}
      - {series: 'capsserve_picture_errors_total{model="m"}', values: 0+0.2x70}
      - {series: 'capsserve_confidence_bucket{model="m",le="0.8"}', values: 0+0.2x70}
      - {series: 'capsserve_confidence_count{model="m"}', values: 0+0.2x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: no target at all
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="CapsserveDown"}', value: 1}]}

  - name: the only instance stops
    interval: 1m
    input_series:
      - {series: 'up{job="capsserve",instance="a"}', values: 1+0x4 0+0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="CapsserveDown"}', value: 1}]}

  - name: one of two instances stops, for longer than an engine takes to build
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="capsserve",instance="b"}', values: 0+0x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="CapsserveInstanceDown"}', value: 1}]}

  - name: gRPC calls fail
    interval: 1m
    input_series:
      - *up
      - *answered
      - {series: 'capsserve_requests_total{model="m",status="INTERNAL"}', values: 0+200x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CapsserveErrors"}', value: 1}]}
    alert_rule_test:
      - alertname: CapsserveErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 25% of requests fail in the server. Its log has the causes.}

  - name: requests are turned away
    interval: 1m
    input_series:
      - *up
      - *answered
      - {series: 'capsserve_requests_total{model="",status="429"}', values: 0+60x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CapsserveOverloaded"}', value: 1}]}

  - name: answers are slow
    interval: 1m
    input_series:
      - *up
      - {series: 'capsserve_request_seconds_bucket{model="m",le="1.0"}', values: 0+500x70}
      - *under_limit
      - *all_timed
      - *timed
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CapsserveSlow"}', value: 1}]}

  - name: one instance has lost its GPU
    interval: 1m
    input_series:
      - *up
      - *on_cpu
      - {series: 'capsserve_model_info{model="m",device="cuda:0",instance="b"}', values: 1+0x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="CapsserveMixedDevices"}', value: 1}]}

  - name: a damaged version stays in the repository
    interval: 1m
    input_series:
      - *up
      - {series: 'capsserve_model_load_failures{model="m",model_version="2"}', values: 1+0x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="CapsserveVersionNotLoaded"}', value: 1}]}

  - name: a caller sends broken files
    interval: 1m
    input_series:
      - *up
      - *answers
      - {series: 'capsserve_picture_errors_total{model="m"}', values: 0+200x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="CapsserveUnreadablePictures"}', value: 1}]}

  - name: the pictures drift
    interval: 1m
    input_series:
      - *up
      - *answers
      - {series: 'capsserve_confidence_bucket{model="m",le="0.8"}', values: 0+200x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="CapsserveLowConfidence"}', value: 1}]}
