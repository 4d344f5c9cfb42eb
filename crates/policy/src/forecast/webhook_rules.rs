//! The webhooks that warn about writes of workloads, autoscalers and namespaces, and that answer
//! UsageReviews.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{GROUP, TENANT_LABEL, VERSION, WorkloadKindRule};

use crate::common::administrator::build_service_account_check;
use crate::common::selector::{Selector, ValueSet};
use crate::forecast::{CostFunction, may_resource_create_pods};
use crate::objects::WorkloadKind;
use crate::objects::cost::{PODS, VOLUME_CLAIMS};
use crate::pool::Pool;
use crate::webhook_rules::{
    CREATE, MAX_SELECTOR_BYTES, WRITES, WebhookSpec, build_cluster_rule, build_rule,
    build_spec_change_condition, exclude_namespaces, partition_selectors,
    select_non_exempt_namespaces,
};
use crate::{pluralize_kind, split_group_resource};

/// These controllers make most writes of workloads, and nobody reads the warnings that they
/// receive.
const NOT_A_WORKLOAD_CONTROLLER: &str = "!(request.userInfo.username in ['system:kube-controller-manager', \
    'system:serviceaccount:kube-system:cronjob-controller', \
    'system:serviceaccount:kube-system:deployment-controller', \
    'system:serviceaccount:kube-system:horizontal-pod-autoscaler'])";

const MAX_CUSTOM_KINDS: usize = 256;
/// The maximum number of custom kinds summed over all webhooks, since each webhook repeats them.
const MAX_TOTAL_CUSTOM_KINDS: usize = 1024;

/// The namespaces in which a policy can prevent a workload from creating its pods.
#[derive(Default)]
pub struct LimitedNamespaces(Vec<Selector>);

impl LimitedNamespaces {
    pub fn add_quota(&mut self, cost_function: &CostFunction) {
        if cost_function.list_group_resources().any(|it| [PODS, VOLUME_CLAIMS].contains(&it)) {
            self.0.extend_from_slice(cost_function.selectors());
        }
    }

    pub fn add_pool(&mut self, pool: &Pool) {
        self.0.extend_from_slice(pool.selectors());
    }

    pub fn add_tenants(&mut self) {
        let mut selector = Selector::default();
        selector.require(TENANT_LABEL, &ValueSet::EXISTS);
        self.0.push(selector);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All of these webhooks fail open. Their selectors get a quarter of the size limit that quotas
    /// get.
    pub fn build_workload_webhooks(&self, exempt_namespaces: &[String]) -> Vec<WebhookSpec> {
        let rules = ["", "apps", "batch"].map(|group| {
            let kinds =
                WorkloadKind::ALL.into_iter().filter(|kind| kind.group_kind_plural().0 == group);
            let resources = kinds.flat_map(|kind| {
                let plural = kind.group_kind_plural().2;
                [plural.to_owned()]
                    .into_iter()
                    .chain(kind.has_replicas().then(|| format!("{plural}/scale")))
            });
            let resources: Vec<_> = resources.collect();
            let resources: Vec<_> = resources.iter().map(String::as_str).collect();
            build_rule(WRITES, group, "v1", &resources)
        });
        let mut rules = rules.to_vec();
        rules.push(build_rule(WRITES, "autoscaling", "v2", &["horizontalpodautoscalers"]));
        build_webhooks("workloads", self.list_selectors(exempt_namespaces), &rules)
    }

    /// The webhooks for the custom kinds that may create pods. `crd_names` are the names of all
    /// CRDs.
    pub fn build_custom_workload_webhooks<'a>(
        &self,
        exempt_namespaces: &[String],
        crd_names: impl IntoIterator<Item = &'a str>,
        declared: &[WorkloadKindRule],
    ) -> Vec<WebhookSpec> {
        let rank_crd = |name| {
            let (plural, group) = split_group_resource(name);
            let rule =
                declared.iter().find(|it| it.group == group && pluralize_kind(&it.kind) == plural);
            let is_candidate = rule.map_or_else(
                || may_resource_create_pods(group, plural),
                |it| !it.pod_sets.is_empty(),
            );
            is_candidate.then_some((
                rule.is_none() && name != "rollouts.argoproj.io",
                group,
                plural,
            ))
        };
        let mut kinds: Vec<_> = crd_names.into_iter().filter_map(rank_crd).collect();
        kinds.sort_unstable();
        kinds.truncate(MAX_CUSTOM_KINDS);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (_, group, plural) in &kinds {
            groups
                .entry(*group)
                .or_default()
                .extend([plural.to_string(), format!("{plural}/scale")]);
        }
        let to_rule = |(group, resources): (&&str, &Vec<String>)| {
            build_rule(WRITES, group, "*", &Vec::from_iter(resources.iter().map(String::as_str)))
        };
        let mut selectors =
            if kinds.is_empty() { Vec::new() } else { self.list_selectors(exempt_namespaces) };
        if selectors.len() * kinds.len() > MAX_TOTAL_CUSTOM_KINDS {
            selectors =
                exclude_namespaces(exempt_namespaces, Selector::default()).into_iter().collect();
        }
        build_webhooks("custom-workloads", selectors, &Vec::from_iter(groups.iter().map(to_rule)))
    }

