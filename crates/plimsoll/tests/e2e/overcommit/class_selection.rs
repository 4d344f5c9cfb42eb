//! Validation of OvercommitClasses, and the selection of a pod's class.

use super::support::*;
use crate::harness::*;

fn with_class_label(pod: Object, class: &str) -> Object {
    pod.label(CLASS_LABEL, class)
}

pub(super) async fn an_invalid_class_or_configuration_is_rejected_with_every_error(
    cluster: &mut Cluster,
) -> Result<()> {
    let spec =
        json!({"cpuOvercommit": 1.5, "memoryOvercommit": 0.33333, "excludedNamespaces": "(kube"});
    let denial =
        cluster.api.try_create(&build_overcommit_class("faulty").with("spec", spec)).await?;
    denial.ensure_invalid(r#"spec.cpuOvercommit: "1.5" is not from 0.0001 to 1"#)?;
    denial.ensure_invalid(
        r#"spec.memoryOvercommit: "0.33333" has more than four decimals; use 0.3333"#,
    )?;
    denial.ensure_invalid(
        r#"spec.excludedNamespaces: "(kube" is not a regular expression: unclosed group"#,
    )?;
    ensure_equal(get_items(&denial.body["details"]["causes"]).len(), 3)?;

    let selector = json!({"matchExpressions": [{"key": "team", "operator": "Near"}]});
    let restriction = json!({"namespaceSelector": selector, "allowedClasses": ["a"]});
    let invalid = build_configuration(
        json!({"overcommit": {"classLabel": "a b", "restrictions": [restriction]}}),
    );
    let denial = cluster.api.dry_run(&invalid).await?;
    denial.ensure_invalid("spec.overcommit.classLabel: \"a b\" is not a label key")?;
    denial.ensure_invalid("restrictions[0].namespaceSelector.matchExpressions[0].operator")
}

pub(super) async fn class_precedence_is_pod_then_namespace_then_default(
    cluster: &mut Cluster,
) -> Result<()> {
    wait_for_requests(cluster, &build_pod_with_cpu_limit("default", "1"), "1 -").await?;
    let default_class = build_overcommit_class("usual")
        .with("spec/cpuOvercommit", 0.1)
        .with("spec/isDefault", true);
    cluster
        .create_ready_class(
            &default_class.clone().with("spec/excludedNamespaces", "^dense$|public"),
        )
        .await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("default", "1"), "100m -").await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("dense", "1"), "200m -").await?;
    wait_for_requests(
        cluster,
        &with_class_label(build_pod_with_cpu_limit("dense", "1"), "half"),
        "500m -",
    )
    .await?;
    Ok(())
}

pub(super) async fn excluded_and_exempt_namespaces_get_no_class(
    cluster: &mut Cluster,
) -> Result<()> {
    wait_for_requests(
        cluster,
        &with_class_label(build_pod_with_cpu_limit("dense", "1"), "usual"),
        "1 -",
    )
    .await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("kube-public", "1"), "1 -").await?;
    wait_for_requests(
        cluster,
        &with_class_label(build_pod_with_cpu_limit("kube-system", "1"), "half"),
        "1 -",
    )
    .await?;
    Ok(())
}

pub(super) async fn only_one_class_is_the_default(cluster: &mut Cluster) -> Result<()> {
    let default_class = build_overcommit_class("usual")
        .with("spec/cpuOvercommit", 0.1)
        .with("spec/isDefault", true);
    let default_conflict = "spec.isDefault: OvercommitClass usual is the default already";
    cluster
        .api
        .try_create(&default_class.clone().named("second"))
        .await?
        .ensure_invalid(default_conflict)?;
    let build_default_patch = |is_default| json!({"spec": {"isDefault": is_default}});
    cluster
        .api
        .try_patch(&build_overcommit_class("half").path(), build_default_patch(true))
        .await?
        .ensure_invalid(default_conflict)?;
    for (name, is_default) in [("usual", false), ("half", true), ("half", false), ("usual", true)] {
        cluster
            .api
            .patch(&build_overcommit_class(name).path(), build_default_patch(is_default))
            .await?;
    }
    cluster.wait_for_condition(&default_class, "Succeeded", "Enforced").await.map(drop)
}

