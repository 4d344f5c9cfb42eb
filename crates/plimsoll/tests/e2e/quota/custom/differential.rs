//! Evaluates random CEL expressions in a custom quota and in the API server, and compares them.

use std::collections::BTreeMap;

use fastrand::Rng;
use plimsoll_policy::quota::custom::{EvaluationError, Quota};
use plimsoll_sandbox::{Options, Sandbox};

use crate::harness::*;

const GRAMMAR: &str = include_str!("cel_grammar.txt");
const CASE_COUNT: usize = 1500;
const CASES_PER_POLICY: usize = 25;
/// The API server's message when a `messageExpression` fails.
const EVALUATION_ERROR: &str = "evaluation error";
/// The root of each case in turn, which converts a value of the grammar to a string.
const STRING_CONVERSIONS: [&str; 11] = [
    "string($B)",
    "string($B)",
    "string($I)",
    "string($I)",
    "string($U)",
    "string($D)",
    "$S",
    "$S",
    "'%x'.format([$Y])",
    "$W.join('|')",
    "'%s'.format([dyn($L)])",
];

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![async_test!(cel_evaluates_as_in_the_api_server)]
}

/// Replaces each placeholder in `template` with an expression of at most `depth` more levels.
fn expand_template(template: &str, depth: usize, random: &mut Rng) -> String {
    let is_placeholder = |part: &str| part.starts_with(|c: char| c.is_ascii_uppercase());
    let mut parts = template.split('$');
    let mut expression = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if !is_placeholder(part) {
            expression.extend(["$", part]);
            continue;
        }
        let (type_letter, rest) = part.split_at(1);
        let productions: Vec<_> = (GRAMMAR.lines())
            .filter_map(|line| line.strip_prefix(type_letter)?.strip_prefix(' '))
            .filter(|production| depth > 0 || !production.split('$').skip(1).any(is_placeholder))
            .collect();
        let production = productions[random.usize(..productions.len())];
        let inner_depth = random.usize(..depth.max(1));
        expression.extend([&expand_template(production, inner_depth, random), rest]);
    }
    expression
}

fn build_case_pod(case_index: usize) -> Object {
    build_pod("default")
        .named(&format!("case-{case_index}"))
        .label("batch", &(case_index / CASES_PER_POLICY).to_string())
        .label("tier", "paid")
        .with("metadata/annotations/since", "2020-01-01T00:00:00Z")
        .with("spec/priority", 0)
        .with(
            "spec/containers",
            json!([
                {"name": "app", "image": "r/app:1", "resources": {"requests": {"memory": "64Mi"}}},
                {"name": "log", "image": "r/log:2"},
            ]),
        )
}

