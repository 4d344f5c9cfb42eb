//! Waits for the operator's effects: conditions, fields, Events and observed configuration.

use plimsoll_operator::names::REPLICA_LEASE_PREFIX;

use super::*;

/// Waits until `condition` has `reason` at the current generation, and returns its message.
pub(crate) async fn wait_for_reason(
    cluster: &Cluster,
    object: &Object,
    condition: &str,
    reason: &str,
) -> Result<String> {
    wait_until(async || {
        let stored = cluster.api.get(&object.path()).await?;
        let status = &stored["status"];
        let matching = get_items(&status["conditions"]).iter().find(|it| it["type"] == condition);
        let is_current = status["observedGeneration"] == stored["metadata"]["generation"];
        let matching = matching.filter(|it| is_current && it["reason"] == reason);
        let matching =
            matching.with_context(|| format!("{} should be {reason}: {status}", object.name()))?;
        Ok(get_text(&matching["message"]).into())
    })
    .await
}

/// Waits until the field at `path` equals `expected`. An absent field equals null.
pub(crate) async fn wait_for_field(
    cluster: &Cluster,
    object: &Object,
    path: &str,
    expected: Value,
) -> Result<()> {
    wait_until(async || {
        let stored = cluster.api.get(&object.path()).await?;
        let actual = stored.pointer(&format!("/{path}")).unwrap_or(&Value::Null);
        ensure_equal(actual, &expected).with_context(|| format!("{path} of {}", object.path()))
    })
    .await
}

pub(crate) async fn wait_for_deletion(cluster: &Cluster, object: &Object) -> Result<()> {
    wait_until(async || cluster.api.ensure_absent(&object.path()).await).await
}

impl Cluster {
    /// Waits until the `Ready` condition of `policy` has `reason` and `message` at the current
    /// generation. Returns the status.
    pub(crate) async fn wait_for_condition(
        &self,
        policy: &Object,
        reason: &str,
        message: &str,
    ) -> Result<Value> {
        let name = policy.name();
        wait_until(async || {
            let mut stored = self.api.get(&policy.path()).await?;
            let status = stored["status"].take();
            let condition = &status["conditions"][0];
            ensure!(
                status["observedGeneration"] == stored["metadata"]["generation"]
                    && condition["reason"] == reason
                    && (condition["status"] == "True") == (reason == "Succeeded")
                    && get_text(&condition["message"]).contains(message),
                "{name} should be {reason} {message:?}: {status}"
            );
            Ok(status)
        })
        .await
    }

    pub(crate) async fn create_ready_class(&self, class: &Object) -> Result<()> {
        self.api.create(class).await?;
        self.wait_for_condition(class, "Succeeded", "").await.map(drop)
    }

    /// Replaces the PlimsollConfiguration's spec, and waits until every replica has observed it.
    pub(crate) async fn replace_configuration(&self, spec: Value) -> Result<()> {
        let mut desired = build_configuration(spec);
        let stored = match self.api.get(&desired.path()).await {
            Ok(old) => {
                desired.json["metadata"] = old["metadata"].clone();
                self.api
                    .send_json(http::Method::PUT, &desired.path(), &desired.json)
                    .await?
                    .ensure_admitted()?
            }
            Err(_) => self.api.create(&desired).await?,
        };
        let parse_version = |value: &Value| get_text(value).parse::<u64>().unwrap_or_default();
        let version = parse_version(&stored["metadata"]["resourceVersion"]);
        wait_until(async || {
            let leases = self.api.list(&get_leases_path()).await?;
            let current_leases = leases.iter().filter(|lease| {
                let metadata = &lease["metadata"];
                get_text(&metadata["name"]).starts_with(REPLICA_LEASE_PREFIX)
                    && !lease["spec"]["holderIdentity"].is_null()
                    && parse_version(&metadata["annotations"]["plimsoll.dev/seen-configuration"])
                        >= version
            });
            ensure_equal(current_leases.count(), self.replicas.len())
        })
        .await
    }

    /// Lists Plimsoll's Events in `namespace`, each as `NAME REASON: NOTE`.
    pub(crate) async fn list_events(&self, namespace: &str) -> Result<Vec<String>> {
        let events =
            self.api.list(&format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events")).await?;
        let own_events =
            events.iter().filter(|event| event["reportingController"] == "plimsoll.dev/operator");
        let format_event = |event: &Value| {
            format!(
                "{} {}: {}",
                get_text(&event["regarding"]["name"]),
                get_text(&event["reason"]),
                get_text(&event["note"])
            )
        };
        Ok(own_events.map(format_event).collect())
    }

    pub(crate) async fn wait_for_event(&self, namespace: &str, expected_text: &str) -> Result<()> {
        wait_until(async || {
            ensure_contains(&self.list_events(namespace).await?.join("\n"), expected_text)
        })
        .await
    }

    /// Restarts every replica, and fails if the new replicas write anything except Leases before
    /// `is_done` passes.
    pub(crate) async fn ensure_restart_writes_nothing(
        &mut self,
        is_done: impl AsyncFn(&Self) -> Result<()>,
    ) -> Result<()> {
        let replica_count = self.replicas.len();
        while !self.replicas.is_empty() {
            self.stop_replica(0).await?;
        }
        self.add_replicas(replica_count).await?;
        wait_until(async || is_done(self).await).await?;
        for replica in &self.replicas {
            let mut writes = replica.proxy()?.requests();
            writes.retain(|it| it.is_stored_write() && it.resource != "leases");
            ensure!(writes.is_empty(), "a restart wrote: {writes:?}");
        }
        Ok(())
    }
}
