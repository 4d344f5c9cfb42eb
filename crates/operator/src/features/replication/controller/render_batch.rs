//! Reads the sources of a batch of due targets, and renders the targets. The number and size of the
//! objects are bounded, and no content is retained afterwards.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_policy::replication::{
    DiscoveredKind, GroupVersionKind, MAX_BYTES, ReadResults, RenderedObject, RenderedObjects,
    SourceRead, Target,
};
use plimsoll_runtime::Name;
use tokio::task::spawn_blocking;

use super::impersonating_client::build_endpoint;
use super::memory::{BatchMemory, SMALL_BATCH_WEIGHT};
use super::reconciler::{Diagnostics, Reconciler};
use plimsoll_runtime::client::ApiError;
use plimsoll_runtime::client::discovery::{ResourceError, resolve_kind};

const MAX_BATCH_TARGETS: usize = 250;
/// After this time the batch ends, which releases its permits to other replications.
const MAX_RENDER_DURATION: Duration = Duration::from_secs(8);

/// One target of a batch.
struct RenderJob {
    name: Name,
    target: Target,
    /// The results of the reads that vary by target.
    source_objects: ReadResults,
}

impl Reconciler {
    /// The caller must hold the batch permits.
    pub(super) async fn reconcile_batch(&mut self) -> Result<(), ApiError> {
        let names = self.take_due_targets();
        self.watch_sources(&names).await;
        let mut memory = BatchMemory::new(self.tenant_limits.as_ref().map(|it| &*it.memory));
        let jobs = self.read_batch_sources(names, &memory).await;
        let rendered_weight = self.plan.estimate_rendered_weight(memory.get_read_weight());
        let may_be_large = memory.acquire_permit_for(rendered_weight).await;
        let max_weight = if may_be_large { MAX_BYTES } else { SMALL_BATCH_WEIGHT };
        let render_results = self.render_targets(jobs, max_weight).await;
        if !self.handle.id.is_global() {
            // Any number of TenantResources can wait for a permit, so none may hold sources meanwhile.
            self.shared_source_objects.clear();
        }
        let successes = || render_results.iter().flat_map(|(_, result)| result);
        memory.shrink_to_weight(successes().map(|objects| objects.weight).sum());
        let kinds = successes().flat_map(RenderedObjects::kinds).cloned().collect();
        self.discover_kinds(kinds).await;

        let mut rendered = Vec::new();
        for (name, render_result) in render_results {
            rendered
                .extend(self.resolve_objects(&name, render_result).map(|objects| (name, objects)));
        }
        if !self.reserve_object_memory(&rendered) {
            return Ok(());
        }
        self.apply_objects(rendered).await
    }

    /// Takes as many targets as can have their sources read concurrently.
    fn take_due_targets(&mut self) -> Vec<Name> {
        let (mut names, mut target_specific_read_count) = (Vec::new(), 0);
        while names.len() < MAX_BATCH_TARGETS
            && target_specific_read_count < self.account_client.max_concurrency()
            && let Some(name) = self.due_targets.pop_first()
        {
            let Some(target_state) = self.targets.get_mut(&name) else { continue };
            (target_state.is_rendered, target_state.diagnostics) = (false, Diagnostics::default());
            match self.plan.list_reads(&target_state.target, self.allowed_namespaces.as_ref()) {
                Ok(reads) => {
                    (target_state.reads, target_state.source_watches) = reads.into_iter().unzip();
                    target_state.reads.shrink_to_fit();
                    target_state.source_watches.shrink_to_fit();
                    target_specific_read_count +=
                        usize::from(target_state.reads.iter().any(|read| read.varies_by_target));
                    names.push(name);
                }
                Err(message) => {
                    (target_state.reads, target_state.source_watches) = Default::default();
                    target_state.diagnostics.failures.push(message);
                }
            }
        }
        names
    }

    async fn discover_kinds(&mut self, kinds: BTreeSet<GroupVersionKind>) {
        for kind in kinds {
            if !self.discovered_kinds.contains_key(&kind) {
                let GroupVersionKind { api_version, kind: name } = &kind;
                let result = match resolve_kind(self.context.client(), api_version, name).await {
                    Ok(api_resource) => Ok(DiscoveredKind {
                        plural: api_resource.name.into(),
                        is_namespaced: api_resource.namespaced,
                    }),
                    Err(ResourceError::Transient(error)) => {
                        Err(format!("cannot look up {name}: {error}"))
                    }
                    Err(ResourceError::Unsupported(message)) => {
                        Err(format!("{name} cannot be replicated: {message}"))
                    }
                    Err(_) => Err(format!(
                        "the cluster does not serve {name} in {api_version}; check both, or install its CRD"
                    )),
                };
                self.discovered_kinds.insert(kind, result);
            }
        }
    }

    fn get_discovered_kind(&self, kind: &GroupVersionKind) -> Result<DiscoveredKind, String> {
        self.discovered_kinds
            .get(kind)
            .cloned()
            .unwrap_or_else(|| Err(format!("{} has not been discovered", kind.kind)))
    }

    fn resolve_read(&self, read: &SourceRead) -> Result<DiscoveredKind, String> {
        let discovered = self.get_discovered_kind(&read.kind)?;
        self.plan.check_scope(&read.kind, &discovered, &read.namespace).map(|()| discovered)
    }

