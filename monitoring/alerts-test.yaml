# Run by scripts/test-monitoring. Each case reads ALERTS, so that rewording an alert does not break it.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a follower is neither a leader nor a second one
    interval: 1m
    input_series:
      - {series: 'berth_write_lane_length{instance="a", lane="urgent", replica_role="leader"}', values: 0x10 stale}
      - {series: 'berth_write_lane_length{instance="a", lane="events", replica_role="leader"}', values: 0x10 stale}
      - {series: 'berth_write_lane_length{instance="b", lane="urgent", replica_role="follower"}', values: 0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="BerthNoLeader"}', value: 1}]

  - name: a standalone replica beside a leader
    interval: 1m
    input_series:
      - &leader {series: 'berth_write_lane_length{instance="a", lane="urgent", replica_role="leader"}', values: 0x90}
      - {series: 'berth_write_lane_length{instance="b", lane="urgent", replica_role="standalone"}', values: 0x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="BerthSeveralLeaders"}', value: 1}]}

  - name: each trouble fires once
    interval: 1m
    input_series:
      - *leader
      - {series: 'berth_write_lane_wait_seconds{lane="urgent", replica_role="leader"}', values: 45x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="done", replica_role="leader"}', values: 0+80x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="refused", replica_role="leader"}', values: 0+20x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="done", replica_role="follower"}', values: 0+500x90}
      - {series: 'berth_certificate_expiry_timestamp_seconds{replica_role="leader"}', values: 31536000x90}
      - {series: 'berth_certificate_expiry_timestamp_seconds{replica_role="follower"}', values: 86400x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="q", status="pending", replica_role="leader"}', values: 1x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="q", status="pending", replica_role="follower"}', values: 1x90}
      - {series: 'berth_waiting_workloads{reason="Misconfigured", replica_role="leader"}', values: 3x90}
      - {series: 'berth_longest_wait_seconds{cluster_queue="q", replica_role="leader"}', values: 86400+60x90}
      - {series: 'berth_gpus{flavor="f", resource="gpu", replica_role="leader"}', values: 64x90}
      - {series: 'berth_gpus{flavor="f", resource="gpu", replica_role="follower"}', values: 64x90}
      - {series: 'berth_stranded_gpus{flavor="f", resource="gpu", replica_role="leader"}', values: 8x90}
      - {series: 'kueue_evicted_workloads_total{cluster_queue="q", reason="Preempted", replica_role="leader"}', values: 0+3x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="BerthUrgentWritesDelayed"}', value: 1}
          - {labels: '{alertname="BerthUrgentWritesFailing"}', value: 1}
          - {labels: '{alertname="BerthCertificateExpiring"}', value: 1}
          - {labels: '{alertname="BerthClusterQueueInactive"}', value: 1}
          - {labels: '{alertname="BerthJobsCannotStart"}', value: 1}
          - {labels: '{alertname="BerthLongWait"}', value: 1}
          - {labels: '{alertname="BerthGPUsStranded"}', value: 1}
          - {labels: '{alertname="BerthEvictionStorm"}', value: 1}
    # The one text with a condition in it: these jobs reach no ClusterQueue.
    alert_rule_test:
      - alertname: BerthJobsCannotStart
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, reason: Misconfigured}
            exp_annotations:
              summary: Jobs in no ClusterQueue can never start
              description: >-
                3 waiting as Misconfigured will not start until the job or the queues are changed.
                Run `berth queue` to find them, and `berth why` on one for the cause.

  - name: what a follower reports is not counted
    interval: 1m
    input_series:
      - *leader
      - {series: 'berth_write_lane_wait_seconds{lane="urgent", replica_role="follower"}', values: 45x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="done", replica_role="leader"}', values: 0+80x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="refused", replica_role="follower"}', values: 0+20x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="q", status="pending", replica_role="follower"}', values: 1x90}
      - {series: 'berth_waiting_workloads{cluster_queue="q", reason="Impossible", replica_role="follower"}', values: 3x90}
      - {series: 'berth_longest_wait_seconds{cluster_queue="q", replica_role="follower"}', values: 86400+60x90}
      - {series: 'berth_gpus{flavor="f", resource="gpu", replica_role="leader"}', values: 64x90}
      - {series: 'berth_stranded_gpus{flavor="f", resource="gpu", replica_role="follower"}', values: 8x90}
      - {series: 'kueue_evicted_workloads_total{cluster_queue="q", reason="Preempted", replica_role="follower"}', values: 0+3x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 90m, exp_samples: []}

  - name: a busy but healthy cluster is quiet
    interval: 1m
    input_series:
      - *leader
      - {series: 'berth_write_lane_wait_seconds{lane="reasons", replica_role="leader"}', values: 300x90}
      - {series: 'berth_writes_total{lane="urgent", outcome="conflict", replica_role="leader"}', values: 0+20x90}
      - {series: 'berth_certificate_expiry_timestamp_seconds{replica_role="leader"}', values: 2592000x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="q", status="pending", replica_role="leader"}', values: 0x90}
      - {series: 'kueue_cluster_queue_status{cluster_queue="q", status="active", replica_role="leader"}', values: 1x90}
      - {series: 'berth_waiting_workloads{cluster_queue="q", reason="Quota", replica_role="leader"}', values: 5000x90}
      - {series: 'berth_longest_wait_seconds{cluster_queue="q", replica_role="leader"}', values: 3600+60x90}
      - {series: 'berth_gpus{flavor="f", resource="gpu", replica_role="leader"}', values: 64x90}
      - {series: 'berth_stranded_gpus{flavor="f", resource="gpu", replica_role="leader"}', values: 4x90}
      - {series: 'kueue_evicted_workloads_total{cluster_queue="q", reason="Preempted", replica_role="leader"}', values: 0x30 500x59}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}
