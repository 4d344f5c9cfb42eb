use std::sync::Arc;

use plimsoll_api::{ClassDefaults, Mode};
use serde_json::{Value, json};

use super::*;
use crate::autoscaler::{
    Autoscaler, HorizontalAutoscaler, Kind, MAX_PEERS, NodeSize, Rules, TargetLookup,
};
use crate::forecast::{self, AdmissionContext};
use crate::objects::{LimitRange, Target, WorkloadKind};
use crate::overcommit::{self, ClassSet};
use crate::quota::standard::Quota;
use crate::tenant::Tenant;
use crate::testing::{assert_contains, compile_valid_quota, decode};
use crate::{ClusterSettings, Labels};

/// A view in which every namespace has the same objects.
#[derive(Default)]
struct FakeView {
    settings: ClusterSettings,
    classes: ClassSet,
    autoscalers: Vec<Arc<Autoscaler>>,
    quotas: Vec<Quota>,
}

impl ClusterView for FakeView {
    fn get_settings(&self) -> &ClusterSettings {
        &self.settings
    }

    fn get_overcommit_classes(&self, _: &str) -> &ClassSet {
        &self.classes
    }

    fn list_limit_ranges(&self, _: &str) -> impl Iterator<Item = Arc<LimitRange>> {
        std::iter::empty()
    }

    fn list_vertical_autoscalers(&self, _: &str, target: &Target) -> Vec<Arc<Autoscaler>> {
        self.autoscalers.iter().filter(|it| it.target.matches(target)).cloned().collect()
    }

    fn list_horizontal_autoscalers(&self, _: &str, _: &Target) -> Vec<Arc<HorizontalAutoscaler>> {
        Vec::new()
    }

    fn find_workload(&self, _: &str, _: &Target) -> TargetLookup {
        TargetLookup::Unknown
    }

    fn get_node_sizes(&self) -> Arc<[NodeSize]> {
        Arc::default()
    }

