# Each alert fires after its `for` duration, and neither earlier nor for a healthy series.
rule_files:
  - ../charts/plimsoll/monitoring/alerts.yaml

tests:
  - name: replicas fail one after the other
    interval: 1m
    input_series:
      - series: plimsoll_admitting{namespace="p", pod="a"}
        values: 1x15 stale
      - series: plimsoll_admitting{namespace="p", pod="b"}
        values: 1x30 0x20
    alert_rule_test:
      - { alertname: PlimsollReplicaDown, eval_time: 25m }
      - alertname: PlimsollReplicaDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p }
            exp_annotations: { summary: Only 1 of Plimsoll's replicas can admit. }
      - { alertname: PlimsollDown, eval_time: 32m }
      - &down
        alertname: PlimsollDown
        eval_time: 34m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No replica of Plimsoll admits, so governed namespaces cannot grow.
      - { alertname: PlimsollReplicaDown, eval_time: 34m }

  - name: no replica is scraped
    interval: 1m
    alert_rule_test:
      - *down

  - name: failed calls count, but denials and other webhooks do not
    interval: 1m
    input_series:
      - series: apiserver_admission_webhook_rejection_count{name="create-0.plimsoll.dev", error_type="calling_webhook_error"}
        values: 0x9 1+1x10
      - series: apiserver_admission_webhook_rejection_count{name="create-0.plimsoll.dev", error_type="no_error"}
        values: 0+1x20
      - series: apiserver_admission_webhook_rejection_count{name="other.example", error_type="calling_webhook_error"}
        values: 0+1x20
    alert_rule_test:
      - { alertname: PlimsollUnreachable, eval_time: 14m }
      - alertname: PlimsollUnreachable
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Requests keep failing because the API server cannot call Plimsoll. }

  - name: the leader changes, then is lost
    interval: 1m
    input_series:
      - series: plimsoll_leader{namespace="p", pod="a"}
        values: 1x4 0x30
      - series: plimsoll_leader{namespace="p", pod="b"}
        values: 0x5 1x9 0x20
    alert_rule_test:
      - { alertname: PlimsollNoLeader, eval_time: 15m }
      - alertname: PlimsollNoLeader
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p }
            exp_annotations:
              summary: Plimsoll has no leader, so status is stale and new quotas are not enforced.

  - name: break-glass fires one alert, not one for each quota
    interval: 1m
    input_series:
      - series: plimsoll_suspended{namespace="p", pod="a"}
        values: 0x9 1x20
      - series: plimsoll_quota_ready{namespace="p", pod="a", quota="shop"}
        values: 0x30
      - series: plimsoll_quota_ready{namespace="p", pod="a", quota="bank"}
        values: 1x9 0x20
    alert_rule_test:
      - { alertname: PlimsollQuotaNotEnforcing, eval_time: 4m }
      - alertname: PlimsollQuotaNotEnforcing
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, quota: shop }
            exp_annotations: { summary: Quota shop is not Ready. }
      - { alertname: PlimsollBreakGlass, eval_time: 9m }
      - { alertname: PlimsollQuotaNotEnforcing, eval_time: 20m }
      - alertname: PlimsollBreakGlass
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p }
            exp_annotations:
              summary: Plimsoll's break-glass annotation is set, so no quota is enforced.

  - name: replicas' counts are not summed, and a limit of zero is exceeded but never full
    interval: 1m
    input_series:
      - { series: 'plimsoll_quota_hard{namespace="p", pod="a", quota="shop", key="pods"}', values: 100x20 }
      - { series: 'plimsoll_quota_used{namespace="p", pod="a", quota="shop", key="pods"}', values: 100x20 }
      - { series: 'plimsoll_quota_hard{namespace="p", pod="a", quota="shop", key="cpu"}', values: 10x20 }
      - { series: 'plimsoll_quota_used{namespace="p", pod="a", quota="shop", key="cpu"}', values: 8x20 }
      - { series: 'plimsoll_quota_hard{namespace="p", pod="b", quota="shop", key="cpu"}', values: 10x20 }
      - { series: 'plimsoll_quota_used{namespace="p", pod="b", quota="shop", key="cpu"}', values: 8x20 }
      - { series: 'plimsoll_quota_hard{namespace="p", pod="a", quota="ban", key="services"}', values: 0x20 }
      - { series: 'plimsoll_quota_used{namespace="p", pod="a", quota="ban", key="services"}', values: 1x20 }
    alert_rule_test:
      - { alertname: PlimsollQuotaNearlyFull, eval_time: 14m }
      - alertname: PlimsollQuotaNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: info, namespace: p, quota: shop, key: pods }
            exp_annotations: { summary: Quota shop has used 100% of pods. }
      - alertname: PlimsollQuotaExceeded
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: info, namespace: p, quota: ban, key: services }
            exp_annotations: { summary: Quota ban is over its limit on services. }

  - name: only sustained undecided requests count, not denials or a brief spike
    interval: 1m
    input_series:
      - series: plimsoll_decisions_total{namespace="p", policy="shop", outcome="undecided"}
        values: 0+1x20
      - series: plimsoll_decisions_total{namespace="p", policy="bank", outcome="undecided"}
        values: 0 9x20
      - series: plimsoll_decisions_total{namespace="p", policy="bank", outcome="refused"}
        values: 0+50x20
    alert_rule_test:
      - alertname: PlimsollCannotDecide
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, policy: shop }
            exp_annotations: { summary: Quota shop keeps refusing requests that may fit. }

  - name: a pool that is not Ready alerts, unless one replica lags or break-glass is set
    interval: 1m
    input_series:
      - { series: 'plimsoll_pool_ready{namespace="p", pod="a", pool="research"}', values: 0x20 }
      - { series: 'plimsoll_pool_ready{namespace="p", pod="b", pool="research"}', values: 0x20 }
      - { series: 'plimsoll_pool_ready{namespace="p", pod="a", pool="batch"}', values: 1x20 }
      - { series: 'plimsoll_pool_ready{namespace="p", pod="b", pool="batch"}', values: 0x20 }
      - { series: 'plimsoll_suspended{namespace="p", pod="a"}', values: 0x9 1x10 }
    alert_rule_test:
      - { alertname: PlimsollPoolNotReady, eval_time: 4m }
      - alertname: PlimsollPoolNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, pool: research }
            exp_annotations: { summary: Pool research is not Ready. }
      - { alertname: PlimsollPoolNotReady, eval_time: 12m }

  - name: a failing GlobalTenantResource alerts, and a failing TenantResource does not
    interval: 1m
    input_series:
      - series: plimsoll_replication_failures{namespace="p", kind="GlobalTenantResource", policy="basics"}
        values: 2x20
      - series: plimsoll_replication_failures{namespace="p", kind="TenantResource"}
        values: 5x20
    alert_rule_test:
      - { alertname: PlimsollReplicationFailing, eval_time: 14m }
      - alertname: PlimsollReplicationFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, policy: basics }
            exp_annotations: { summary: GlobalTenantResource basics has 2 failures. }

  - name: a Tenant that is not Ready alerts, unless one replica lags
    interval: 1m
    input_series:
      - { series: 'plimsoll_tenant_ready{namespace="p", pod="a", tenant="store"}', values: 0x9 }
      - { series: 'plimsoll_tenant_ready{namespace="p", pod="a", tenant="lab"}', values: 1x9 }
      - { series: 'plimsoll_tenant_ready{namespace="p", pod="b", tenant="lab"}', values: 0x9 }
    alert_rule_test:
      - { alertname: PlimsollTenantNotReady, eval_time: 4m }
      - alertname: PlimsollTenantNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, tenant: store }
            exp_annotations: { summary: Tenant store is not Ready. }

  - name: a class that is not Ready alerts, and short-lived unscaled pods do not
    interval: 1m
    input_series:
      - series: plimsoll_overcommit_class_ready{namespace="p", pod="a", class="dense"}
        values: 0x9 1x40
      - series: plimsoll_overcommit_missed_pods{namespace="p", pod="a", class="dense"}
        values: 3x50
      - series: plimsoll_overcommit_missed_pods{namespace="p", pod="a", class="batch"}
        values: 9x20 0x30
    alert_rule_test:
      - alertname: PlimsollClassNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, class: dense }
            exp_annotations: { summary: Overcommit class dense is not Ready. }
      - { alertname: PlimsollClassNotReady, eval_time: 12m }
      - alertname: PlimsollPodsMissed
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: info, namespace: p, class: dense }
            exp_annotations: { summary: Overcommit class dense has missed 3 running pods. }

  - name: a stalled watch alerts with its kind
    interval: 1m
    input_series:
      - series: plimsoll_watch_stalled{namespace="p", pod="a", watch="pods"}
        values: 1x10
      - series: plimsoll_watch_stalled{namespace="p", pod="b", watch="pods"}
        values: 1 1 0x8
    alert_rule_test:
      - alertname: PlimsollWatchStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p, pod: a, watch: pods }
            exp_annotations: { summary: The watch of pods is stalled in a. }

  - name: one replica keeps an old certificate
    interval: 1m
    input_series:
      # Seven days and ten minutes after the start.
      - series: plimsoll_certificate_expiry_timestamp_seconds{namespace="p", pod="a"}
        values: 605400x30
      - series: plimsoll_certificate_expiry_timestamp_seconds{namespace="p", pod="b"}
        values: 31536000x30
    alert_rule_test:
      - { alertname: PlimsollCertificateExpiring, eval_time: 24m }
      - alertname: PlimsollCertificateExpiring
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: p }
            exp_annotations: { summary: Plimsoll's certificate expires in less than 7 days. }

  - name: a rejected caller alerts for a limited time
    interval: 1m
    input_series:
      - series: plimsoll_rejected_calls_total{namespace="p", reason="caller"}
        values: 0x9 1x30
      - series: plimsoll_rejected_calls_total{namespace="p", reason="malformed"}
        values: 0+1x40
    alert_rule_test:
      - { alertname: PlimsollCallerRefused, eval_time: 9m }
      - alertname: PlimsollCallerRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: info, namespace: p }
            exp_annotations: { summary: Plimsoll refused a call from a pod's address. }
      - { alertname: PlimsollCallerRefused, eval_time: 30m }
