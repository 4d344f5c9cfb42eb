//! TenantResources and GlobalTenantResources.

mod failures;
mod faults;
mod global;
mod limits;
mod memory;
mod ownership;
mod reconcile_triggers;
mod repairs;
mod support;
mod suspension;
mod tenant;

use failures::*;
use faults::*;
use global::*;
use limits::*;
use memory::*;
use ownership::*;
use reconcile_triggers::*;
use repairs::*;
use support::{start_cluster, with_replication};
use suspension::*;
use tenant::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(global_replications, start_one_replica_cluster(), {
            a_copy_has_the_data_and_metadata_of_its_source {
                a_copy_follows_its_source {
                    a_deleted_copy_or_field_is_restored,
                    a_copy_outlives_its_source
                    => a_missing_required_source_fails_the_replication,
                },
                a_removed_item_is_pruned,
            },
            a_copy_lacks_the_label_that_selects_its_source
            => copies_follow_the_source_selector
            => a_deleted_source_is_reported_while_its_copy_exists,
            copies_follow_the_tenant_of_a_namespace
            => the_copy_in_an_unselected_namespace_is_pruned
            => a_terminating_namespace_gets_no_write
            => the_copies_of_an_unselected_tenant_are_pruned
            => the_copies_of_a_deleted_tenant_are_pruned_only_on_request,
            templates_read_the_tenant_the_namespace_and_the_context
            => a_template_is_rendered_again_when_an_input_changes,
            the_tenant_scope_renders_once_for_each_tenant {
                an_object_of_two_tenants_stays_while_one_is_selected,
                a_cluster_scoped_copy_is_guarded,
                the_none_scope_renders_once,
            },
            a_failed_template_affects_no_other_target_and_prunes_nothing
            => a_failed_write_blocks_no_other_write,
            no_secret_value_is_disclosed,
            invalid_specs_are_rejected,
            an_account_that_the_chart_does_not_list_is_reported
            => a_replication_without_an_account_is_reported
            => the_configuration_gives_a_default_account,
        }),
        scenario!(ownership_of_replicated_objects, start_cluster_with_node(), {
            items_merge_in_any_order,
            a_team_cannot_edit_or_delete_a_copy {
                a_team_can_edit_finalizers_and_its_own_objects,
                writes_by_the_replication_account_are_not_intercepted
                => an_edit_by_an_administrator_is_reverted,
                a_new_account_takes_over_the_copies,
            },
            a_namespace_with_guarded_objects_can_be_deleted,
            an_existing_object_requires_adoption
            => an_adopted_object_keeps_its_own_fields
            => an_adopted_object_is_released_and_not_pruned,
            two_replications_share_an_object
            => a_conflicting_field_requires_force
            => a_shared_object_is_pruned_with_its_last_replication,
            a_deleted_replication_leaves_its_objects
            => a_new_replication_must_adopt_a_released_object
            => a_recreated_object_is_not_pruned,
            a_replication_waits_for_its_dependencies {
                a_dependency_cycle_is_reported,
                a_blocked_dependent_keeps_its_objects_and_can_be_deleted,
            },
            a_cordon_pauses_applying_and_pruning
            => a_cordon_does_not_pause_a_deletion,
            a_replication_in_audit_mode_reports_and_writes_nothing
            => the_configuration_puts_replications_in_audit_mode_and_keeps_the_guard,
            replication_alone_enables_the_caller_check,
            only_administrators_relabel_into_or_out_of_a_replication,
            an_object_is_pruned_after_its_version_is_no_longer_served,
            a_template_cannot_exhaust_the_memory_of_a_replica,
        }),
        scenario!(tenant_replications, start_one_replica_cluster(), {
            a_tenant_resource_reconciles_only_for_its_own_namespaces,
            an_author_must_be_allowed_to_impersonate_the_account
            => a_user_who_may_update_a_replication_may_edit_its_copies,
            a_tenant_resource_writes_only_in_its_tenant {
                a_tenant_resource_reads_no_foreign_or_cluster_scoped_object,
                a_namespace_that_leaves_the_tenant_is_no_longer_used,
            },
            a_tenant_resource_has_only_the_permissions_of_its_account {
                a_source_is_not_read_after_its_permission_is_revoked,
                a_forbidden_prune_is_reported_and_retried,
            },
            a_non_terminating_template_blocks_no_other_replication,
            a_global_replication_reconciles_only_for_selected_tenants,
            only_a_requested_at_annotation_reconciles_an_unchanged_replication
            => a_dependent_follows_the_readiness_of_its_dependency,
            tenant_resources_per_namespace_are_limited,
        }),
        scenario!(replication_under_faults, start_proxied_cluster(), {
            replication_is_off_until_the_chart_enables_it {
                a_forbidden_watch_is_reported_and_misses_no_change,
                each_copy_takes_one_write_and_the_source_one_read {
                    a_new_namespace_takes_one_write,
                    a_restart_writes_no_copy,
                },
                a_crash_after_an_apply_leaves_an_inventory_entry_without_uid {
                    an_outage_blocks_only_edits_of_replicated_objects,
                    a_restart_records_the_uid_and_restores_a_deleted_copy {
                        a_replication_deleted_in_an_outage_releases_its_objects,
                        an_uninstall_is_not_blocked,
                    },
                },
            },
        }),
        scenario!(guards_repairs_and_limits_of_replication, start_low_memory_cluster(), {
            an_overwritten_copy_is_repaired,
            overwriting_an_adopted_field_requires_force,
            the_scale_subresource_is_guarded_and_repaired {
                the_scale_of_an_unreplicated_object_is_not_intercepted,
                the_scale_of_a_released_object_is_not_guarded,
            },
            pod_subresources_are_guarded
            => the_status_subresource_cannot_change_ownership_metadata,
            oversized_items_get_422
            => deep_nesting_never_gives_500,
            one_tenant_cannot_use_all_replication_memory,
            the_tenant_resources_of_a_tenant_are_limited_across_its_namespaces,
        }),
        scenario!(peak_memory_with_replications_of_maps, start_one_replica_cluster(), {
            specs_of_many_maps_stay_within_the_memory_limit,
        })
        .slow(),
        scenario!(peak_memory_with_replications_of_text, start_one_replica_cluster(), {
            specs_of_long_text_stay_within_the_memory_limit,
        })
        .slow(),
        scenario!(peak_memory_with_large_pods, ClusterBuilder::with_replicas(1).start(), {
            large_pods_stay_within_the_memory_limit,
        })
        .slow(),
    ]
}

async fn start_one_replica_cluster() -> Result<Cluster> {
    start_cluster(with_replication(ClusterBuilder::with_replicas(1))).await
}

async fn start_cluster_with_node() -> Result<Cluster> {
    start_cluster(with_replication(ClusterBuilder::with_replicas(2).with_node())).await
}

async fn start_proxied_cluster() -> Result<Cluster> {
    start_cluster(ClusterBuilder::with_replicas(1).with_fault_proxies()).await
}

async fn start_low_memory_cluster() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(1).with_value("replication.memoryMiB=16");
    start_cluster(with_replication(builder)).await
}
