# Prometheus can load this file unmodified. The chart replaces each number that is followed by the
# name of a chart value in a comment.
# Each alert has a section in docs/runbook.md.
groups:
  - name: plimsoll
    rules:
      - alert: PlimsollDown
        expr: absent(plimsoll_admitting == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of Plimsoll admits, so governed namespaces cannot grow.

      - alert: PlimsollUnreachable
        # Uses the API servers' metric, since replicas cannot count calls that never reach them.
        expr: |
          sum(rate(apiserver_admission_webhook_rejection_count{
            name=~".+[.]plimsoll[.]dev", error_type="calling_webhook_error"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Requests keep failing because the API server cannot call Plimsoll.

      - alert: PlimsollReplicaDown
        # Counts replicas, since an unschedulable pod is not a scrape target and has no `up` series.
        expr: 0 < sum by (namespace) (plimsoll_admitting) < 2 # replicas
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value }} of Plimsoll's replicas can admit.

      - alert: PlimsollNoLeader
        expr: max by (namespace) (plimsoll_leader) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Plimsoll has no leader, so status is stale and new quotas are not enforced.

      - alert: PlimsollBreakGlass
        expr: max by (namespace) (plimsoll_suspended) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Plimsoll's break-glass annotation is set, so no quota is enforced.

      - alert: PlimsollQuotaNotEnforcing
        expr: |
          max by (namespace, quota) (plimsoll_quota_ready) == 0
          unless on (namespace) plimsoll_suspended == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Quota {{ $labels.quota }} is not Ready.

      - alert: PlimsollQuotaNearlyFull
        expr: |
          max by (namespace, quota, key) (plimsoll_quota_used / (plimsoll_quota_hard > 0))
          >= 0.9 # nearlyFull
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Quota {{ $labels.quota }} has used {{ $value | humanizePercentage }} of {{ $labels.key }}.

      - alert: PlimsollQuotaExceeded
        expr: max by (namespace, quota, key) (plimsoll_quota_used - plimsoll_quota_hard) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: Quota {{ $labels.quota }} is over its limit on {{ $labels.key }}.

      - alert: PlimsollPoolNotReady
        expr: |
          max by (namespace, pool) (plimsoll_pool_ready) == 0
          unless on (namespace) plimsoll_suspended == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} is not Ready.

      # Excludes TenantResources, and replications that are cordoned or waiting.
      - alert: PlimsollReplicationFailing
        expr: max by (namespace, policy) (plimsoll_replication_failures{kind="GlobalTenantResource"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: GlobalTenantResource {{ $labels.policy }} has {{ $value }} failures.

      - alert: PlimsollTenantNotReady
        expr: |
          max by (namespace, tenant) (plimsoll_tenant_ready) == 0
          unless on (namespace) plimsoll_suspended == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tenant {{ $labels.tenant }} is not Ready.

      - alert: PlimsollClassNotReady
        expr: |
          max by (namespace, class) (plimsoll_overcommit_class_ready) == 0
          unless on (namespace) plimsoll_suspended == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Overcommit class {{ $labels.class }} is not Ready.

      - alert: PlimsollPodsMissed
        expr: max by (namespace, class) (plimsoll_overcommit_missed_pods) > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Overcommit class {{ $labels.class }} has missed {{ $value }} running pods.

      - alert: PlimsollCannotDecide
        expr: sum by (namespace, policy) (rate(plimsoll_decisions_total{outcome="undecided"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Quota {{ $labels.policy }} keeps refusing requests that may fit.

      - alert: PlimsollWatchStalled
        expr: max by (namespace, pod, watch) (plimsoll_watch_stalled) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The watch of {{ $labels.watch }} is stalled in {{ $labels.pod }}.

      - alert: PlimsollCertificateExpiring
        expr: min by (namespace) (plimsoll_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Plimsoll's certificate expires in less than 7 days.

      - alert: PlimsollCallerRefused
        expr: sum by (namespace) (increase(plimsoll_rejected_calls_total{reason="caller"}[15m])) > 0
        labels:
          severity: info
        annotations:
          summary: Plimsoll refused a call from a pod's address.
