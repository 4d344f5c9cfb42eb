//! OvercommitClasses: scaled requests, class selection, and behaviour in an outage.

mod autoscalers;
mod class_selection;
mod operation;
mod properties;
mod requests;
mod resize;
mod support;

use autoscalers::*;
use class_selection::*;
use operation::*;
use properties::*;
use requests::*;
use resize::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(overcommit_classes, start_cluster(), {
        nothing_is_intercepted_or_watched_without_a_class,
        an_invalid_class_or_configuration_is_rejected_with_every_error,
        requests_are_scaled_exactly_from_limits {
            a_lower_request_is_kept_and_small_amounts_are_rounded,
            a_pod_without_limits_is_skipped,
            ratios_are_applied_exactly,
            a_request_that_was_set_lower_is_raised_only_by_override,
            limit_ranges_bound_the_result,
            guaranteed_pods_are_exempt_or_get_a_warning,
            no_annotation_is_trusted,
            a_sidecar_that_is_injected_later_is_scaled,
            pod_level_requests_cover_the_containers after [
                a_request_that_was_set_lower_is_raised_only_by_override,
            ],
            a_resize_follows_the_new_limit,
            a_resize_keeps_the_qos_class_and_other_resources,
            quotas_charge_the_scaled_request after [limit_ranges_bound_the_result],
            a_vpa_on_scaled_pods_gets_a_warning {
                resources_that_a_vpa_controls_are_not_scaled,
                a_forged_vpa_annotation_exempts_no_pod,
                an_inactive_vpa_exempts_no_pod
                => an_hpa_on_scaled_requests_gets_a_warning,
            },
            a_class_in_audit_mode_reports_and_changes_nothing,
            the_configuration_puts_every_class_in_audit_mode,
            events_are_emitted_only_for_stored_pods
            => scaling_a_pod_makes_no_api_read,
            class_precedence_is_pod_then_namespace_then_default after [
                limit_ranges_bound_the_result,
            ] {
                excluded_and_exempt_namespaces_get_no_class,
                only_one_class_is_the_default,
            },
            deleting_a_class_warns_of_its_pods_and_namespaces {
                a_missing_class_denies_a_labelled_pod_and_warns_in_a_labelled_namespace,
                a_new_class_applies_before_the_watch_delivers_it,
            },
            a_restriction_overrides_class_labels after [
                ratios_are_applied_exactly,
                class_precedence_is_pod_then_namespace_then_default,
            ],
            the_label_key_can_be_changed after [
                class_precedence_is_pod_then_namespace_then_default,
            ],
            random_valid_pods_stay_valid,
            a_restart_writes_nothing after [events_are_emitted_only_for_stored_pods],
            an_outage_fails_open_or_closed_and_missed_pods_are_counted after [
                events_are_emitted_only_for_stored_pods,
            ],
            one_break_glass_command_suspends_both_configurations
            => a_stored_invalid_class_scales_nothing,
            a_deleted_mutating_configuration_is_restored,
            deleting_the_last_class_removes_its_webhooks_and_watches,
        },
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_fault_proxies().with_node().start().await
}
