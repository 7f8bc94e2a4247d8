# Example rules for the metrics of `yurtctl status -o prometheus` and `yurtctl check -o prometheus`. See monitoring.md.
groups:
  - name: yurtctl
    rules:
      - alert: YurtctlFailing
        expr: yurtctl_up == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: yurtctl {{ $labels.command }} fails, so the other alerts are blind.
      - alert: YurtctlMetricsStale
        expr: time() - yurtctl_last_run_timestamp_seconds > 3 * 3600
        labels: { severity: warning }
        annotations:
          summary: yurtctl {{ $labels.command }} has not run for three hours.
      - alert: YurtctlNodesFailed
        expr: yurtctl_nodes{state="failed"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Nodes of pool {{ $labels.pool }} have failed. Run yurtctl get nodes --in-pool {{ $labels.pool }}.
      - alert: YurtctlSiteDark
        expr: >-
          sum without (state) (yurtctl_nodes{state="offline"}) > 0
          unless sum without (state) (yurtctl_nodes{state!="offline"}) > 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Every node of pool {{ $labels.pool }} has been offline for four hours.
      - alert: YurtctlComponentDown
        expr: yurtctl_component_ready_pods == 0 and yurtctl_component_wanted_pods > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.component }} has no ready pod. Run yurtctl check.'
      - alert: YurtctlCheckFailed
        expr: yurtctl_check_status{status="failed"} == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: The check {{ $labels.check }} fails. yurtctl check prints the remedy.
      - alert: YurtctlSiteWouldNotWorkOffline
        expr: yurtctl_site_works_offline{verdict="no"} == 1
        for: 2h
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} would not work offline. Run yurtctl check --in-pool {{ $labels.pool }}.
      - alert: YurtctlOfflineHorizonShort
        expr: min without (node) (yurtctl_offline_horizon_timestamp_seconds) - time() < 14 * 86400
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} could not stay offline for 14 days. Run yurtctl renew --in-pool {{ $labels.pool }}.
      - alert: YurtctlDrillFailed
        expr: yurtctl_last_drill_verdict{verdict=~"failed|overdue"} == 1
        labels: { severity: warning }
        annotations:
          summary: The last drill of {{ $labels.node }} did not pass. Run yurtctl get nodes {{ $labels.node }}.
      - alert: YurtctlDrillOld
        expr: time() - max without (node) (yurtctl_last_drill_timestamp_seconds) > 180 * 86400
        labels: { severity: info }
        annotations:
          summary: Pool {{ $labels.pool }} has had no drill for 180 days.
