//! ResourcePools and their claims. Each step creates a pool, and a team of the same name.

mod access;
mod faults;
mod gate;
mod grants;
mod leaders;
mod modes;
mod support;
mod workloads;

use access::*;
use faults::*;
use gate::*;
use grants::*;
use leaders::*;
use modes::*;
use workloads::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(grants_and_the_gate, ClusterBuilder::with_replicas(1).start(), {
            claims_that_precede_their_pool_report_no_pool
            => a_new_pool_grants_waiting_claims {
                a_claim_is_granted_once_the_pool_selects_its_namespace,
                a_claim_of_zero_is_granted,
            },
            a_pool_without_defaults_warns_and_reports_no_namespace
            => grants_and_defaults_become_quotas
            => an_unselected_or_deleted_namespace_leaves_the_pool,
            a_fitting_claim_skips_an_unordered_queue,
            an_ordered_queue_grants_claims_in_order,
            a_queued_increase_keeps_the_existing_grant,
            a_claim_with_no_pool_gets_one_that_offers_its_keys,
            a_pool_cannot_shrink_below_its_claims
            => invalid_pools_and_claims_are_rejected,
            max_per_namespace_limits_grants,
            a_grant_of_an_uninstalled_kind_is_released,
            new_scopes_replace_the_quota,
            a_pool_in_audit_mode_reports_and_limits_nothing
            => an_enforced_pool_skips_exempt_namespaces
            => the_configuration_puts_every_pool_in_audit_mode,
            a_team_can_write_claims_only {
                a_team_cannot_write_the_quota_of_a_pool,
                a_forged_claim_status_is_overwritten,
                an_edit_by_a_pool_administrator_is_admitted_and_reverted,
            },
            an_existing_quota_with_other_scopes_is_replaced {
                an_edited_or_deleted_pool_quota_is_restored,
                a_stale_create_does_not_overwrite_a_pool_quota,
            },
            a_quota_that_cannot_be_written_is_reported_and_retried,
            break_glass_disables_the_guard_and_is_reported after [
                an_existing_quota_with_other_scopes_is_replaced,
            ],
            no_pod_is_admitted_before_the_quota_of_a_new_namespace {
                the_status_shows_what_defaults_add,
                a_copied_ready_label_is_removed,
                a_namespace_that_changes_pool_is_gated_again,
                an_outage_blocks_only_namespaces_without_their_quota
                => deleting_the_last_pool_removes_the_ready_label after [
                    a_namespace_that_changes_pool_is_gated_again,
                ],
            },
        }),
        scenario!(pools_with_workloads, ClusterBuilder::with_replicas(1).with_node().start(), {
            a_claim_in_use_cannot_be_deleted_moved_or_shrunk {
                a_claim_in_use_can_change_above_its_usage,
                an_unused_claim_can_be_released_and_deleted,
            },
            a_released_claim_leaves_its_pods_charged,
            a_namespace_that_leaves_stays_charged_for_its_pods
            => deleting_the_quota_releases_retained_capacity,
            a_deleted_namespace_releases_its_grants
            => a_claim_deleted_in_an_outage_is_not_granted_twice,
            deleting_a_pool_deletes_claims_only_on_request,
            uninstalling_blocks_and_destroys_nothing,
        }),
        scenario!(pools_under_faults, start_proxied_cluster(), {
            reconciles_and_writes_are_proportional_to_the_change,
            a_concurrent_shrink_and_grant_never_both_succeed,
            a_dropped_response_loses_no_grant,
            a_restart_and_a_failed_list_change_nothing after [
                reconciles_and_writes_are_proportional_to_the_change,
            ],
            two_leaders_never_grant_more_than_the_pool,
        }),
    ]
}

async fn start_proxied_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_fault_proxies().start().await
}
