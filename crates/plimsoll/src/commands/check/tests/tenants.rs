//! A Tenant's rules for workloads, and its namespaces.

use super::*;

const BUDGET: &str = "rules: [{quota: [{name: pods, hard: {pods: 9}}]}]";

fn create_namespace(name: &str, labels: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{{labels}}}}}}}\n"
    )
}

/// The Tenant `sun`, with the namespace `shop`.
fn create_tenant(fields: &str) -> String {
    create_plimsoll_object("Tenant", "sun", &format!("{{{BUDGET}, {fields}}}"))
        + &create_namespace("shop", "plimsoll.dev/tenant: sun")
}

fn create_deployment(pod_field: &str) -> String {
    format!("{DEPLOYMENT}      {pod_field}\n")
}

#[test]
fn a_class_that_the_tenant_forbids_fails() {
    let tenant = create_tenant(
        "priorityClasses: {allowed: [low]}, runtimeClasses: {allowed: [boxed]}, storageClasses: {allowed: [slow]}",
    );
    assert!(run_strict_check(&tenant, &create_deployment("priorityClassName: low")).passes);
    assert_report(
        &tenant,
        &create_deployment("priorityClassName: high"),
        false,
        "no new pods: Tenant sun does not allow PriorityClass \"high\"",
    );
    assert_report(
        &tenant,
        &create_deployment("runtimeClassName: runc"),
        false,
        "does not allow RuntimeClass \"runc\"",
    );
    let stateful_set = DEPLOYMENT.replace("Deployment", "StatefulSet")
        + "  volumeClaimTemplates: [{metadata: {name: a}, spec: {storageClassName: fast}}]\n";
    assert_report(&tenant, &stateful_set, false, "does not allow StorageClass \"fast\"");
    assert_report(
        &tenant,
        &stateful_set.replace("storageClassName: fast", ""),
        true,
        "no default StorageClass is known",
    );
    let audited = create_tenant("mode: Audit, priorityClasses: {allowed: [low]}");
    assert_report(
        &audited,
        &create_deployment("priorityClassName: high"),
        true,
        "Audit, not refused: Tenant sun does not allow",
    );

    let gateways = create_tenant("gatewayOptions: {allowedClasses: {allowed: [inner]}}");
    let gateway = "{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: a}, spec: {gatewayClassName: outer}}";
    assert_report(
        &gateways,
        gateway,
        false,
        "Gateway a will be refused: Tenant sun does not allow GatewayClass",
    );
}

#[test]
fn a_class_that_is_allowed_by_label_must_be_known() {
    let (tenant, web) = (
        create_tenant("priorityClasses: {matchLabels: {tier: team}}"),
        create_deployment("priorityClassName: low"),
    );
    assert_report(&tenant, &web, true, "PriorityClass \"low\" was not found");
    let with_class = |tier: &str| {
        format!(
            "{tenant}---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: low, labels: {{tier: {tier}}}}}}}"
        )
    };
    assert!(run_strict_check(&with_class("team"), &web).passes);
    assert_report(&with_class("system"), &web, false, "does not allow PriorityClass");
}

#[test]
fn a_daemon_set_must_repeat_the_tenants_node_selector() {
    let tenant = create_tenant("nodeSelector: {pool: edge}");
    let create_node = |pool: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {pool}, labels: {{pool: {pool}}}}}}}\n"
        )
    };
    let with_nodes = format!("{tenant}{}{}", create_node("edge"), create_node("infra"));
    let create_daemon_set = |field| {
        create_deployment(field).replace("Deployment", "DaemonSet").replace("  replicas: 3\n", "")
    };
    assert_report(
        &with_nodes,
        &create_daemon_set(""),
        true,
        "lacks the node selector pool=edge of Tenant sun, so 1 of its 2 pods will stay Pending",
    );
    assert_report(
        &tenant,
        &create_daemon_set(""),
        true,
        "its pods for all other nodes will stay Pending",
    );
    assert!(run_strict_check(&with_nodes, &create_daemon_set("nodeSelector: {pool: edge}")).passes);
    assert!(
        run_strict_check(&(tenant.clone() + &create_node("edge")), &create_daemon_set("")).passes
    );
    assert_report(
        &with_nodes,
        &create_daemon_set("nodeSelector: {pool: infra}"),
        false,
        "runs its pods on nodes with pool=edge",
    );
}

