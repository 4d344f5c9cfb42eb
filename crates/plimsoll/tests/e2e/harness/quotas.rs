//! Creates teams and GlobalResourceQuotas, and waits for their status and metrics. A team is the
//! namespaces with one value of the label `team`.

use plimsoll_quantity::Quantity;
use plimsoll_sandbox::Load;

use super::*;

impl Cluster {
    /// Creates the namespaces `NAME-0`, `NAME-1` and so on, labelled `team=NAME`, and waits for
    /// their default service accounts.
    pub(crate) async fn create_team(
        &self,
        name: &str,
        namespace_count: usize,
    ) -> Result<Vec<String>> {
        let names: Vec<_> = (0..namespace_count).map(|index| format!("{name}-{index}")).collect();
        let build_call =
            |index: usize| build_namespace(&names[index]).label("team", name).to_create_call();
        for response in
            Load::new(8, namespace_count).run(self.sandbox.endpoint(), build_call).await?
        {
            ensure!(response.is_success(), "{}", response.message);
        }
        for name in &names {
            let service_account_path = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
            wait_until(async || self.api.get(&service_account_path).await).await?;
        }
        Ok(names)
    }

    /// Creates `quota`, and returns its status once it is Ready.
    pub(crate) async fn create_ready_quota(&self, quota: &Object) -> Result<Value> {
        self.api.create(quota).await?;
        self.wait_for_quota_ready(quota.name()).await
    }

    /// Creates a team with the name of `quota`, and then `quota`. Returns the namespaces once the
    /// quota is Ready.
    pub(crate) async fn create_team_with_quota(
        &self,
        namespace_count: usize,
        quota: Object,
    ) -> Result<Vec<String>> {
        let namespaces = self.create_team(quota.name(), namespace_count).await?;
        self.create_ready_quota(&quota).await?;
        Ok(namespaces)
    }

    pub(crate) async fn wait_for_quota_ready(&self, name: &str) -> Result<Value> {
        self.wait_for_quota_condition(name, "Succeeded", "").await
    }

    /// Waits until the `Ready` condition of the quota `name` has `reason` and `message` at the
    /// current generation. Returns the status.
    pub(crate) async fn wait_for_quota_condition(
        &self,
        name: &str,
        reason: &str,
        message: &str,
    ) -> Result<Value> {
        self.wait_for_condition(&build_quota(name), reason, message).await
    }

    /// Waits until every replica and the status report the usage `used` for `key`. Returns the
    /// status.
    pub(crate) async fn wait_for_status_usage(
        &self,
        name: &str,
        key: &str,
        used: &str,
    ) -> Result<Value> {
        self.wait_for_replica_usage(name, key, used).await?;
        wait_until(async || {
            let status = self.api.get(&build_quota(name).path()).await?["status"].take();
            ensure_equal(
                get_text(&status["total"]["used"][key]).parse::<Quantity>()?,
                used.parse::<Quantity>()?,
            )?;
            Ok(status)
        })
        .await
    }

    /// Waits until every replica reports the usage `used` for `key`, with no holds.
    pub(crate) async fn wait_for_replica_usage(
        &self,
        name: &str,
        key: &str,
        used: &str,
    ) -> Result<()> {
        let used = used.parse::<Quantity>()?.to_f64();
        wait_until(async || {
            for replica in &self.replicas {
                let held = replica.get_quota_metric("held", name, key).await?;
                let actual = replica.get_quota_metric("used", name, key).await?;
                ensure!(
                    (actual, held) == (used, 0.0),
                    "quota {name} should use {used} {key}, but uses {actual} and holds {held}"
                );
            }
            Ok(())
        })
        .await
    }

    pub(crate) async fn get_ledger_path(&self, name: &str) -> Result<String> {
        let stored = self.api.get(&build_quota(name).path()).await?;
        let uid = get_text(&stored["metadata"]["uid"]);
        Ok(format!("/apis/plimsoll.dev/v1alpha1/namespaces/{NAMESPACE}/quantityledgers/{uid}"))
    }

    /// Counts the stored objects of the core resource `plural` in the namespaces of `team`.
    pub(crate) async fn count_stored(&self, team: &str, plural: &str) -> Result<usize> {
        let list = self.api.get(&format!("/api/v1/{plural}")).await?;
        let is_in_team = |object: &&Value| {
            get_text(&object["metadata"]["namespace"])
                .rsplit_once('-')
                .is_some_and(|it| it.0 == team)
        };
        Ok(get_items(&list["items"]).iter().filter(is_in_team).count())
    }

    /// Fails unless each replica has admitted a request under the quota `name`.
    pub(crate) async fn ensure_every_replica_admitted(&self, name: &str) -> Result<()> {
        for (index, replica) in self.replicas.iter().enumerate() {
            ensure!(
                replica.count_decisions(name, "admitted").await? > 0.0,
                "replica {index} admitted no request"
            );
        }
        Ok(())
    }
}
