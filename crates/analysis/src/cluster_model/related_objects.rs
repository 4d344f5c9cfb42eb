//! Reads the stored workloads that the input changes without containing them.

use anyhow::Result;
use plimsoll_policy::forecast::{get_template_reference, is_built_in_group};
use plimsoll_policy::objects::Target;

use super::autoscalers::get_scale_target;
use super::definitions::get_group;
use super::{ClusterModel, Entry, kinds};
use crate::session::{Session, ignore_forbidden};

impl ClusterModel {
    pub(super) async fn read_related_objects(&mut self, session: &Session) -> Result<()> {
        let autoscalers =
            self.objects.list(kinds::HORIZONTAL_AUTOSCALER).filter(|it| it.is_input());
        let targets: Vec<_> = autoscalers
            .filter_map(|autoscaler| {
                Some((
                    autoscaler.namespace.clone(),
                    get_scale_target(autoscaler)?,
                    autoscaler.manifest.location(),
                ))
            })
            .collect();
        self.read_missing_objects(
            session,
            targets.iter().map(|it| (it.0.clone(), it.1.clone())).collect(),
        )
        .await?;
        for (namespace, target, location) in targets {
            self.objects.mark_affected(&namespace, &target, location);
        }

        // A change of a Deployment's template also rolls out each Rollout that refers to it.
        let (mut affected, mut references) = (Vec::new(), Vec::new());
        for rollout in self.objects.list(kinds::ARGO_ROLLOUT) {
            let Some(reference) = get_template_reference(&rollout.decode()) else { continue };
            match self
                .objects
                .find_target(&rollout.namespace, &reference)
                .filter(|it| it.is_input())
            {
                Some(source) => {
                    affected.push((
                        rollout.namespace.clone(),
                        rollout.to_target(),
                        source.manifest.location(),
                    ));
                }
                None if rollout.is_input() || rollout.is_affected() => {
                    references.push((rollout.namespace.clone(), reference));
                }
                None => {}
            }
        }
        for (namespace, target, location) in affected {
            self.objects.mark_affected(&namespace, &target, location);
        }
        self.read_missing_objects(session, references).await?;

        // Discovers the plurals of the kinds that custom quotas count.
        let quotas = self
            .objects
            .list(kinds::CUSTOM_QUOTA)
            .chain(self.objects.list(kinds::GLOBAL_CUSTOM_QUOTA));
        let groups: Vec<_> =
            quotas.flat_map(list_source_groups).filter(|it| !is_built_in_group(it)).collect();
        self.objects.definitions.discover_groups(session, groups.iter().map(String::as_str)).await
    }

    /// Adds the `objects`, each a namespace and a reference, that exist and that the caller may
    /// get.
    async fn read_missing_objects(
        &mut self,
        session: &Session,
        mut objects: Vec<(String, Target)>,
    ) -> Result<()> {
        objects.retain(|(namespace, target)| self.objects.find_target(namespace, target).is_none());
        let kinds = objects.iter().map(|(_, target)| (get_group(target), target.kind.as_str()));
        self.objects.definitions.discover_kinds(session, kinds).await?;
        let get_object = async |(namespace, target): &(String, Target)| {
            let Some(definition) = self.objects.definitions.get(get_group(target), &target.kind)
            else {
                return Ok(None);
            };
            ignore_forbidden(definition.get_object(session, namespace, &target.name).await)
        };
        let stored =
            session.map_concurrently("Reading referenced workloads", &objects, get_object).await?;
        stored.into_iter().flatten().for_each(|object| self.objects.add_stored(object));
        Ok(())
    }
}

fn list_source_groups(quota: &Entry) -> Vec<String> {
    let sources = quota.manifest.object.decode(&["spec", "sources"]);
    let groups = sources.as_array().into_iter().flatten().filter_map(|source| {
        let version_group =
            source["apiVersion"].as_str().and_then(|it| Some(it.split_once('/')?.0));
        version_group.or(source["group"].as_str()).map(str::to_owned)
    });
    groups.collect()
}
