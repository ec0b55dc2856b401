# For `promtool test rules`. In each case `ill` must fire in due time and `well` never.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: the quorum is lost, and not only for an election
    interval: 1m
    input_series:
      - {series: 'quorate_etcd_quorum_margin{kind="K", namespace="n", name="ill"}', values: 1 0 -1x5}
      - {series: 'quorate_etcd_quorum_margin{kind="K", namespace="n", name="well"}', values: 1 0 -2 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: QuorateQuorumLost}
      - eval_time: 3m
        alertname: QuorateQuorumLost
        exp_alerts:
          - exp_labels: {severity: critical, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: etcd of n/ill has no quorum, or the manager cannot reach it.
              runbook: docs/runbook.md#quoratequorumlost
  - name: a member stays unhealthy across a change of manager, or is healed in time
    interval: 1m
    input_series:
      - {series: 'quorate_etcd_members{kind="K", namespace="n", name="ill", state="unhealthy", pod="a"}', values: 1x5 stale}
      - {series: 'quorate_etcd_members{kind="K", namespace="n", name="ill", state="unhealthy", pod="b"}', values: _x6 1x9}
      - {series: 'quorate_etcd_members{kind="K", namespace="n", name="well", state="unhealthy"}', values: 1x6 0x9}
      - {series: 'quorate_etcd_members{kind="K", namespace="n", name="well", state="healthy"}', values: 3x15}
    alert_rule_test:
      - eval_time: 10m
        alertname: QuorateMemberUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: etcd of n/ill has had an unhealthy voter for ten minutes.
              runbook: docs/runbook.md#quoratememberunhealthy
  - name: a snapshot is an hour late, or none can be taken, beside a schedule that recovers
    interval: 1m
    input_series:
      - {series: 'quorate_snapshot_last_success_timestamp_seconds{kind="K", namespace="n", name="ill"}', values: 0x80}
      - {series: 'quorate_snapshot_due_timestamp_seconds{kind="K", namespace="n", name="ill"}', values: 600x80}
      - {series: 'quorate_backup_failing{kind="K", namespace="n", name="ill"}', values: 0x80}
      - {series: 'quorate_backup_failing{kind="K", namespace="n", name="never"}', values: 0x39 1x40}
      - {series: 'quorate_snapshot_last_success_timestamp_seconds{kind="K", namespace="n", name="well"}', values: 0x29 1800x50}
      - {series: 'quorate_snapshot_due_timestamp_seconds{kind="K", namespace="n", name="well"}', values: 600x29 9000x50}
      - {series: 'quorate_backup_failing{kind="K", namespace="n", name="well"}', values: 0x9 1x19 0x50}
    alert_rule_test:
      - {eval_time: 69m, alertname: QuorateSnapshotOverdue}
      - eval_time: 71m
        alertname: QuorateSnapshotOverdue
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: Backups of n/ill are late or failing. The last good snapshot is 1h 11m 0s old.
              runbook: docs/runbook.md#quoratesnapshotoverdue
          - exp_labels: {severity: warning, kind: K, namespace: n, name: never}
            exp_annotations:
              summary: Backups of n/never are late or failing. There is no good snapshot.
              runbook: docs/runbook.md#quoratesnapshotoverdue
  - name: a continuous backup stops, another never starts, and a third keeps up
    interval: 1m
    input_series:
      - {series: 'quorate_backup_restorable_until_timestamp_seconds{kind="K", namespace="n", name="ill"}', values: 60x10}
      - {series: 'quorate_backup_restorable_until_timestamp_seconds{kind="K", namespace="n", name="never"}', values: 0x10}
      - {series: 'quorate_backup_restorable_until_timestamp_seconds{kind="K", namespace="n", name="well"}', values: 0+60x10}
      - {series: 'quorate_backup_max_lag_seconds{kind="K", namespace="n", name="ill"}', values: 10x10}
      - {series: 'quorate_backup_max_lag_seconds{kind="K", namespace="n", name="never"}', values: 10x10}
      - {series: 'quorate_backup_max_lag_seconds{kind="K", namespace="n", name="well"}', values: 10x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: QuorateContinuousBackupBehind}
      - eval_time: 9m
        alertname: QuorateContinuousBackupBehind
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: n/ill can be restored only until 1970-01-01 00:01:00 +0000 UTC.
              runbook: docs/runbook.md#quoratecontinuousbackupbehind
          - exp_labels: {severity: warning, kind: K, namespace: n, name: never}
            exp_annotations:
              summary: n/never has no continuous backup that can be restored.
              runbook: docs/runbook.md#quoratecontinuousbackupbehind
  - name: a database fills up
    interval: 1m
    input_series:
      - {series: 'quorate_etcd_database_size_bytes{kind="K", namespace="n", name="ill", member="a"}', values: 85x6}
      - {series: 'quorate_etcd_database_quota_bytes{kind="K", namespace="n", name="ill", member="a"}', values: 100x6}
      - {series: 'quorate_etcd_database_size_bytes{kind="K", namespace="n", name="well", member="b"}', values: 85x6}
      - {series: 'quorate_etcd_database_quota_bytes{kind="K", namespace="n", name="well", member="b"}', values: 200x6}
      - {series: 'quorate_etcd_alarm{kind="K", namespace="n", name="ill", member="a", alarm="NOSPACE"}', values: _x6 1}
    alert_rule_test:
      - {eval_time: 5m, alertname: QuorateEtcdAlarm}
      - eval_time: 5m
        alertname: QuorateDatabaseNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: etcd of n/ill has used 85% of its quota.
              runbook: docs/runbook.md#quoratedatabasenearlyfull
      - eval_time: 6m
        alertname: QuorateEtcdAlarm
        exp_alerts:
          - exp_labels: {severity: critical, kind: K, namespace: n, name: ill, alarm: NOSPACE}
            exp_annotations:
              summary: etcd of n/ill refuses writes under a NOSPACE alarm.
              runbook: docs/runbook.md#quorateetcdalarm
  - name: a certificate has thirteen days left, and another fifteen
    interval: 1m
    input_series:
      - series: 'quorate_certificate_expiry_timestamp_seconds{kind="K", namespace="n", name="ill", certificate="machine"}'
        values: 1123200x60
      - series: 'quorate_certificate_expiry_timestamp_seconds{kind="K", namespace="n", name="well", certificate="machine"}'
        values: 1296000x60
    alert_rule_test:
      - eval_time: 1h
        alertname: QuorateCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill, certificate: machine}
            exp_annotations:
              summary: A certificate (machine) of n/ill has less than 14 days left.
              runbook: docs/runbook.md#quoratecertificateexpiring
  - name: an API goes away, beside ones that are new, paused or being deleted
    interval: 1m
    input_series:
      - {series: 'quorate_condition{kind="K", namespace="n", name="ill", type="Available"}', values: 1 0x60}
      - {series: 'quorate_condition{kind="K", namespace="n", name="ill", type="Ready"}', values: 1 0x60}
      - {series: 'quorate_condition{kind="K", namespace="n", name="ill", type="Paused"}', values: 0x61}
      - {series: 'quorate_condition{kind="K", namespace="n", name="new", type="Available"}', values: 0x61}
      - {series: 'quorate_condition{kind="K", namespace="n", name="paused", type="Available"}', values: 1 0x60}
      - {series: 'quorate_condition{kind="K", namespace="n", name="paused", type="Ready"}', values: 0x61}
      - {series: 'quorate_condition{kind="K", namespace="n", name="paused", type="Paused"}', values: 1x61}
      - {series: 'quorate_condition{kind="K", namespace="n", name="going", type="Available"}', values: 1 0x60}
      - {series: 'quorate_not_ready_reason{kind="K", namespace="n", name="going", reason="Deleting"}', values: _ 1x60}
    alert_rule_test:
      - eval_time: 3m
        alertname: QuorateControlPlaneUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: The API of n/ill is not available.
              runbook: docs/runbook.md#quoratecontrolplaneunavailable
      - {eval_time: 1h, alertname: QuorateNotReady}
      - eval_time: 61m
        alertname: QuorateNotReady
        exp_alerts:
          - exp_labels: {severity: warning, kind: K, namespace: n, name: ill}
            exp_annotations:
              summary: K n/ill has not been ready for an hour.
              runbook: docs/runbook.md#quoratenotready
  - name: the leader goes, and the standby does not take over
    interval: 1m
    input_series:
      - {series: 'quorate_leader{pod="a"}', values: 1x9 stale}
      - {series: 'quorate_leader{pod="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: QuorateNoLeader}
      - eval_time: 15m
        alertname: QuorateNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Quorate manager is known to be acting, so nothing is healed and the other alerts are blind.
              runbook: docs/runbook.md#quoratenoleader
  - name: one panic, after a quiet time
    interval: 1m
    input_series:
      - {series: 'quorate_panics_total{pod="a"}', values: 0x29 1x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: QuoratePanic}
      - eval_time: 31m
        alertname: QuoratePanic
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Quorate has panicked. The object that it was working on may not be looked after.
              runbook: docs/runbook.md#quoratepanic
      - {eval_time: 50m, alertname: QuoratePanic}
  - name: errors and a queue that last, beside ones that pass
    interval: 1m
    input_series:
      - {series: 'quorate_reconciles_total{kind="Ill", result="error"}', values: 0+2x20}
      - {series: 'quorate_reconciles_total{kind="Well", result="error"}', values: 0 9x20}
      - {series: 'quorate_reconciles_total{kind="Well", result="retry"}', values: 0+2x20}
      - {series: 'quorate_watch_errors_total{kind="Unwatched"}', values: 0+2x20}
      - {series: 'quorate_queue_depth{kind="Ill"}', values: 40x20}
      - {series: 'quorate_queue_depth{kind="Well"}', values: 900 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: QuorateReconcileErrors
        exp_alerts:
          - exp_labels: {severity: warning, kind: Ill}
            exp_annotations:
              summary: Quorate's requests about Ill objects keep failing.
              runbook: docs/runbook.md#quoratereconcileerrors
          - exp_labels: {severity: warning, kind: Unwatched}
            exp_annotations:
              summary: Quorate's requests about Unwatched objects keep failing.
              runbook: docs/runbook.md#quoratereconcileerrors
      - eval_time: 20m
        alertname: QuorateQueueBacklog
        exp_alerts:
          - exp_labels: {severity: warning, kind: Ill}
            exp_annotations:
              summary: Ill objects have been waiting for a slot for fifteen minutes.
              runbook: docs/runbook.md#quoratequeuebacklog
