//! The PlimsollConfiguration.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLock;
use plimsoll_api::{
    CONFIGURATION_NAME, PlimsollConfiguration, PlimsollConfigurationSpec, WorkloadKindRule,
};
use plimsoll_policy::ClusterSettings;
use plimsoll_policy::common::administrator::Administrators;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::{ResourceEndpoint, parse_resource_version};
use plimsoll_runtime::informer::{
    InformerFactory, Item, Sink, Versioned, WatchEvent, WatchHandle, WatchSource,
};

use super::observed_versions::VersionKey;

pub(crate) const VERSION_KEY: VersionKey =
    VersionKey { annotation: "plimsoll.dev/seen-configuration", index: 0 };

pub(crate) fn build_source() -> WatchSource {
    WatchSource::Named(ResourceEndpoint::for_type::<PlimsollConfiguration>(), CONFIGURATION_NAME)
}

/// The fields that several features read. The others go to each feature's change handler.
#[derive(PartialEq)]
struct SharedFields {
    settings: Arc<ClusterSettings>,
    administrators: Arc<Administrators>,
    workload_kinds: Arc<[WorkloadKindRule]>,
}

impl SharedFields {
    fn new(own_namespace: &str, spec: &PlimsollConfigurationSpec) -> Self {
        Self {
            settings: Arc::new(ClusterSettings::new(own_namespace, spec)),
            administrators: Arc::new(Administrators::new(spec)),
            workload_kinds: spec.workload_kinds[..].into(),
        }
    }
}

pub(crate) struct ConfigurationCache {
    pub handle: Arc<WatchHandle>,
    fields: RwLock<SharedFields>,
    changed_version: RwLock<ResourceVersion>,
}

impl ConfigurationCache {
    pub(crate) fn new(informers: &InformerFactory, own_namespace: &str) -> Self {
        Self {
            handle: informers.get_or_create_handle(&build_source()),
            fields: RwLock::new(SharedFields::new(own_namespace, &Default::default())),
            changed_version: RwLock::default(),
        }
    }

    pub(crate) fn get_settings(&self) -> Arc<ClusterSettings> {
        self.fields.read().settings.clone()
    }

    pub(crate) fn get_administrators(&self) -> Arc<Administrators> {
        self.fields.read().administrators.clone()
    }

    pub(crate) fn get_workload_kinds(&self) -> Arc<[WorkloadKindRule]> {
        self.fields.read().workload_kinds.clone()
    }

    /// The resource version of the last change. Every peer's watch reaches or passes it.
    pub(crate) fn get_changed_version(&self) -> ResourceVersion {
        *self.changed_version.read()
    }

    /// Returns true if `spec` changes a shared field.
    pub(crate) fn update(
        &self,
        spec: &PlimsollConfigurationSpec,
        version: ResourceVersion,
    ) -> bool {
        let updated = SharedFields::new(&self.get_settings().own_namespace, spec);
        *self.changed_version.write() = version;
        let mut fields = self.fields.write();
        std::mem::replace(&mut *fields, updated) != *fields
    }
}

pub(crate) struct ConfigurationChange {
    /// The default spec if the object does not exist.
    pub spec: PlimsollConfigurationSpec,
    pub changed_version: ResourceVersion,
    /// The version that the watch has reached. After a list it can exceed `changed_version`.
    pub watch_version: ResourceVersion,
}

/// Passes each decodable state of the configuration to a handler. An undecodable state is skipped,
/// so the last value stays in effect; `decode_check` stops a replica that has no such value.
pub(crate) struct ConfigurationSink<F>(pub F);

impl<F: Fn(ConfigurationChange) + Send + Sync + 'static> Sink for ConfigurationSink<F> {
    type Object = PlimsollConfiguration;
    type Batch = Option<Item<PlimsollConfiguration>>;

    fn on_list_item(&self, batch: &mut Self::Batch, item: Item<Self::Object>) {
        *batch = Some(item);
    }

    fn on_list_done(&self, item: Self::Batch, watch_version: ResourceVersion, _sent_at: Instant) {
        let (changed_version, spec) = match item {
            Some(Item::Undecodable(_)) => return,
            Some(Item::Decoded(object)) => {
                (parse_resource_version(object.raw_resource_version()).unwrap_or(0), object.spec)
            }
            None => Default::default(),
        };
        self.0(ConfigurationChange { spec, changed_version, watch_version });
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<Self::Object>)>) {
        for (version, event) in events {
            let spec = match event {
                WatchEvent::Changed(Item::Decoded(object)) => object.spec,
                WatchEvent::Deleted(_) => Default::default(),
                WatchEvent::Changed(Item::Undecodable(_)) | WatchEvent::Bookmark => continue,
            };
            self.0(ConfigurationChange { spec, changed_version: version, watch_version: version });
        }
    }
}
