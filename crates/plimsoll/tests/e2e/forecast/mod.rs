//! Admission warnings on workloads, and the commands that must agree with them: `check`, `why` and
//! `usage`.

mod agreement;
mod check;
mod commands;
mod custom_kinds;
mod default_pod_security;
mod edge_cases;
mod policy_kinds;
mod random_case;
mod stored_objects;
mod support;
mod warnings;

use check::*;
use commands::*;
use custom_kinds::*;
use edge_cases::*;
use policy_kinds::*;
use stored_objects::*;
use warnings::*;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    let mut scenarios = vec![
        scenario!(forecasts_before_and_after_an_apply, start_proxied_cluster(), {
            a_workload_that_will_not_fit_is_admitted_with_a_warning,
            a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
            existing_pods_count_once_and_the_scale_subresource_is_checked
            => an_update_that_lowers_the_usage_gets_no_warning,
            every_kind_of_workload_is_checked {
                a_daemon_set_counts_only_matching_nodes,
                a_stateful_set_counts_its_volume_claims,
            },
            a_warning_identifies_audit_mode,
            a_warning_identifies_the_quota_of_a_pool {
                usage_shows_a_team_the_limit_the_total_and_its_own_usage after [
                    a_workload_that_will_not_fit_is_admitted_with_a_warning,
                    existing_pods_count_once_and_the_scale_subresource_is_checked,
                    a_warning_identifies_audit_mode,
                ] {
                    usage_shows_a_team_its_part_of_a_pool,
                    usage_denies_a_team_other_namespaces,
                },
                a_usage_review_is_answered_and_never_stored after [
                    a_workload_that_will_not_fit_is_admitted_with_a_warning,
                    existing_pods_count_once_and_the_scale_subresource_is_checked,
                    a_warning_identifies_audit_mode,
                ],
                usage_shows_an_administrator_every_policy after [
                    a_workload_that_will_not_fit_is_admitted_with_a_warning,
                    a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
                    existing_pods_count_once_and_the_scale_subresource_is_checked,
                    a_warning_identifies_audit_mode,
                ],
                why_names_the_consumers_and_a_fix after [
                    a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                why_reports_a_missing_workload after [
                    a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                why_explains_a_stalled_rollout after [
                    a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                why_reports_causes_other_than_quotas after [
                    a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted,
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                why_explains_a_queued_claim after [
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                check_includes_stored_objects after [
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                check_gives_released_capacity_to_another_workload after [
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                check_applies_the_grants_of_a_pool after [
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
                check_applies_the_namespace_maximum_of_a_pool after [
                    usage_shows_a_team_the_limit_the_total_and_its_own_usage,
                ],
            },
            check_detects_which_edits_start_a_rollout,
            check_recounts_usage_for_a_changed_policy after [
                why_explains_a_stalled_rollout,
                why_reports_causes_other_than_quotas,
            ],
            custom_quotas_count_in_warnings_and_check
            => usage_shows_a_custom_quota,
            tenant_limits_count_in_warnings {
                check_applies_a_changed_tenant_and_new_namespaces,
                usage_shows_a_tenant_and_its_budgets,
                an_edit_of_a_tenant_budget_gets_a_warning,
                why_suggests_raising_the_budget_in_the_tenant after [
                    usage_shows_a_tenant_and_its_budgets,
                ],
            },
            the_binary_works_as_a_kubectl_plugin_with_completion after [
                why_explains_a_stalled_rollout,
                why_reports_causes_other_than_quotas,
            ],
            kubeconfig_context_and_output_flags_follow_kubectl after [
                why_explains_a_stalled_rollout,
                why_reports_causes_other_than_quotas,
            ],
            control_characters_in_events_are_escaped after [
                why_explains_a_stalled_rollout,
                why_reports_causes_other_than_quotas,
            ],
            an_outage_denies_no_workload after [
                a_workload_that_will_not_fit_is_admitted_with_a_warning,
            ],
        }),
        scenario!(nothing_unevaluated_counts_as_a_pass, start_cluster_with_counted_kinds(), {
            a_rollout_that_will_not_fit_gets_a_warning {
                an_update_of_a_rollout_counts_its_pods_once,
                why_explains_a_rollout
                => a_rollout_uses_the_template_of_its_workload_reference,
            },
            the_scale_path_of_a_crd_gives_the_replica_count,
            an_undeclared_kind_is_reported_as_not_counted
            => why_follows_owner_references_to_an_undeclared_kind
            => a_declared_workload_kind_is_counted,
            attaching_a_namespace_counts_its_objects {
                a_new_tenant_counts_the_objects_of_its_namespaces,
                a_new_quota_below_the_present_usage_is_reported,
                a_relabelled_namespace_that_fits_passes,
                a_label_with_an_unknown_tenant_is_reported,
            },
            an_autoscaler_is_checked_against_its_stored_target,
            a_helm_upgrade_needs_a_release_secret,
            a_tenants_rules_apply_to_workloads,
            a_missing_priority_class_is_reported,
            why_names_the_node_selector_of_a_tenant after [a_tenants_rules_apply_to_workloads],
            a_kind_is_counted_in_any_version {
                an_unserved_or_unlistable_kind_fails_the_check,
                a_quota_that_is_not_ready_fails_the_check,
            },
            a_failed_job_is_explained,
            a_terminating_namespace_gets_no_grant,
            a_kustomization_is_rendered after [the_scale_path_of_a_crd_gives_the_replica_count],
            pod_security_agrees_with_the_api_server,
            why_names_an_outage after [an_autoscaler_is_checked_against_its_stored_target]
            => an_update_fails_only_for_an_error_that_it_adds,
        }),
    ];
    scenarios.extend(agreement::list_scenarios());
    scenarios.extend(default_pod_security::list_scenarios());
    scenarios
}

async fn start_proxied_cluster() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(1)
        .with_fault_proxies()
        .with_node()
        .with_value("tenancy.enabled=true");
    builder.start().await
}

async fn start_cluster_with_counted_kinds() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(1).with_node().with_value("tenancy.enabled=true");
    builder
        .with_value("rbac.countedKinds={secrets,betas.example.test,gammas.example.test}")
        .start()
        .await
}
