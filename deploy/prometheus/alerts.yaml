# The ratios need some traffic behind them, so that one bad request at night wakes nobody.
groups:
  - name: capsserve
    rules:
      - alert: CapsserveDown
        expr: absent(up{job="capsserve"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance answers a scrape. Check the server's log, and the API key that Prometheus sends.

      - alert: CapsserveInstanceDown
        expr: up{job="capsserve"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer a scrape."

      - alert: CapsserveErrors
        expr: |
          sum(rate(capsserve_requests_total{status=~"500|INTERNAL"}[5m])) / sum(rate(capsserve_requests_total[5m])) > 0.01
          and sum(increase(capsserve_requests_total{status=~"500|INTERNAL"}[5m])) > 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail in the server. Its log has the causes."

      - alert: CapsserveOverloaded
        expr: |
          sum(rate(capsserve_requests_total{status=~"429|RESOURCE_EXHAUSTED"}[5m])) / sum(rate(capsserve_requests_total[5m])) > 0.01
          and sum(increase(capsserve_requests_total{status=~"429|RESOURCE_EXHAUSTED"}[5m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are turned away. Add replicas or workers."

      - alert: CapsserveSlow
        expr: |
          histogram_quantile(0.95, sum by (model, le) (rate(capsserve_request_seconds_bucket[5m]))) > 1
          and sum by (model) (increase(capsserve_request_seconds_count[5m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One request in twenty to {{ $labels.model }} takes over a second.

      - alert: CapsserveMixedDevices
        expr: |
          count by (model) (capsserve_model_info{device="cpu"} > 0)
          and count by (model) (capsserve_model_info{device!="cpu"} > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some instances run {{ $labels.model }} on the CPU and others on a GPU. Run capsserve doctor on the former.

      - alert: CapsserveVersionNotLoaded
        expr: sum by (model, model_version) (capsserve_model_load_failures) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Version {{ $labels.model_version }} of {{ $labels.model }} cannot be loaded. The repository index says why.

      - alert: CapsserveUnreadablePictures
        expr: |
          sum by (model) (rate(capsserve_picture_errors_total[30m]))
          / (sum by (model) (rate(capsserve_picture_errors_total[30m])) + sum by (model) (rate(capsserve_confidence_count[30m]))) > 0.1
          and sum by (model) (increase(capsserve_picture_errors_total[30m])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pictures sent to {{ $labels.model }} cannot be read."

      - alert: CapsserveLowConfidence
        expr: |
          sum by (model) (rate(capsserve_confidence_bucket{le="0.8"}[30m])) / sum by (model) (rate(capsserve_confidence_count[30m])) > 0.25
          and sum by (model) (increase(capsserve_confidence_count[30m])) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is unsure of {{ $value | humanizePercentage }} of its answers. The pictures may have changed."
