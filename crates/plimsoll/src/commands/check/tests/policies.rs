//! The effect of each kind of policy in the input.

use super::*;

#[test]
fn overcommit_audit_and_exemptions_apply() {
    let web = DEPLOYMENT.replace("requests:", "limits:");
    let class = create_plimsoll_object(
        "OvercommitClass",
        "half",
        "{cpuOvercommit: 0.5, memoryOvercommit: 1, isDefault: true}",
    );
    assert_report(&format!("{POLICY}{class}"), &web, true, " 1.125 ");
    let with_configuration = |spec| {
        format!("{POLICY}{}", create_plimsoll_object("PlimsollConfiguration", "default", spec))
    };
    assert_report(
        &with_configuration("{mode: Audit}"),
        DEPLOYMENT,
        true,
        "warning: Audit, not refused: Deployment web",
    );
    assert_report(
        &with_configuration("{exemptNamespaces: [shop]}"),
        DEPLOYMENT,
        true,
        "in namespace shop, which is exempt",
    );
}

#[test]
fn granted_claims_become_the_namespace_quota() {
    let pool = create_plimsoll_object(
        "ResourcePool",
        "all",
        "{selectors: [{}], quota: {hard: {requests.cpu: 4}}}",
    );
    let policy = format!("{}{pool}", POLICY.replace("requests.cpu: 2", "pods: 9"));
    let with_claim = |cpu| {
        format!(
            "{DEPLOYMENT}{}",
            create_plimsoll_object(
                "ResourcePoolClaim",
                "c",
                &format!("{{claim: {{requests.cpu: {cpu}}}}}")
            )
        )
    };
    assert_report(&policy, &with_claim(3), true, "ResourceQuota plimsoll-pool-all in shop");
    assert_report(
        &policy,
        &with_claim(1),
        false,
        "room for 1 of 3 pods: ResourceQuota plimsoll-pool-all",
    );
    assert_report(
        &policy,
        &with_claim(5),
        false,
        "ResourcePoolClaim c is not granted. Waiting: the pool is short",
    );
}

#[test]
fn custom_quotas_evaluate_pods_after_defaulting() {
    let create_quota = |kind, source| {
        format!(
            "{}{}",
            POLICY.replace("cpu: 2", "cpu: 9"),
            create_plimsoll_object(kind, "q", &format!("{{limit: 2, sources: [{source}]}}"))
        )
    };
    let requests = "{kind: Pod, path: '.spec.containers[*].resources.requests.cpu'}";
    assert_report(
        &create_quota("CustomQuota", requests),
        &DEPLOYMENT.replace("requests:", "limits:"),
        false,
        "2 of 3 pods: CustomQuota q is short of 250m total",
    );
    let replicas = "{apiVersion: apps/v1, kind: Deployment, path: .spec.replicas}";
    assert_report(
        &create_quota("GlobalCustomQuota", replicas),
        DEPLOYMENT,
        false,
        "does not fit: GlobalCustomQuota q is short of 1",
    );
    assert_report(
        &create_quota("CustomQuota", "{kind: Pod, path: .spec.nope, whenMissing: Refuse}"),
        DEPLOYMENT,
        false,
        "no new pods: failed quota",
    );
    assert_report(
        &create_quota("CustomQuota", "{kind: Pod, cel: '1 +'}"),
        DEPLOYMENT,
        false,
        "CustomQuota q is invalid: spec.sources[0].cel",
    );
}

#[test]
fn a_tenant_gives_its_namespaces_their_limits() {
    let create_member = |name| {
        format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{plimsoll.dev/tenant: sun}}}}}}\n"
        )
    };
    let create_tenant =
        |spec: &str| create_member("shop") + &create_plimsoll_object("Tenant", "sun", spec);
    let shared_quota = create_tenant("{rules: [{quota: [{name: cpu, hard: {requests.cpu: 2}}]}]}");
    assert_report(
        &shared_quota,
        DEPLOYMENT,
        false,
        "2 of 3 pods: GlobalResourceQuota sun-cpu is short of 250m",
    );
    let per_namespace_quota = create_tenant(
        "{resourceQuotas: {items: [{hard: {limits.cpu: 2}}]}, limitRanges: {items: [{limits: [{type: Container, default: {cpu: 1}}]}]}}",
    );
    assert_report(
        &per_namespace_quota,
        DEPLOYMENT,
        false,
        "2 of 3 pods: ResourceQuota plimsoll-tenant-",
    );
    let namespace_limit = create_tenant("{namespaceOptions: {quota: 1}}");
    assert_report(
        &namespace_limit,
        &create_member("spare"),
        false,
        "Namespace spare does not fit: Tenant sun may have 1 namespace\n",
    );
    let scoped = "{name: p, hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [low]}]}}";
    assert_report(
        &create_tenant(&format!(
            "{{priorityClasses: {{default: low}}, rules: [{{quota: [{scoped}]}}]}}"
        )),
        DEPLOYMENT,
        false,
        "1 of 3 pods",
    );
    assert_report(
        &create_tenant("{rules: [{quota: [{name: a, hard: {cpus: 1}}]}]}"),
        DEPLOYMENT,
        false,
        "Tenant sun is invalid: spec.rules[0].quota[0]",
    );
}