#[test]
fn a_namespace_with_a_tenants_prefix_is_counted_in_it() {
    let create = |name: &str, pods: u32| {
        create_plimsoll_object(
            "Tenant",
            name,
            &format!("{{{}}}", BUDGET.replace('9', &pods.to_string())),
        )
    };
    let policy = create("sun", 9) + &create("sun-eu", 2) + &create_namespace("sun-eu-dev", "");
    let web = DEPLOYMENT.replace("  name: web", "  name: web\n  namespace: sun-eu-dev");
    assert_report(&policy, &web, false, "2 of 3 pods: GlobalResourceQuota sun-eu-pods");
    assert_report(
        &policy,
        &web,
        false,
        "joins only if an owner creates it; add the label plimsoll.dev/tenant: sun-eu",
    );
}

#[test]
fn namespace_must_name_a_tenant_that_accepts_it() {
    let mistyped = create_tenant("").replace("tenant: sun", "tenant: snu");
    assert_report(
        &mistyped,
        "",
        true,
        "has the label plimsoll.dev/tenant: snu, and that Tenant is not in the input",
    );
    assert_report(
        &create_tenant("forceTenantPrefix: true"),
        "",
        false,
        "Namespace shop will be denied: Tenant sun needs the prefix sun-",
    );
    assert_report(
        &create_tenant("cordoned: true"),
        DEPLOYMENT,
        true,
        "only an administrator can write in namespace shop",
    );
}

#[test]
fn unused_budgets_share_one_table() {
    let spec = "{namespaceOptions: {quota: 3}, rules: [{quota: [{name: compute, hard: {requests.cpu: 4, requests.memory: 8Gi}}]}]}";
    let expected = "  \
  POLICY                            KEY              AFTER  LIMIT
  Tenant blog                       namespaces           0      3
  GlobalResourceQuota blog-compute  requests.cpu         0      4
                                    requests.memory      0    8Gi
  Tenant shop                       namespaces           0      3
  GlobalResourceQuota shop-compute  requests.cpu         0      4
                                    requests.memory      0    8Gi

Passed: 0 errors and 0 warnings in 2 objects, with 0 workloads.
";
    assert_eq!(
        render_report(
            &(create_plimsoll_object("Tenant", "shop", spec)
                + &create_plimsoll_object("Tenant", "blog", spec)),
            ""
        ),
        expected
    );
}

#[test]
fn a_tenants_defaults_keep_pods_from_taking_over_a_node() {
    let (tenant, host_network) = (create_tenant(""), create_deployment("hostNetwork: true"));
    assert_report(
        &tenant,
        &host_network,
        false,
        "Pod Security level baseline, which forbids hostNetwork",
    );
    let labels = "tenant: sun, pod-security.kubernetes.io/enforce: privileged";
    assert!(run_strict_check(&tenant.replace("tenant: sun", labels), &host_network).passes);
    assert!(run_check(&create_tenant("mode: Audit"), &host_network).unwrap().passes);

    let critical = create_deployment("priorityClassName: system-node-critical");
    assert_report(&tenant, &critical, false, "Tenant sun does not allow PriorityClass");
    let allowing = create_tenant("priorityClasses: {allowed: [system-node-critical]}");
    assert!(run_strict_check(&allowing, &critical).passes);
}

#[test]
fn a_namespace_that_no_budget_covers_is_reported() {
    let tenant = create_tenant("")
        .replace("[{quota:", "[{namespaceSelector: {matchLabels: {env: prod}}, quota:");
    assert_report(&tenant, "", true, "no budget of Tenant sun covers Namespace shop");
    assert!(
        run_strict_check(&tenant.replace("tenant: sun", "tenant: sun, env: prod"), DEPLOYMENT)
            .passes
    );
}
