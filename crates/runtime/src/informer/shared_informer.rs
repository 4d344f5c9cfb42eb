//! The loop that lists and watches one resource for all of its subscribers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::health::WatchHandle;
use super::list_response::find_by_name;
use super::list_watch::ListWatch;
use super::options::CrdRole;
use super::subscriber::Subscriber;
use crate::ResourceVersion;
use crate::backoff::{MISSING_RESOURCE, WATCH};
use crate::client::discovery::ResourceError;
use crate::client::{ApiClient, ResourceEndpoint, parse_resource_version};

pub(super) struct SharedInformer {
    client: ApiClient,
    pub handle: Arc<WatchHandle>,
    pub subscribers: Mutex<Vec<Arc<dyn Subscriber>>>,
    pub subscriber_added: Notify,
}

#[derive(PartialEq)]
enum WatchEnd {
    Failed,
    RelistRequired,
}

impl SharedInformer {
    pub(super) fn new(client: ApiClient, handle: Arc<WatchHandle>) -> Self {
        Self { client, handle, subscribers: Mutex::default(), subscriber_added: Notify::new() }
    }

    pub(super) async fn run(self: Arc<Self>) {
        let (handle, mut backoff) = (&*self.handle, WATCH.start());
        loop {
            let (sent_at, subscribers) = (Instant::now(), self.subscribers.lock().clone());
            let mut list_watch = ListWatch::new(&self.client, handle, subscribers);
            let mut max_delay = WATCH.max_delay;
            match list_watch.run_list(sent_at).await {
                Ok(Some(list_result)) => {
                    handle.record_list(sent_at);
                    backoff.reset();
                    let list_duration = sent_at.elapsed().max(WATCH.min_delay);
                    let end = self.run_watch(&mut list_watch, list_result, list_duration).await;
                    if end == WatchEnd::RelistRequired {
                        continue;
                    }
                }
                // The subscribers of this list have left, but others may have been added.
                Ok(None) => {}
                Err(error) => max_delay = self.report_list_error(&list_watch, error, sent_at).await,
            }
            sleep(WATCH.min_delay).await;
            tokio::select! {
                () = sleep(backoff.next_delay_up_to(max_delay)) => {}
                () = handle.wait_for_relist_request() => backoff.reset(),
                () = self.wait_for_new_subscribers(&list_watch) => backoff.reset(),
                () = handle.wait_for_refresh_request() => {}
            }
        }
    }

    /// Returns the maximum delay before the next list. It is long if the owner requests a relist
    /// when the cause may have ended, as it does for a new CRD.
    async fn report_list_error(
        &self,
        list_watch: &ListWatch<'_>,
        error: ResourceError,
        sent_at: Instant,
    ) -> Duration {
        let subscribers = list_watch.iter_subscribers();
        let error = match self.confirm_crd_absence(error).await {
            Ok(resource_version) => {
                subscribers.for_each(|it| it.on_crd_absent(resource_version, sent_at));
                self.handle.record_crd_absence(sent_at);
                return MISSING_RESOURCE.max_delay;
            }
            Err(error) => error,
        };
        subscribers.for_each(|it| it.on_error(&error, sent_at));
        let is_retried_on_request = match error {
            ResourceError::NotFound | ResourceError::Unsupported(_) => true,
            ResourceError::Forbidden => self.client.is_impersonating(),
            ResourceError::Transient(_) => false,
        };
        self.handle.record_failure(error);
        if is_retried_on_request { MISSING_RESOURCE.max_delay } else { WATCH.max_delay }
    }

    /// Watches from the version of a list. A subscriber that is added later gets its own list while
    /// the watch continues, so that the other subscribers are not stale during a long list.
    async fn run_watch<'a>(
        &'a self,
        list_watch: &mut ListWatch<'a>,
        (mut endpoint, mut resource_version): (ResourceEndpoint, ResourceVersion),
        sync_timeout: Duration,
    ) -> WatchEnd {
        loop {
            let watch_version = watch::Sender::new(resource_version);
            let handle_requests = async {
                loop {
                    tokio::select! {
                        () = self.wait_for_new_subscribers(list_watch) => break,
                        () = self.handle.wait_for_refresh_request() => {}
                    }
                    if !list_watch.confirm_freshness(&endpoint, &watch_version, sync_timeout).await
                    {
                        return None;
                    }
                }
                let subscribers = self.find_new_subscribers(list_watch);
                let mut added = ListWatch::new(&self.client, &self.handle, subscribers);
                let list_result = added.run_list(Instant::now()).await.ok()??;
                Some((added, list_result))
            };
            let added_list = tokio::select! {
                () = list_watch.watch_until_relist(&endpoint, &watch_version) => return WatchEnd::Failed,
                () = self.handle.wait_for_relist_request() => None,
                added_list = handle_requests => added_list,
            };
            let Some((mut added, (added_endpoint, list_version))) = added_list else {
                return WatchEnd::RelistRequired;
            };
            endpoint.is_metadata_only &= added_endpoint.is_metadata_only;
            if added_endpoint.with_full_objects() != endpoint.clone().with_full_objects() {
                return WatchEnd::RelistRequired;
            }
            // The watch restarts at the lowest version that any subscriber has reached.
            list_watch.record_delivered_version(*watch_version.borrow());
            added.record_delivered_version(list_version);
            resource_version = list_version.min(*watch_version.borrow());
            list_watch.merge_subscribers(added, &self.subscribers.lock());
        }
    }

    fn find_new_subscribers(&self, list_watch: &ListWatch<'_>) -> Vec<Arc<dyn Subscriber>> {
        self.subscribers
            .lock()
            .iter()
            .filter(|it| !list_watch.has_subscriber(it))
            .cloned()
            .collect()
    }

    async fn wait_for_new_subscribers(&self, list_watch: &ListWatch<'_>) {
        while self.find_new_subscribers(list_watch).is_empty() {
            self.subscriber_added.notified().await;
        }
    }

    /// Sinks treat the objects of an absent CRD as deleted, so a spurious 404 must not reach them.
    /// Returns a resource version at which an optional CRD was absent, or else the error to report.
    async fn confirm_crd_absence(
        &self,
        error: ResourceError,
    ) -> Result<ResourceVersion, ResourceError> {
        let group_resource = &self.handle.group_resource;
        let role = (self.handle.options.get_crd_role)(group_resource);
        if error != ResourceError::NotFound || role == CrdRole::External {
            return Err(error);
        }
        let crds = ResourceEndpoint::for_type::<CustomResourceDefinition>().metadata_only();
        match find_by_name::<IgnoredAny>(&self.client, &crds, group_resource).await {
            Ok((Some(_), _)) => {
                Err(ResourceError::Transient("its CRD exists, but is not served".into()))
            }
            Ok(_) if role == CrdRole::Required => Err(error),
            Ok((None, page)) => parse_resource_version(&page.resource_version).ok_or(error),
            Err(error) => Err(ResourceError::Transient(error.to_string())),
        }
    }
}
