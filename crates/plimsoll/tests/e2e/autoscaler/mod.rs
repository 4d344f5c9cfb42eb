//! Validation of VerticalPodAutoscalers (VPAs) and KatalystVerticalPodAutoscalers.

mod crds;
mod fields;
mod overlap;
mod rechecks;
mod related_objects;
mod support;

use crds::*;
use fields::*;
use overlap::*;
use rechecks::*;
use related_objects::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(autoscalers_through_two_replicas, start_cluster(), {
        checks_start_when_a_crd_is_created {
            valid_autoscalers_are_admitted {
                invalid_fields_are_rejected_in_both_kinds,
                all_field_errors_are_reported_in_either_katalyst_version
                => the_check_metric_excludes_dry_runs,
                an_update_is_rejected_only_for_an_error_that_it_adds,
            },
            a_second_active_autoscaler_on_a_target_is_rejected {
                targets_are_compared_by_group_and_namespace,
                a_katalyst_vpa_conflicts_with_an_upstream_vpa,
                an_inactive_vpa_is_admitted_and_cannot_be_activated
                => a_released_target_is_available_immediately,
            },
            of_concurrent_creates_exactly_one_succeeds,
            the_target_lock_of_a_failed_write_expires,
            a_vpa_is_flagged_beside_an_hpa_on_the_same_metric,
            an_hpa_is_flagged_beside_a_vpa_on_the_same_metric,
            a_minimum_above_a_container_limit_range_is_flagged {
                minimums_above_a_pod_limit_range_are_flagged,
                bounds_above_a_resource_quota_are_flagged,
            },
            a_minimum_above_a_global_quota_is_flagged,
            a_missing_target_gets_a_warning {
                an_unknown_or_init_container_gets_a_warning
                => a_target_with_one_replica_gets_a_warning,
                a_controlled_replica_set_as_target_gets_a_warning,
                a_minimum_above_every_node_gets_a_warning,
            },
            rules_in_enforce_mode_reject after [
                valid_autoscalers_are_admitted,
                a_released_target_is_available_immediately,
                a_vpa_is_flagged_beside_an_hpa_on_the_same_metric,
                an_hpa_is_flagged_beside_a_vpa_on_the_same_metric,
                bounds_above_a_resource_quota_are_flagged,
                a_minimum_above_a_global_quota_is_flagged,
            ],
            rules_in_audit_mode_warn after [
                valid_autoscalers_are_admitted,
                a_released_target_is_available_immediately,
                a_vpa_is_flagged_beside_an_hpa_on_the_same_metric,
                an_hpa_is_flagged_beside_a_vpa_on_the_same_metric,
                bounds_above_a_resource_quota_are_flagged,
                a_minimum_above_a_global_quota_is_flagged,
            ],
            rules_that_are_off_do_nothing after [
                valid_autoscalers_are_admitted,
                a_released_target_is_available_immediately,
                a_vpa_is_flagged_beside_an_hpa_on_the_same_metric,
                an_hpa_is_flagged_beside_a_vpa_on_the_same_metric,
                bounds_above_a_resource_quota_are_flagged,
                a_minimum_above_a_global_quota_is_flagged,
            ],
            an_outage_fails_open_and_the_recheck_emits_an_event after [
                an_inactive_vpa_is_admitted_and_cannot_be_activated,
            ]
            => a_resolved_conflict_emits_a_cleared_event,
            the_target_locks_of_stored_writes_are_deleted after [
                an_inactive_vpa_is_admitted_and_cannot_be_activated,
            ],
            a_new_limit_range_flags_a_stored_vpa_until_it_is_deleted after [
                bounds_above_a_resource_quota_are_flagged,
                a_minimum_above_a_global_quota_is_flagged,
            ]
            => a_relabelled_namespace_flags_a_stored_vpa
            => a_deleted_target_flags_a_stored_vpa
            => a_restart_emits_no_event_again,
            an_unlistable_kind_blocks_no_check,
            checks_stop_when_the_crds_are_deleted,
        },
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(2).with_fault_proxies().start().await
}