    fn list_selectors(&self, exempt_namespaces: &[String]) -> Vec<LabelSelector> {
        let selectors =
            partition_selectors(&[], &self.0.iter().collect::<Vec<_>>(), MAX_SELECTOR_BYTES / 4);
        selectors
            .audited
            .into_iter()
            .filter_map(|it| exclude_namespaces(exempt_namespaces, it))
            .collect()
    }
}

fn build_webhooks(
    prefix: &str,
    selectors: Vec<LabelSelector>,
    rules: &[RuleWithOperations],
) -> Vec<WebhookSpec> {
    let not_a_controller =
        MatchCondition { name: "by-a-person".into(), expression: NOT_A_WORKLOAD_CONTROLLER.into() };
    let build_webhook = |(index, namespace_selector)| WebhookSpec {
        name: format!("{prefix}-{index}"),
        fail_closed: false,
        namespace_selector,
        rules: rules.to_vec(),
        match_conditions: vec![not_a_controller.clone(), build_spec_change_condition()],
    };
    selectors.into_iter().enumerate().map(build_webhook).collect()
}

/// The webhook for a change of a namespace's labels, and for an administrator's create with a
/// Tenant label. It fails open. `own_namespace` is the namespace that Plimsoll runs in.
pub fn build_namespace_webhook(own_namespace: &str, exempt_namespaces: &[String]) -> WebhookSpec {
    let expression = format!(
        "!{} && (oldObject == null \
         ? object.metadata.?labels[?'{TENANT_LABEL}'].hasValue() \
         && !object.metadata.?annotations[?'{GROUP}/created-by'].hasValue() \
         : object.metadata.?labels != oldObject.metadata.?labels)",
        build_service_account_check(own_namespace)
    );
    WebhookSpec {
        name: "namespace-warnings".into(),
        fail_closed: false,
        namespace_selector: select_non_exempt_namespaces(exempt_namespaces),
        rules: vec![build_cluster_rule(WRITES, ("", "v1"), &["namespaces"])],
        match_conditions: vec![MatchCondition { name: "changes-labels".into(), expression }],
    }
}

/// The webhook fails closed, so that no UsageReview is stored or returned without a status.
pub fn build_usage_review_webhook() -> WebhookSpec {
    WebhookSpec {
        name: "usage".into(),
        fail_closed: true,
        namespace_selector: LabelSelector::default(),
        rules: vec![build_rule(CREATE, GROUP, VERSION, &["usagereviews"])],
        match_conditions: Vec::new(),
    }
}