    async fn watch_sources(&mut self, names: &[Name]) {
        let target_states = names.iter().filter_map(|name| self.targets.get(name));
        let kinds = target_states.flat_map(|it| &it.reads).map(|read| read.kind.clone()).collect();
        self.discover_kinds(kinds).await;
        for name in names {
            let Some(target_state) = self.targets.get(name) else { continue };
            let mut failure = None;
            for (read, source) in target_state.reads.iter().zip(&target_state.source_watches) {
                if let Ok(DiscoveredKind { plural, is_namespaced }) = self.resolve_read(read) {
                    failure =
                        self.watches.watch_source(source, &plural, is_namespaced).err().or(failure);
                }
            }
            self.record_failure(name, failure);
        }
        self.watches.wait_for_lists().await;
    }

    async fn read_batch_sources(
        &mut self,
        names: Vec<Name>,
        memory: &BatchMemory,
    ) -> Vec<RenderJob> {
        let target_states = names.iter().filter_map(|name| self.targets.get(name));
        let shared_reads: BTreeSet<_> =
            target_states.flat_map(|it| &it.reads).filter(|it| !it.varies_by_target).collect();
        self.shared_source_objects.retain(|read, _| shared_reads.contains(read));
        let missing_reads = shared_reads
            .into_iter()
            .filter(|read| !self.shared_source_objects.contains_key(read))
            .collect();
        let source_objects = self.read_sources(missing_reads, memory).await;
        self.shared_source_objects.extend(source_objects);

        let reconciler = &*self;
        let jobs = names.into_iter().filter_map(|name| {
            let target_state = reconciler.targets.get(&name)?;
            let target_reads = target_state.reads.iter().filter(|it| it.varies_by_target).collect();
            Some(async move {
                RenderJob {
                    name,
                    target: target_state.target.clone(),
                    source_objects: reconciler.read_sources(target_reads, memory).await,
                }
            })
        });
        let jobs = jobs.collect();
        let mut jobs = self.account_client.run_concurrently(jobs).await;
        jobs.sort_by(|left, right| left.name.cmp(&right.name));
        jobs
    }

    async fn read_sources(
        &self,
        reads: BTreeSet<&SourceRead>,
        memory: &BatchMemory,
    ) -> ReadResults {
        let (mut source_objects, mut remaining_weight) = (ReadResults::new(), MAX_BYTES);
        for read in reads {
            let objects = match self.resolve_read(read) {
                Err(message) => Err(message),
                Ok(DiscoveredKind { plural, is_namespaced }) => {
                    let namespace = if is_namespaced { read.namespace.as_str() } else { "" };
                    self.account_client
                        .read_sources(
                            &build_endpoint(&read.kind, &plural, namespace),
                            read,
                            &mut remaining_weight,
                            memory,
                        )
                        .await
                }
            };
            source_objects.insert(read.clone(), objects.map(Arc::new));
        }
        source_objects
    }

    /// Renders on a blocking thread. Targets beyond `max_weight` or the time limit stay due.
    async fn render_targets(
        &mut self,
        jobs: Vec<RenderJob>,
        max_weight: usize,
    ) -> Vec<(Name, Result<RenderedObjects, String>)> {
        let names: Vec<_> = jobs.iter().map(|job| job.name.clone()).collect();
        let (plan, shared_objects) = (self.plan.clone(), self.shared_source_objects.clone());
        let mut renderer = mem::take(&mut self.renderer);
        let renderer_permit = match plan.has_templates() {
            true => self.context.limits.acquire_renderer_permit(self.handle.id.is_global()).await,
            false => None,
        };
        let render_task = spawn_blocking(move || {
            let (_renderer_permit, mut weight, deadline) =
                (renderer_permit, 0, Instant::now() + MAX_RENDER_DURATION);
            let render_results =
                jobs.into_iter().map_while(|RenderJob { target, mut source_objects, .. }| {
                    if weight >= max_weight || Instant::now() > deadline {
                        return None;
                    }
                    source_objects.extend(shared_objects.clone());
                    let mut render = renderer.create_target_renderer(target.tenant_name());
                    let render_result = plan.render_target(&target, &source_objects, &mut render);
                    weight +=
                        render_result.as_ref().map_or(0, |render_result| render_result.weight);
                    Some(render_result)
                });
            let render_results: Vec<_> = render_results.collect();
            renderer.stop_process();
            (render_results, renderer)
        });
        let handle_panic = |_| (vec![Err("rendering failed".into())], Default::default());
        let (render_results, renderer) = render_task.await.unwrap_or_else(handle_panic);
        self.renderer = renderer;
        self.due_targets.extend(names.iter().skip(render_results.len()).cloned());
        names.into_iter().zip(render_results).collect()
    }

    fn resolve_objects(
        &mut self,
        name: &str,
        render_result: Result<RenderedObjects, String>,
    ) -> Option<Vec<RenderedObject>> {
        let target = &self.targets.get(name)?.target;
        let missing = render_result
            .iter()
            .flat_map(|it| &it.missing)
            .map(|read| read.key().to_string())
            .collect();
        let objects = render_result.and_then(|render_result| {
            self.plan.resolve_objects(target, render_result, |kind| self.get_discovered_kind(kind))
        });
        let target_state = self.targets.get_mut(name)?;
        (target_state.is_rendered, target_state.diagnostics.missing) = (objects.is_ok(), missing);
        objects
            .map_err(|message| {
                target_state
                    .diagnostics
                    .failures
                    .push(target_state.target.format_message_prefix() + &message)
            })
            .ok()
    }
}
