# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: every process goes
    interval: 1m
    input_series:
      - {series: 'metalbus_build_info', values: 1x5 stale}
    alert_rule_test:
      - {alertname: MetalbusAbsent, eval_time: 7m}
      - alertname: MetalbusAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Metalbus process is scraped. Check that they run, and http.listen."}
  - name: a hand-over is no outage, and the loss of the last replica is
    interval: 1m
    input_series:
      - {series: 'metalbus_lease_held{service="api", instance="a"}', values: 1x2 stale}
      - {series: 'metalbus_lease_held{service="api", instance="b"}', values: 0x3 1x5 stale}
      - {series: 'metalbus_lease_held{service="pools", instance="c"}', values: 1x30}
    alert_rule_test:
      - {alertname: MetalbusServiceDown, eval_time: 8m}
      - alertname: MetalbusServiceDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, service: api}
            exp_annotations: {summary: "No replica works for api. Check its processes, and NATS."}
  - name: a process stays without NATS
    interval: 1m
    input_series:
      - {series: 'metalbus_ready{instance="a"}', values: 1 0 1 0x9}
    alert_rule_test:
      - {alertname: MetalbusNotReady, eval_time: 4m}
      - alertname: MetalbusNotReady
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a has lost NATS or the event log. Its /readyz says which."}
  - name: lag is not reported beside an outage
    interval: 1m
    input_series:
      - {series: 'metalbus_view_lag_seconds{instance="a"}', values: 9x30}
      - {series: 'metalbus_ready{instance="a"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: MetalbusViewLagging, eval_time: 9m}
      - alertname: MetalbusViewLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a sees events late. Check its CPU, and the disks of NATS."}
  - name: a burst passes, and a backlog stays
    interval: 1m
    input_series:
      - {series: 'metalbus_queue_depth{service="provisioning", kind="instance"}', values: 900x9 0 900x30}
    alert_rule_test:
      - {alertname: MetalbusQueueStuck, eval_time: 20m}
      - alertname: MetalbusQueueStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, service: provisioning, kind: instance}
            exp_annotations: {summary: "provisioning does not keep up with instance resources. Look at its step durations."}
  - name: retries go on
    interval: 1m
    input_series:
      - {series: 'metalbus_failing_resources{service="provisioning", kind="instance"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: MetalbusStepsFailing, eval_time: 20m}
      - alertname: MetalbusStepsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, service: provisioning, kind: instance}
            exp_annotations: {summary: "provisioning keeps retrying instance resources. Run metalbus doctor."}
  - name: refusals are no errors of the back end
    interval: 1m
    input_series:
      - {series: 'metalbus_backend_calls_total{result="refused"}', values: 0+10x30}
      - {series: 'metalbus_backend_calls_total{result="error"}', values: 0x14 0+10x15}
    alert_rule_test:
      - {alertname: MetalbusBackendFailing, eval_time: 14m}
      - alertname: MetalbusBackendFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "More than a quarter of the calls to the back end fail. Run metalbus doctor."}
  - name: a switch is lost
    interval: 1m
    input_series:
      - {series: 'metalbus_network_calls_total{result="ok"}', values: 0+10x30}
      - {series: 'metalbus_network_calls_total{result="error"}', values: 0+1x14 14+10x15}
    alert_rule_test:
      - {alertname: MetalbusNetworkFailing, eval_time: 14m}
      - alertname: MetalbusNetworkFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "More than a quarter of the calls to network managers fail. Run metalbus doctor."}
  - name: a critical finding alerts soon, and a warning only if it lasts
    interval: 1m
    input_series:
      - {series: 'metalbus_findings{severity="critical", reason="CriticalError"}', values: 1x70}
      - {series: 'metalbus_findings{severity="warning", reason="WipeFailed"}', values: 1x70}
    alert_rule_test:
      - {alertname: MetalbusNeedsYou, eval_time: 3m}
      - alertname: MetalbusNeedsYou
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, reason: CriticalError}
            exp_annotations: {summary: "There are critical findings of the reason CriticalError. Run metalbus doctor."}
      - {alertname: MetalbusWarns, eval_time: 30m}
      - alertname: MetalbusWarns
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, reason: WipeFailed}
            exp_annotations: {summary: "Findings of the reason WipeFailed have lasted an hour. Run metalbus doctor."}
  - name: backups are made for three hours, and then fail
    interval: 1h
    input_series:
      - {series: 'metalbus_backup_timestamp_seconds', values: 0+3600x3 10800x5}
      - {series: 'metalbus_backup_interval_seconds', values: 3600x9}
    alert_rule_test:
      - {alertname: MetalbusBackupOld, eval_time: 5h}
      - alertname: MetalbusBackupOld
        eval_time: 6h
        exp_alerts: &old
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The newest scheduled backup is over two intervals old. Read the backup pod's log."}
  - name: the backup pod goes
    interval: 1m
    input_series:
      - {series: 'metalbus_backup_timestamp_seconds', values: 0x5 stale}
      - {series: 'metalbus_backup_interval_seconds', values: 3600x5 stale}
    alert_rule_test:
      - {alertname: MetalbusBackupOld, eval_time: 2h}
      - {alertname: MetalbusBackupOld, eval_time: 3h, exp_alerts: *old}
