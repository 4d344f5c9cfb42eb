//! Loads the objects that the release stored. README.md says how they were recorded.

use std::fs;

use crate::harness::*;

pub(super) const FIXTURES_DIRECTORY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/upgrade/v0.1.0");

pub(super) struct Fixture {
    pub object: Value,
}

impl Fixture {
    pub(super) fn get_kind(&self) -> &str {
        get_text(&self.object["kind"])
    }

    fn get_plural(&self) -> String {
        let kind = self.get_kind().to_lowercase();
        match kind.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with('s') => kind + "es",
            None => kind + "s",
        }
    }

    pub(super) fn get_api_path(&self) -> String {
        let (version, metadata) = (get_text(&self.object["apiVersion"]), &self.object["metadata"]);
        let root = if version.contains('/') { "apis" } else { "api" };
        let scope = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
        let (plural, name) = (self.get_plural(), get_text(&metadata["name"]));
        format!("/{root}/{version}{}/{plural}/{name}", scope.unwrap_or_default())
    }

    fn get_etcd_key(&self) -> String {
        let is_custom = get_text(&self.object["apiVersion"]).starts_with("plimsoll.dev/");
        let (metadata, plural) = (&self.object["metadata"], self.get_plural());
        let group = if is_custom { "plimsoll.dev" } else { "" };
        let segments = [
            "/registry",
            group,
            &plural,
            get_text(&metadata["namespace"]),
            get_text(&metadata["name"]),
        ];
        Vec::from_iter(segments.into_iter().filter(|segment| !segment.is_empty())).join("/")
    }
}

/// Returns the objects as they were written to etcd.
pub(super) async fn load_fixtures(cluster: &Cluster) -> Result<Vec<Fixture>> {
    let objects: Vec<Value> =
        serde_json::from_slice(&fs::read(format!("{FIXTURES_DIRECTORY}/objects.json"))?)?;
    let chart_role = cluster.api.get(OPERATOR_ROLE).await?;
    let (mut fixtures, mut last_version) = (Vec::new(), 0);
    for mut object in objects {
        let metadata = object["metadata"].as_object_mut().context("a fixture has no metadata")?;
        let version = metadata.remove("resourceVersion").unwrap_or_default();
        last_version = get_text(&version).parse::<u64>()?.max(last_version);
        let owners = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut);
        for owner in owners.into_iter().flatten().filter(|owner| owner["kind"] == "ClusterRole") {
            owner["uid"] = chart_role["metadata"]["uid"].clone();
        }
        fixtures.push(Fixture { object });
    }
    // The ledgers contain resource versions, so etcd's revision must be past them, as in an
    // upgraded cluster.
    while put_etcd_value(cluster, "/revision-padding", "").await? < last_version {}
    for fixture in &fixtures {
        put_etcd_value(cluster, &fixture.get_etcd_key(), &fixture.object.to_string()).await?;
    }
    Ok(fixtures)
}

/// Fails unless `actual` has every field of `expected`. It may have more.
pub(super) fn assert_has_fields(actual: &Value, expected: &Value, path: &str) -> Result<()> {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().try_for_each(|(name, value)| {
            assert_has_fields(&actual[name], value, &format!("{path}.{name}"))
        }),
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual.iter().zip(expected).enumerate().try_for_each(|(index, (actual, expected))| {
                assert_has_fields(actual, expected, &format!("{path}[{index}]"))
            })
        }
        _ => ensure_equal(actual, expected).with_context(|| path.to_owned()),
    }
}

pub(super) struct Upgrade {
    pub cluster: Cluster,
    pub fixtures: Vec<Fixture>,
}

impl Upgrade {
    /// Waits until the fields at `pointers` of each fixture of `kinds` have their recorded values.
    pub(super) async fn wait_for_recorded_fields(
        &self,
        kinds: &[&str],
        pointers: &[&str],
    ) -> Result<()> {
        for kind in kinds {
            let fixtures = Vec::from_iter(self.fixtures.iter().filter(|it| it.get_kind() == *kind));
            ensure!(!fixtures.is_empty(), "there is no fixture of kind {kind}");
            for fixture in fixtures {
                let path = fixture.get_api_path();
                wait_until(async || {
                    let stored = self.cluster.api.get(&path).await?;
                    pointers.iter().try_for_each(|pointer| {
                        let [actual, expected] = [&stored, &fixture.object]
                            .map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
                        assert_has_fields(actual, expected, &format!("{path} {pointer}"))
                    })
                })
                .await?;
            }
        }
        Ok(())
    }
}

impl ClusterFixture for Upgrade {
    fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