#[test]
fn autoscalers_are_validated_and_set_the_replicas() {
    let target = "{apiVersion: apps/v1, kind: Deployment, name: web}";
    let web = DEPLOYMENT.replace("  replicas: 3\n", "").replace("750m", "400m");
    let with_horizontal_autoscaler = |min_replicas| {
        let spec =
            format!("{{scaleTargetRef: {target}, minReplicas: {min_replicas}, maxReplicas: 9}}");
        format!(
            "{web}---\n{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: h}}, spec: {spec}}}"
        )
    };
    assert_report(
        POLICY,
        &with_horizontal_autoscaler(2),
        true,
        "at its autoscaler's maximum, has room for 5 of 9 pods",
    );
    assert_report(
        POLICY,
        &with_horizontal_autoscaler(6),
        false,
        "Deployment web has room for 5 of 6 pods",
    );
    let create_vertical_autoscaler = |name| {
        format!(
            "---\n{{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {{name: {name}}}, spec: {{targetRef: {target}}}}}\n"
        )
    };
    let both =
        format!("{web}{}{}", create_vertical_autoscaler("b"), create_vertical_autoscaler("a"));
    assert_report(
        POLICY,
        &both,
        false,
        "VerticalPodAutoscaler a is invalid: spec.targetRef: VerticalPodAutoscaler b acts on",
    );
}

#[test]
fn capsule_objects_are_converted() {
    let policy = POLICY.replace("plimsoll.dev/v1alpha1", "capsule.clastix.io/v1beta2");
    assert_report(&policy, DEPLOYMENT, false, "GlobalResourceQuota shop is short of 250m");
    let mistyped = policy.replace("4Gi", "4GB");
    assert_report(
        &mistyped,
        DEPLOYMENT,
        false,
        "policy.yaml:11: error: GlobalResourceQuota shop: not carried over",
    );
}

#[test]
fn installation_settings_decide_which_policies_apply() {
    let check_installation = |policy: &str, configure: fn(&mut ClusterModel)| {
        let mut model = create_model(policy, DEPLOYMENT).unwrap();
        configure(&mut model);
        model.compile_offline();
        evaluate_model(&mut model, false).unwrap()
    };
    assert!(check_installation(POLICY, |it| it.operator_namespace = Some("shop".into())).passes);
    assert!(!check_installation(POLICY, |it| it.operator_namespace = Some("other".into())).passes);

    let tenant = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {plimsoll.dev/tenant: sun}}}\n"
        .to_owned()
        + &create_plimsoll_object("Tenant", "sun", "{rules: [{quota: [{name: few, hard: {pods: 2}}]}]}");
    assert!(!check_installation(&tenant, |_| {}).passes);
    let without_tenancy = check_installation(&tenant, |it| it.is_tenancy_disabled = true);
    assert!(without_tenancy.passes && without_tenancy.policies.is_empty());
    assert_eq!(
        without_tenancy
            .diagnostics
            .iter()
            .find(|it| it.diagnostic.policy.is_some())
            .unwrap()
            .diagnostic
            .message,
        "Tenant sun limits nothing, as the cluster has tenancy off"
    );
}

#[test]
fn every_form_of_selector_finds_its_namespaces() {
    let create_selector =
        |operator: &str| format!("{{matchExpressions: [{{key: team, operator: {operator}}}]}}");
    for (selectors, applies) in [
        ("{}".into(), true),
        (create_selector("Exists"), true),
        (create_selector("In, values: [blog, shop]"), true),
        (create_selector("NotIn, values: [blog]"), true),
        (create_selector("NotIn, values: [shop]"), false),
        (create_selector("DoesNotExist"), false),
        (
            "{matchLabels: {team: blog}}, {matchLabels: {kubernetes.io/metadata.name: shop}}"
                .into(),
            true,
        ),
        ("{matchLabels: {team: shop, tier: paid}}".into(), false),
    ] {
        // With several quotas, namespaces are found through an index of their labels.
        for other_count in [0, 8] {
            let spec = "{namespaceSelectors: [{}], quota: {hard: {pods: 99}}}";
            let others = (0..other_count).map(|index| {
                create_plimsoll_object("GlobalResourceQuota", &format!("other-{index}"), spec)
            });
            let policy = POLICY.replace("{matchLabels: {team: shop}}", &selectors)
                + &String::from_iter(others);
            assert_eq!(run_check(&policy, DEPLOYMENT).unwrap().passes, !applies, "{selectors}");
        }
    }
}

#[test]
fn resource_quota_with_invalid_amount_fails() {
    let create_quota = |hard: &str| {
        format!(
            "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{{hard}}}}}}}"
        )
    };
    for amount in ["4GB", "n/a", "null", "''", "-1"] {
        let expected_text = "ResourceQuota q is invalid: spec.hard[requests.memory]";
        assert_report(
            &create_quota(&format!("requests.memory: {amount}")),
            DEPLOYMENT,
            false,
            expected_text,
        );
    }
    let namespaced = create_quota("pods: 9").replace("name: q", "name: q, namespace: shop");
    assert_eq!(run_check(&namespaced, DEPLOYMENT).unwrap().policies.len(), 1);
    assert_report(
        &create_quota("example.com/thing: 1"),
        DEPLOYMENT,
        true,
        "is ignored, as it is not a valid quota key",
    );
}