    fn visit_enforced_quotas(&self, _: &str, mut visit: impl FnMut(&'static str, &Quota)) {
        self.quotas.iter().for_each(|quota| visit("GlobalResourceQuota", quota));
    }
}

fn build_view_with_default_class() -> FakeView {
    let spec = json!({"cpuOvercommit": 0.5, "memoryOvercommit": 1, "isDefault": true});
    let class =
        overcommit::Class::compile(&decode(&json!({"metadata": {"name": "dense"}, "spec": spec})));
    FakeView {
        settings: ClusterSettings::new("plimsoll", &Default::default()),
        classes: ClassSet::new([Arc::new(class)], Default::default()),
        ..FakeView::default()
    }
}

fn build_autoscaler(name: &str, target: &str, mut spec: Value) -> Autoscaler {
    spec["targetRef"] = json!({"kind": "Deployment", "name": target});
    let object = json!({"metadata": {"name": name}, "spec": spec});
    Autoscaler::from_object(Kind::Upstream, &decode(&object))
}

fn build_tenant(spec: Value) -> Tenant {
    Tenant::compile(&decode(&json!({"name": "a"})), &decode(&spec))
}

#[test]
fn an_exempt_namespace_gets_no_overcommit_class_even_with_unknown_labels() {
    let (view, labels) = (build_view_with_default_class(), Labels::default());
    let has_class = |namespace, labels| {
        select_overcommit_class(&view, namespace, labels, &Default::default())
            .map(|selection| selection.class.is_some())
    };
    assert_eq!(has_class("shop", Some(&labels)), Some(true));
    assert_eq!(has_class("shop", None), None);
    assert_eq!(has_class("kube-system", Some(&labels)), Some(false));
    assert_eq!(has_class("plimsoll", None), Some(false));
}

#[test]
fn a_pod_context_has_a_bounded_number_of_autoscalers() {
    let autoscaler = Arc::new(build_autoscaler("web", "web", json!({})));
    let autoscalers = vec![autoscaler; MAX_PEERS + 1];
    let view = FakeView { autoscalers, ..FakeView::default() };
    let count_autoscalers = |name| {
        let owners = [WorkloadKind::Deployment.to_target(name)];
        build_pod_context(&view, "shop", &owners).autoscalers.len()
    };
    assert_eq!([count_autoscalers("web"), count_autoscalers("api")], [MAX_PEERS, 0]);
}

#[test]
fn an_autoscaler_is_validated_against_quotas_and_the_overcommit_class() {
    let quota = compile_valid_quota(json!([{}]), json!({"hard": {"requests.cpu": 1}}));
    let view = FakeView { quotas: vec![quota], ..build_view_with_default_class() };
    let policies = json!([{"containerName": "app", "minAllowed": {"cpu": 2}}]);
    let new =
        build_autoscaler("web", "web", json!({"resourcePolicy": {"containerPolicies": policies}}));
    let update = AutoscalerUpdate::new(&view, "shop", Some(&Labels::default()), None, &new);
    let warnings = update.evaluate(&Rules::default(), &new).warnings.join("\n");
    assert_contains(&warnings, "above requests.cpu of GlobalResourceQuota limit, 1");
    assert_contains(&warnings, "OvercommitClass dense");
}

#[test]
fn an_update_is_denied_only_for_an_overlap_that_the_stored_autoscaler_lacks() {
    let other = Arc::new(build_autoscaler("other", "web", json!({})));
    let view = FakeView { autoscalers: vec![other], ..FakeView::default() };
    let new = build_autoscaler("own", "web", json!({}));
    let list_errors = |old_target| {
        let old = build_autoscaler("own", old_target, json!({}));
        let update = AutoscalerUpdate::new(&view, "shop", None, Some(&old), &new);
        update.evaluate(&Rules::default(), &new).errors
    };
    assert_eq!(list_errors("web"), []);
    assert_contains(&list_errors("api")[0].message, "other acts on Deployment web");
}

#[test]
fn a_horizontal_autoscaler_is_validated_against_the_vertical_ones_of_its_target() {
    let vertical = Arc::new(build_autoscaler("web", "web", json!({})));
    let view = FakeView { autoscalers: vec![vertical], ..FakeView::default() };
    let list_warnings = |target: &str| {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": target}});
        let new = HorizontalAutoscaler::from_object(&decode(&json!({"spec": spec})));
        validate_horizontal_autoscaler(&view, &Rules::default(), "shop", None, None, &new).warnings
    };
    assert_contains(&list_warnings("web")[0], "sets its cpu request");
    assert!(list_warnings("api").is_empty());
}

#[test]
fn a_namespace_context_prefers_the_tenants_classes_and_skips_overcommit_if_exempt() {
    let (view, labels) = (build_view_with_default_class(), Labels::default());
    let tenant = build_tenant(json!({"storageClasses": {"default": "fast"}}));
    let cluster_defaults: ClassDefaults =
        decode(&json!({"storageClass": "standard", "priorityClass": "normal"}));
    let build_context = |namespace, tenant| {
        let input = ForecastInput {
            namespace,
            labels: &labels,
            cluster_defaults: &cluster_defaults,
            admission: AdmissionContext { tenant, ..AdmissionContext::default() },
            keeps_objects: false,
        };
        build_namespace_context(&view, input, None)
    };
    let member = build_context("shop", Some(&tenant));
    assert_eq!(member.class_defaults.storage_class, "fast");
    assert_eq!(member.class_defaults.priority_class, "normal");
    assert!(member.overcommit_classes.is_some());
    let exempt = build_context("kube-system", None);
    assert_eq!(*exempt.class_defaults, cluster_defaults);
    assert!(exempt.overcommit_classes.is_none());
}

#[test]
fn the_namespace_limit_reports_audit_if_the_cluster_is_in_audit() {
    let tenant = build_tenant(json!({"namespaceOptions": {"quota": 3}}));
    for mode in [Mode::Enforce, Mode::Audit] {
        let settings = ClusterSettings { mode, ..ClusterSettings::default() };
        let usage = build_namespace_limit_usage(&settings, &tenant, 2);
        assert_eq!(
            (usage.mode, usage.limits[0].hard, usage.limits[0].used),
            (mode, 3.into(), 2.into())
        );
    }
}

#[test]
fn replica_bounds_apply_only_to_a_scalable_workload_with_replicas() {
    let bounds = ReplicaBounds::from_spec(&json!({"minReplicas": 2, "maxReplicas": 5})).unwrap();
    let object = json!({"spec": {"template": {"spec": {"containers": [{"name": "app"}]}}}});
    let clamp = |kind, replicas| {
        bounds.clamp_replicas(&forecast::Workload::from_json(kind, &object).unwrap(), replicas)
    };
    let counts = [0, 1, 3, 9].map(|replicas| clamp(WorkloadKind::Deployment, replicas));
    assert_eq!(counts, [None, Some(2), Some(3), Some(5)]);
    assert_eq!(clamp(WorkloadKind::DaemonSet, 3), None);
    let error = ReplicaBounds::from_spec(&json!({"maxReplicas": "many"})).unwrap_err();
    assert_eq!(error.path, "spec.maxReplicas");
}
