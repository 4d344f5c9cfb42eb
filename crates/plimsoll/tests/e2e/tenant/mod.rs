//! Tenants, used by their owners under real RBAC.

mod access;
mod availability;
mod basic_usage;
mod budgets;
mod classes;
mod cordon;
mod coverage;
mod guards;
mod lifecycle;
mod namespace_creation;
mod orphans;
mod owners;
mod pod_security;
mod promotion;
mod reconcile_triggers;
mod restarts;
mod service_accounts;
mod spec_changes;
mod support;
mod takeover;
mod validation;
mod without_webhooks;

use access::*;
use classes::*;
use coverage::*;
use guards::*;
use lifecycle::*;
use namespace_creation::*;
use orphans::*;
use pod_security::*;
use promotion::*;
use service_accounts::*;
use support::configure_tenancy_cluster;
use takeover::*;
use without_webhooks::*;

use availability::*;
use basic_usage::*;
use budgets::*;
use cordon::*;
use reconcile_triggers::*;
use restarts::*;
use spec_changes::*;
use validation::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    let mut scenarios =
        vec![
        scenario!(tenant_isolation, configure_tenancy_cluster(1).start(), {
            with_no_tenant_nothing_else_is_intercepted,
            create_three_tenants {
                an_owner_has_no_permission_outside_the_tenant,
                an_owner_with_cluster_permissions_cannot_attach_a_namespace {
                    an_owner_cannot_move_or_detach_a_namespace,
                    a_terminating_namespace_cannot_be_moved,
                },
                a_service_account_cannot_detach_its_namespace,
                a_new_namespace_cannot_join_a_tenant_of_another_owner,
                a_non_owner_cannot_create_a_namespace_in_a_tenant,
                a_namespace_whose_accounts_have_roles_elsewhere_is_reserved
                => an_owner_cannot_set_the_privileged_level,
                a_role_elsewhere_reserves_the_namespace_of_its_account,
                an_owner_cannot_fill_a_namespace_with_metadata,
                only_administrators_attach_move_and_detach after [
                    an_owner_with_cluster_permissions_cannot_attach_a_namespace,
                ],
                an_owner_cannot_bind_a_role_to_an_owner {
                    an_owner_can_edit_a_binding_that_an_administrator_created,
                    a_removed_owner_keeps_no_role,
                },
                an_ignored_owner_cannot_use_the_creator_role,
                only_administrators_edit_or_delete_managed_objects,
                an_unlabelled_or_deleted_managed_object_is_restored,
                the_name_prefix_of_managed_objects_is_reserved,
                forbidden_and_required_keys_are_enforced_on_a_create after [
                    an_owner_with_cluster_permissions_cannot_attach_a_namespace,
                ]
                => forbidden_and_required_keys_are_enforced_on_every_route,
                same_named_accounts_are_not_confused,
                promotion_requires_both_settings
                => only_an_owner_can_promote_an_account_of_the_tenant
                => a_promoted_account_creates_namespaces {
                    a_promoted_account_cannot_extend_or_keep_its_own_access,
                    disabling_promotion_demotes_an_account,
                    detaching_its_namespace_demotes_an_account,
                    removing_the_label_demotes_an_account,
                },
                creating_a_tenant_requires_permission_to_bind_its_roles {
                    every_way_to_grant_a_role_requires_permission_to_bind_it,
                    an_existing_binding_can_be_kept_and_cannot_be_extended,
                },
                every_invalid_tenant_field_is_rejected
                => tenant_names_are_validated,
                invalid_tenant_owners_and_settings_are_rejected,
                a_stored_invalid_tenant_is_reported_and_fails_closed
                => an_invalid_tenant_can_be_fixed_in_steps
                => a_stored_invalid_configuration_is_reported_and_fails_closed,
                the_namespace_creator_binding_is_repaired,
            },
        }).slow(),
        scenario!(tenant_self_service, configure_tenancy_cluster(1).with_node().start(), {
            an_owner_creates_a_namespace_and_applies_a_pod {
                a_tenant_labels_and_lists_its_namespaces,
                a_conflicting_node_selector_is_denied,
                placeholders_use_the_generated_namespace_name,
            },
            helm_and_apply_fail_before_the_namespace_exists {
                helm_and_apply_work_once_the_namespace_exists,
                apply_creates_a_namespace_for_an_owner_who_may_read_namespaces,
            },
            a_namespace_can_precede_its_tenant
            => a_new_namespace_is_assigned_by_its_label_or_prefix,
            a_listed_user_without_a_tenant_cannot_create_a_namespace,
            an_exempt_namespace_cannot_join_a_tenant after [a_namespace_can_precede_its_tenant],
            prefixes_and_protected_names_are_enforced,
            existing_namespaces_get_the_new_metadata_and_policies {
                existing_namespaces_get_the_new_role_bindings,
                reordered_policies_keep_their_names_and_a_replaced_owner_loses_access
                => managed_metadata_only_denies_other_labels,
            },
            a_tenant_owner_object_joins_tenants_by_label_and_selector
            => an_unlabelled_tenant_owner_object_loses_access {
                a_duplicate_group_matches_one_tenant,
                tenant_owner_objects_follow_selector_changes_and_deletions,
            },
            a_cordoned_tenant_denies_every_write_of_its_team {
                a_cordon_does_not_block_administrators_or_controllers,
                an_uncordoned_tenant_admits_writes_again
                => an_owner_can_cordon_one_namespace,
            },
            rules_become_shared_budgets {
                a_budget_cannot_fall_below_its_usage_or_take_a_foreign_name,
                a_budget_is_guarded_and_repaired,
                a_reordered_budget_keeps_its_quota
                => a_renamed_budget_replaces_its_quota,
            },
            no_workload_is_admitted_before_the_policies_exist,
            the_status_lists_the_allowed_classes_that_exist {
                storage_classes_are_validated_and_defaulted,
                priority_and_runtime_classes_are_validated_and_defaulted,
                a_removed_default_class_is_no_longer_applied,
            },
            class_kinds_are_watched_once_their_crds_exist {
                gateway_classes_are_validated_and_defaulted,
                device_classes_are_validated,
            },
            new_and_existing_pods_and_services_get_their_metadata {
                an_owner_cannot_remove_propagated_metadata,
                removed_metadata_is_removed_from_pods_and_services,
            },
            audit_warns_but_keeps_the_guards,
            owners_keep_access_to_a_terminating_namespace
            => a_terminating_tenant_gets_no_new_namespace,
            prevent_deletion_protects_a_tenant_and_its_namespaces
            => owner_references_are_guarded_and_repaired
            => only_attached_namespaces_are_deleted_with_their_tenant,
            namespaces_outlive_their_tenant_and_its_crd,
            owners_lose_namespace_permissions_under_break_glass
            => owners_lose_namespace_permissions_while_tenancy_is_off
            => owners_regain_namespace_permissions_only_with_the_webhooks,
        }).slow(),
        scenario!(reconcile_triggers, configure_tenancy_cluster(1).with_fault_proxies().start(), {
            a_tenant_with_every_managed_kind_becomes_ready {
                irrelevant_changes_trigger_no_tenant_reconcile,
                each_tenant_change_triggers_only_its_reconciles,
                drift_is_repaired_by_one_write,
            },
            irrelevant_changes_trigger_no_quota_or_pool_reconcile
            => each_quota_or_pool_change_triggers_only_its_reconciles,
            a_start_during_changes_reconciles_every_namespace {
                an_idle_replica_writes_nothing,
                a_restart_reconciles_every_namespace_and_writes_nothing,
                a_broken_watch_is_reported_and_fails_closed,
            },
            an_owner_gets_access_without_the_leader after [
                a_tenant_with_every_managed_kind_becomes_ready,
            ],
        }).slow(),
        scenario!(namespace_limits_and_outages, configure_tenancy_cluster(2).start(), {
            the_namespace_limit_is_exact {
                a_full_tenant_reports_its_usage_and_a_name_conflict,
                the_namespace_limit_follows_detaching_attaching_and_edits,
            },
            an_outage_blocks_new_namespaces_and_edits_of_managed_policies {
                an_outage_blocks_edits_of_tenant_namespaces_and_new_tenants,
                an_outage_blocks_no_workload_and_no_unrelated_namespace
                => an_administrator_can_attach_namespaces_in_an_outage,
                a_namespace_and_a_tenant_can_be_deleted_in_an_outage
                => namespaces_attached_in_an_outage_are_provisioned_afterwards after [
                    an_administrator_can_attach_namespaces_in_an_outage,
                ],
            },
        }),
        scenario!(default_isolation, configure_tenancy_cluster(1).with_node().start(), {
            host_access_is_denied_by_default {
                an_owner_can_only_raise_the_pod_security_level,
                a_tenant_or_an_administrator_can_allow_privileged_pods,
                an_attached_namespace_gets_the_pod_security_level,
                reserved_priority_classes_must_be_allowed_by_name after [
                    a_tenant_or_an_administrator_can_allow_privileged_pods,
                ],
                openshift_keys_are_denied_to_owners after [
                    a_tenant_or_an_administrator_can_allow_privileged_pods,
                ],
            },
            audit_only_warns_about_host_access,
            an_owner_cannot_create_an_uncovered_namespace {
                an_owner_cannot_relabel_out_of_the_budgets,
                the_status_names_uncovered_namespaces {
                    an_edit_that_uncovers_a_namespace_warns,
                    a_relabelled_namespace_must_fit_its_new_budget,
                },
            },
            unbounded_pool_defaults_get_a_warning,
            the_deletion_warns_of_what_remains {
                budgets_and_rules_outlive_their_tenant,
                a_new_tenant_warns_of_adopted_namespaces,
                budgets_are_deleted_with_the_last_namespace,
            },
            a_cordon_outlives_its_tenant,
            a_budget_loses_an_owner_reference_to_its_tenant,
        }),
        scenario!(owners_stay_confined_without_webhooks, configure_tenancy_cluster(1).start(), {
            create_two_tenants {
                a_reviewed_namespace_is_admitted_by_either_route,
                a_tenant_is_not_ready_while_its_webhooks_are_missing,
                break_glass_in_an_outage_keeps_owners_confined
                => deleted_configurations_keep_owners_confined
                => administrators_need_no_webhook,
            },
        }),
    ];
    scenarios.extend(pod_security::list_scenarios());
    scenarios
}
