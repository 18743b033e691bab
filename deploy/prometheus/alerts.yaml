# Alerts for one installation. Scrape every Metalbus process, standbys included.
groups:
  - name: metalbus
    rules:
      - alert: MetalbusAbsent
        expr: absent(metalbus_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Metalbus process is scraped. Check that they run, and http.listen.
      - alert: MetalbusServiceDown
        # A service that ran within the last day counts, also if all its replicas are gone.
        expr: |
          group by (service) (last_over_time(metalbus_lease_held[1d]))
            unless on (service) (metalbus_lease_held == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica works for {{ $labels.service }}. Check its processes, and NATS.
      - alert: MetalbusNotReady
        expr: metalbus_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost NATS or the event log. Its /readyz says which."
      - alert: MetalbusViewLagging
        expr: metalbus_view_lag_seconds > 5 and metalbus_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees events late. Check its CPU, and the disks of NATS."
      - alert: MetalbusQueueStuck
        expr: sum by (service, kind) (metalbus_queue_depth) > 500
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} does not keep up with {{ $labels.kind }} resources. Look at its step durations."
      - alert: MetalbusStepsFailing
        expr: sum by (service, kind) (metalbus_failing_resources) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps retrying {{ $labels.kind }} resources. Run metalbus doctor."
      - alert: MetalbusBackendFailing
        expr: sum(rate(metalbus_backend_calls_total{result="error"}[5m])) / sum(rate(metalbus_backend_calls_total[5m])) > 0.25
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than a quarter of the calls to the back end fail. Run metalbus doctor.
      - alert: MetalbusNetworkFailing
        expr: sum(rate(metalbus_network_calls_total{result="error"}[5m])) / sum(rate(metalbus_network_calls_total[5m])) > 0.25
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than a quarter of the calls to network managers fail. Run metalbus doctor.
      - alert: MetalbusNeedsYou
        expr: sum by (reason) (metalbus_findings{severity="critical"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "There are critical findings of the reason {{ $labels.reason }}. Run metalbus doctor."
      - alert: MetalbusWarns
        expr: sum by (reason) (metalbus_findings{severity="warning"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Findings of the reason {{ $labels.reason }} have lasted an hour. Run metalbus doctor."
      - alert: MetalbusBackupOld
        # The chart's backup pod reports these. One that ran within the last week counts, also if it is gone.
        expr: |
          time() - max(last_over_time(metalbus_backup_timestamp_seconds[7d]))
            > 2 * min(metalbus_backup_interval_seconds or on () last_over_time(metalbus_backup_interval_seconds[7d]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The newest scheduled backup is over two intervals old. Read the backup pod's log.
