//! CustomQuota and GlobalCustomQuota.

mod counting;
mod coverage;
mod differential;
mod exactness;
mod isolation;
mod lifecycle;
mod support;
mod validation;

use counting::*;
use coverage::*;
use exactness::*;
use isolation::*;
use lifecycle::*;
use support::start_cluster;
use validation::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        scenario!(counting_and_validation, start_cluster(ClusterBuilder::with_replicas(1)), {
            paths_are_summed_across_kinds {
                a_subtracting_source_lowers_the_usage,
                the_usage_of_each_object_is_exported_on_request,
                lowering_a_subtracted_value_is_charged after [
                    a_subtracting_source_lowers_the_usage,
                ]
                => deleting_a_subtracted_object_can_exceed_the_limit,
            },
            a_label_change_into_a_selector_is_charged {
                an_image_change_into_a_selector_is_charged,
                a_status_change_out_of_a_selector_releases_the_usage,
            },
            the_scale_subresource_is_charged
            => the_resize_subresource_is_charged,
            ephemeral_containers_are_charged,
            an_unreadable_object_is_reported_and_a_new_one_is_denied
            => an_unreadable_object_can_be_fixed
            => a_missing_field_is_denied_on_request,
            a_namespace_quota_applies_inside_a_global_quota {
                a_global_quota_counts_a_newly_selected_namespace,
                a_global_quota_without_selectors_gets_a_warning,
            },
            cluster_scoped_kinds_count,
            audit_warns_and_counts,
            a_source_whose_kind_is_not_served_is_reported
            => a_source_is_counted_once_its_crd_is_created
            => a_source_is_no_longer_counted_when_its_crd_is_deleted,
            every_field_error_is_reported,
            an_author_must_be_allowed_to_list_the_kind
            => an_update_needs_permission_only_for_added_kinds,
            over_the_limit_only_increases_are_denied {
                a_limit_cannot_be_lowered_below_the_usage,
                kubectl_prints_the_columns_of_a_custom_quota,
            },
            an_unlistable_kind_is_reported,
            a_quota_in_an_exempt_namespace_is_reported,
            a_forged_or_cleared_status_is_restored,
            a_forged_target_reveals_no_object_of_another_kind
            => a_forged_scale_path_does_not_bypass_a_global_quota,
            deleting_a_custom_quota_deletes_its_ledger,
            custom_quotas_per_namespace_are_limited,
            a_missing_policy_crd_is_treated_as_an_empty_list,
        }),
        scenario!(custom_quotas_through_two_replicas, start_proxied_cluster(), {
            exactly_20_of_200_concurrent_creates_are_admitted,
            a_quota_on_a_watched_kind_counts_existing_objects,
            an_edit_keeps_the_holds_of_requests_in_flight,
            a_new_quota_lists_only_its_own_namespace after [
                a_quota_on_a_watched_kind_counts_existing_objects,
            ],
            a_quota_on_many_namespaces_lists_the_cluster after [
                a_quota_on_a_watched_kind_counts_existing_objects,
            ],
            only_a_label_change_reconciles_a_global_quota,
            a_costly_quota_delays_only_its_own_namespace,
            a_restart_keeps_the_count after [a_quota_on_a_watched_kind_counts_existing_objects],
            an_outage_blocks_only_what_could_raise_a_cost,
        })
        .slow(),
    ];
    scenarios.extend(differential::list_scenarios());
    scenarios
}

async fn start_proxied_cluster() -> Result<Cluster> {
    start_cluster(ClusterBuilder::with_replicas(2).with_fault_proxies()).await
}
