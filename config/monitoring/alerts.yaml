# `spec` is a plain rule file, for a Prometheus without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: quorate
spec:
  groups:
    # Each leaves out `instance` and `pod`, so that a new leader does not start an alert's time again.
    - name: quorate-clusters
      rules:
        - alert: QuorateQuorumLost
          expr: min by (kind, namespace, name) (quorate_etcd_quorum_margin) < 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: etcd of {{ $labels.namespace }}/{{ $labels.name }} has no quorum, or the manager cannot reach it.
            runbook: docs/runbook.md#quoratequorumlost
        - alert: QuorateMemberUnhealthy
          expr: sum by (kind, namespace, name) (quorate_etcd_members{state="unhealthy"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: etcd of {{ $labels.namespace }}/{{ $labels.name }} has had an unhealthy voter for ten minutes.
            runbook: docs/runbook.md#quoratememberunhealthy
        - alert: QuorateEtcdAlarm
          expr: max by (kind, namespace, name, alarm) (quorate_etcd_alarm) == 1
          labels: {severity: critical}
          annotations:
            summary: etcd of {{ $labels.namespace }}/{{ $labels.name }} refuses writes under a {{ $labels.alarm }} alarm.
            runbook: docs/runbook.md#quorateetcdalarm
        - alert: QuorateDatabaseNearlyFull
          expr: max by (kind, namespace, name) (quorate_etcd_database_size_bytes / quorate_etcd_database_quota_bytes) > 0.8
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: etcd of {{ $labels.namespace }}/{{ $labels.name }} has used {{ $value | humanizePercentage }} of its quota.
            runbook: docs/runbook.md#quoratedatabasenearlyfull
        - alert: QuorateCertificateExpiring
          expr: min by (kind, namespace, name, certificate) (quorate_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A certificate ({{ $labels.certificate }}) of {{ $labels.namespace }}/{{ $labels.name }} has less than 14 days left.
            runbook: docs/runbook.md#quoratecertificateexpiring
        - alert: QuorateSnapshotOverdue
          # Its value is the age of the last good snapshot, or 0 without one.
          expr: >-
            (time() - max by (kind, namespace, name) (quorate_snapshot_last_success_timestamp_seconds)
            or 0 * max by (kind, namespace, name) (quorate_backup_failing))
            and on (kind, namespace, name) (quorate_snapshot_due_timestamp_seconds < time() - 1800 or quorate_backup_failing == 1)
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: >-
              Backups of {{ $labels.namespace }}/{{ $labels.name }} are late or failing.
              {{ if $value }}The last good snapshot is {{ $value | humanizeDuration }} old.{{ else }}There is no good snapshot.{{ end }}
            runbook: docs/runbook.md#quoratesnapshotoverdue
        - alert: QuorateContinuousBackupBehind
          expr: >-
            max by (kind, namespace, name) (quorate_backup_restorable_until_timestamp_seconds)
            < time() - 60 - max by (kind, namespace, name) (quorate_backup_max_lag_seconds)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.namespace }}/{{ $labels.name }}
              {{ if $value }}can be restored only until {{ $value | humanizeTimestamp }}.{{ else }}has no continuous backup that can be restored.{{ end }}
            runbook: docs/runbook.md#quoratecontinuousbackupbehind
        - alert: QuorateControlPlaneUnavailable
          # One that has never been available is still being made.
          expr: >-
            max by (kind, namespace, name) (quorate_condition{type="Available"}) == 0
            and max by (kind, namespace, name) (max_over_time(quorate_condition{type="Available"}[1d])) == 1
            unless on (kind, namespace, name) quorate_condition{type="Paused"} == 1
            unless on (kind, namespace, name) quorate_not_ready_reason{reason="Deleting"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The API of {{ $labels.namespace }}/{{ $labels.name }} is not available.
            runbook: docs/runbook.md#quoratecontrolplaneunavailable
        - alert: QuorateNotReady
          expr: >-
            max by (kind, namespace, name) (quorate_condition{type="Ready"}) == 0
            unless on (kind, namespace, name) quorate_condition{type="Paused"} == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has not been ready for an hour."
            runbook: docs/runbook.md#quoratenotready
    - name: quorate-manager
      rules:
        - alert: QuorateNoLeader
          expr: absent(quorate_leader == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No Quorate manager is known to be acting, so nothing is healed and the other alerts are blind.
            runbook: docs/runbook.md#quoratenoleader
        - alert: QuorateReconcileErrors
          expr: >-
            sum by (kind) (rate(quorate_reconciles_total{result="error"}[5m])) > 0
            or sum by (kind) (rate(quorate_watch_errors_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Quorate's requests about {{ $labels.kind }} objects keep failing.
            runbook: docs/runbook.md#quoratereconcileerrors
        - alert: QuoratePanic
          # A manager that panics before it is first scraped has no increase to show.
          expr: >-
            sum(increase(quorate_panics_total[15m])) > 0
            or sum(quorate_panics_total unless quorate_panics_total offset 15m) > 0
          labels: {severity: warning}
          annotations:
            summary: Quorate has panicked. The object that it was working on may not be looked after.
            runbook: docs/runbook.md#quoratepanic
        - alert: QuorateQueueBacklog
          expr: max by (kind) (quorate_queue_depth) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} objects have been waiting for a slot for fifteen minutes."
            runbook: docs/runbook.md#quoratequeuebacklog