pub(super) async fn deleting_a_class_warns_of_its_pods_and_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    create_class_and_namespace(cluster, build_overcommit_class("doomed")).await?;
    let pod = with_class_label(build_pod_with_cpu_limit("doomed", "1"), "doomed");
    cluster.api.create(&pod.clone().named("old")).await?;
    let deleted = cluster.api.try_delete(&build_overcommit_class("doomed").path()).await?;
    deleted.ensure_warning("pods name it, and their replacements will be denied")?;
    deleted.ensure_warning("will not be scaled in the namespaces that name it: doomed")?;
    Ok(())
}

pub(super) async fn a_missing_class_denies_a_labelled_pod_and_warns_in_a_labelled_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let pod = with_class_label(build_pod_with_cpu_limit("doomed", "1"), "doomed");
    let expected_message =
        r#"names OvercommitClass "doomed", which does not exist. Remove the label, or name one of"#;
    cluster.api.wait_for_denial(&pod, expected_message).await?;
    let unscaled =
        wait_for_requests(cluster, &build_pod_with_cpu_limit("doomed", "1"), "1 -").await?;
    unscaled.ensure_warning(r#"requests are not scaled: OvercommitClass "doomed""#)?;
    ensure_equal(format_annotations(&unscaled.body), "")?;
    let raised_limit = [("/containers/0/resources/limits/cpu", "2")];
    resize_pod(cluster, &pod.clone().named("old"), "", &raised_limit)
        .await?
        .ensure_warning("does not exist")?;
    Ok(())
}

pub(super) async fn a_new_class_applies_before_the_watch_delivers_it(
    cluster: &mut Cluster,
) -> Result<()> {
    let pod = with_class_label(build_pod_with_cpu_limit("doomed", "1"), "doomed");
    let proxy = cluster.replicas[0].proxy()?;
    proxy.stall_watches("overcommitclasses", true);
    cluster.api.create(&build_overcommit_class("doomed")).await?;
    ensure_equal(
        format_first_requests(&cluster.api.dry_run(&pod).await?.ensure_admitted()?),
        "200m -",
    )?;
    proxy.clear_faults();
    cluster.wait_for_condition(&build_overcommit_class("doomed"), "Succeeded", "").await.map(drop)
}

pub(super) async fn a_restriction_overrides_class_labels(cluster: &mut Cluster) -> Result<()> {
    cluster.sandbox.create_namespace("bound", &[(CLASS_LABEL, "no-such-class")]).await?;
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "bound"}});
    let build_restriction_spec = |classes: &[&str]| {
        build_fail_closed_spec(
            json!({"restrictions": [{"namespaceSelector": selector, "allowedClasses": classes}]}),
        )
    };
    cluster.replace_configuration(build_restriction_spec(&["half", "dense"])).await?;
    let pod = build_pod_with_cpu_limit("bound", "1");
    wait_for_requests(cluster, &pod, "500m -")
        .await?
        .ensure_warning("the namespace may not use OvercommitClass")?;
    wait_for_requests(cluster, &with_class_label(pod.clone(), "dense"), "200m -").await?;
    let denial = cluster.api.dry_run(&with_class_label(pod.clone(), "bytes")).await?;
    denial.ensure_denied(
        "which namespace bound may not use. Remove the label, or name one of these: dense, half.",
    )?;
    wait_for_requests(
        cluster,
        &with_class_label(build_pod_with_cpu_limit("dense", "1"), "bytes"),
        "1 -",
    )
    .await?;

    cluster.replace_configuration(build_restriction_spec(&["half", "usual"])).await?;
    wait_for_requests(cluster, &pod, "100m -").await?;
    let misspelt = build_configuration(build_restriction_spec(&["hafl"]));
    cluster
        .api
        .dry_run_patch(&misspelt.path(), &misspelt.json)
        .await?
        .ensure_warning(r#"no OvercommitClass is named "hafl""#)
}

pub(super) async fn the_label_key_can_be_changed(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&build_overcommit_class("usual").path()).await?;
    cluster
        .replace_configuration(build_fail_closed_spec(json!({"classLabel": "example.com/density"})))
        .await?;
    wait_for_requests(
        cluster,
        &build_pod_with_cpu_limit("default", "1").label("example.com/density", "half"),
        "500m -",
    )
    .await?;
    wait_for_requests(
        cluster,
        &with_class_label(build_pod_with_cpu_limit("dense", "1"), "half"),
        "1 -",
    )
    .await?;
    cluster.replace_configuration(build_fail_closed_spec(json!({}))).await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("dense", "1"), "200m -").await.map(drop)
}