/// Installs a policy that denies the pod of each case, with its expression as the message. Returns
/// the indices of the cases that the API server does not compile.
async fn install_policy(
    api: &ApiClient,
    batch_index: usize,
    expressions: &[String],
) -> Result<Vec<usize>> {
    let name = format!("batch-{batch_index}");
    let build_validation = |(offset, expression): (usize, &String)| {
        let case_index = batch_index * CASES_PER_POLICY + offset;
        json!({
            "expression": format!("object.metadata.name != 'case-{case_index}'"),
            "messageExpression": format!("strings.quote({expression})"),
            "message": EVALUATION_ERROR,
        })
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let mut policy = Object::new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
        .named(&name)
        .with("spec/matchConstraints/resourceRules", json!([rule]))
        .with("spec/matchConstraints/objectSelector/matchLabels/batch", batch_index.to_string())
        .with(
            "spec/validations",
            Value::from_iter(expressions.iter().enumerate().map(build_validation)),
        );
    let (response, mut rejected_cases) = (api.try_create(&policy).await?, Vec::new());
    if response.code == 422 {
        // The API server evaluates conversions of constants as it compiles, even in dead code.
        for cause in get_items(&response.body["details"]["causes"]) {
            let message = get_text(&cause["message"]);
            let evaluation_errors = ["instantiation failed", "invalid timestamp argument"];
            ensure!(evaluation_errors.iter().any(|part| message.contains(part)), "{message}");
            let offset = get_text(&cause["field"]).split(['[', ']']).nth(1).context("no index")?;
            rejected_cases.push(batch_index * CASES_PER_POLICY + offset.parse::<usize>()?);
            policy = policy.with(&format!("spec/validations/{offset}/messageExpression"), "");
        }
        api.create(&policy).await?;
    } else {
        response.ensure_admitted()?;
    }
    let binding =
        Object::new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding")
            .named(&name)
            .with("spec", json!({"policyName": name, "validationActions": ["Deny"]}));
    api.create(&binding).await.map(|_| rejected_cases)
}

/// Returns the result of a case as a string literal, or `None` for an evaluation error.
async fn evaluate_on_server(api: &ApiClient, case_index: usize) -> Result<Option<String>> {
    wait_until(async || {
        let response = api.dry_run(&build_case_pod(case_index)).await?;
        let parts = response.message().split_once("denied request: ");
        let (_, message) = parts.with_context(|| format!("no denial: {response:?}"))?;
        Ok((message != EVALUATION_ERROR).then(|| message.to_owned()))
    })
    .await
}

/// Evaluates `selector` on `object` in a custom quota. The outer error is a compile error.
fn evaluate_in_quota(selector: &str, object: &Value) -> Result<Result<bool, EvaluationError>> {
    let source =
        json!({"kind": "Pod", "op": "count", "selectors": [{"celExpressions": [selector]}]});
    let spec = serde_json::from_value(json!({"limit": 1, "sources": [source]}))?;
    let (quota, errors) = Quota::compile("", "cap", &spec);
    ensure!(errors.is_empty(), "{selector}: {errors:?}");
    let evaluation = quota.evaluate_object(object);
    Ok(evaluation.error.map_or(Ok(evaluation.is_matched), |problem| Err(problem.cause)))
}

async fn cel_evaluates_as_in_the_api_server() -> Result<()> {
    let seed = read_seed(1)?;
    let mut random = Rng::with_seed(seed);
    let templates = STRING_CONVERSIONS.iter().cycle().take(CASE_COUNT);
    let expressions: Vec<_> = templates.map(|it| expand_template(it, 4, &mut random)).collect();

    let _cpu_permit = acquire_shared_cpu().await?;
    let sandbox = Sandbox::start(Options {
        node_count: 0,
        essential_controllers_only: true,
        ..Options::default()
    })
    .await?;
    let api = ApiClient::new(sandbox.client());
    let mut rejected_cases = Vec::new();
    for (batch_index, batch) in expressions.chunks(CASES_PER_POLICY).enumerate() {
        rejected_cases.extend(install_policy(&api, batch_index, batch).await?);
    }
    let (mut mismatches, mut error_count) = (BTreeMap::new(), 0);
    let cases = expressions.iter().enumerate();
    for (case_index, expression) in cases.filter(|(index, _)| !rejected_cases.contains(index)) {
        let expected = evaluate_on_server(&api, case_index).await?;
        let selector = format!("{expression} == {}", expected.as_deref().unwrap_or("''"));
        let actual = evaluate_in_quota(&selector, &build_case_pod(case_index).json)?;
        error_count += usize::from(expected.is_none());
        if actual.ok() != expected.as_ref().map(|_| true)
            && actual != Err(EvaluationError::TooCostly)
        {
            let mismatch = format!("{expression}\n  expected {expected:?}, equal: {actual:?}");
            mismatches.insert((expression.len(), case_index), mismatch);
        }
    }
    log_line!("{error_count} expressions are errors, and {} do not compile", rejected_cases.len());
    ensure!(rejected_cases.len() < CASE_COUNT / 5, "{rejected_cases:?} do not compile");
    ensure!((1..CASE_COUNT / 2).contains(&error_count), "{error_count} expressions are errors");
    ensure!(mismatches.is_empty(), "{}", Vec::from_iter(mismatches.into_values()).join("\n"));
    Ok(())
}
