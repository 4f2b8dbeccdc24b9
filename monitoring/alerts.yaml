# Prometheus alerts for one installation of Berth. With the Prometheus Operator, this is a PrometheusRule's spec.
# `critical` is meant to page and `warning` to open a ticket. The thresholds are starting points.
#
# Every replica is scraped, so queries leave out followers. Gauges take `max`, because two leaders' series can
# overlap during a handover.
groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_write_lane_length{replica_role!="follower"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth is leading
          description: >-
            No job is being admitted, or Prometheus cannot scrape the leader. Run `berth doctor`.

      - alert: BerthSeveralLeaders
        expr: count(count by (instance) (berth_write_lane_length{replica_role!="follower"})) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Several replicas of Berth are leading
          description: >-
            {{ $value }} replicas admit jobs and may hand out the same quota. Run `berth doctor`, and check that
            leader election is on and that all replicas use the same lease.

      - alert: BerthUrgentWritesDelayed
        expr: max(berth_write_lane_wait_seconds{lane="urgent", replica_role!="follower"}) > 30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Admissions and evictions are backing up
          description: >-
            Urgent writes wait {{ $value | humanizeDuration }} to be sent, so jobs start and stop late.
            Run `berth doctor`, and check the API server's latency and throttling.

      # Conflicts and vanished objects are routine, so they are not failures.
      - alert: BerthUrgentWritesFailing
        expr: |
          sum(rate(berth_writes_total{lane="urgent", outcome=~"refused|throttled|unknown", replica_role!="follower"}[5m]))
            / sum(rate(berth_writes_total{lane="urgent", replica_role!="follower"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Admissions and evictions are failing to be stored
          description: >-
            {{ $value | humanizePercentage }} of urgent writes are refused, throttled or unanswered.
            Run `berth doctor`, and look in the leader's log for the API server's answers.

      # Followers serve webhooks too, so the earliest end among all replicas counts.
      - alert: BerthCertificateExpiring
        expr: min(berth_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The webhooks' certificate has less than a week left
          description: >-
            It has {{ $value | humanizeDuration }} left and has not been renewed. Once it ends, the API server
            rejects the jobs that Berth's webhooks handle. Run `berth doctor`.

      - alert: BerthClusterQueueInactive
        expr: max by (cluster_queue) (kueue_cluster_queue_status{status="pending", replica_role!="follower"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: ClusterQueue {{ $labels.cluster_queue }} is inactive
          description: >-
            It admits nothing. Unless it was stopped on purpose, run `berth doctor` to see what it lacks.

      - alert: BerthJobsCannotStart
        expr: |
          max by (cluster_queue, reason) (
            berth_waiting_workloads{reason=~"Misconfigured|Impossible", replica_role!="follower"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ or $labels.cluster_queue "no ClusterQueue" }} can never start
          description: >-
            {{ $value }} waiting as {{ $labels.reason }} will not start until the job or the queues are changed.
            Run `berth queue` to find them, and `berth why` on one for the cause.

      - alert: BerthLongWait
        expr: max by (cluster_queue) (berth_longest_wait_seconds{replica_role!="follower"}) > 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job in {{ $labels.cluster_queue }} has waited for over a day
          description: >-
            It could start, but has been in line for {{ $value | humanizeDuration }}. Run `berth queue` to find it,
            and `berth why` on it to see what is in its way.

      - alert: BerthGPUsStranded
        expr: |
          max by (flavor, resource) (berth_stranded_gpus{replica_role!="follower"})
            / max by (flavor, resource) (berth_gpus{replica_role!="follower"}) > 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: GPUs of flavor {{ $labels.flavor }} are idle while jobs wait
          description: >-
            {{ $value | humanizePercentage }} of its {{ $labels.resource }} are idle on nodes where no waiting pod
            fits. Run `berth top` to see what is in use, and `berth why` on a waiting job.

      # `for` outlasts the window, so that one large preemption does not fire this.
      - alert: BerthEvictionStorm
        expr: sum by (cluster_queue, reason) (increase(kueue_evicted_workloads_total{replica_role!="follower"}[10m])) > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ $labels.cluster_queue }} keep being evicted
          description: >-
            {{ $value | printf "%.0f" }} evictions in ten minutes had the reason {{ $labels.reason }}. Run `berth top`
            to see who holds the quota, and `berth why` on an evicted job.
