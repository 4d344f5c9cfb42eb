use serde_json::json;

use super::*;
use crate::informer::options::InformerOptions;
use crate::informer::sink::MetadataObject;
use crate::informer::store::{ObjectKey, Projection, Store};
use crate::mock_server::{MockResponse, MockServer};

#[derive(PartialEq)]
struct Present;

impl Projection for Present {
    type Object = MetadataObject;

    fn key(MetadataObject { metadata }: &MetadataObject) -> ObjectKey {
        (metadata.namespace.clone(), metadata.name.clone())
    }

    fn project(_object: MetadataObject) -> Option<Self> {
        Some(Self)
    }
}

struct Fixture {
    informers: InformerSet<&'static str>,
    store: Store<Present>,
    _server: MockServer,
}

impl Fixture {
    /// The server answers the list requests with `codes`. A successful list has one object.
    async fn start(codes: &[u16]) -> Self {
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {}}]});
        let responses = codes.iter().map(|code| MockResponse::new(*code, list.clone()));
        let server = MockServer::start(responses).await;
        let factory = InformerFactory::new(server.client.clone(), InformerOptions::default());
        Self { informers: InformerSet::new(factory), store: Store::default(), _server: server }
    }

    /// Returns the keys that were started, and those that were stopped.
    fn update(&self, desired: &[&'static str]) -> [Vec<&'static str>; 2] {
        let mut started = Vec::new();
        let stopped = self.informers.update(desired.iter().copied(), |plural, starter| {
            started.push(*plural);
            let source = WatchSource::All(ResourceEndpoint::new("", "v1", plural));
            starter.subscribe(source, self.store.sink(|_| ()))
        });
        [started, stopped]
    }
}

#[tokio::test]
async fn an_informer_is_started_once_and_its_store_is_emptied_when_it_stops() {
    let fixture = Fixture::start(&[200]).await;
    assert_eq!(fixture.update(&["pods"]), [vec!["pods"], vec![]]);
    assert_eq!(fixture.informers.find_pending(|_| true), Some("pods"));
    fixture.informers.wait_for_first_lists(|_| true).await;
    assert!(fixture.informers.have_all_synced());
    assert_eq!(fixture.store.read().iter().count(), 1);

    assert!(fixture.update(&["pods"]).iter().all(Vec::is_empty));
    assert_eq!(fixture.update(&[]), [vec![], vec!["pods"]]);
    assert!(!fixture.informers.is_running(&"pods") && !fixture.store.read().has_synced());
}

#[tokio::test]
async fn a_failed_list_ends_the_wait_and_is_retried() {
    let fixture = Fixture::start(&[403, 200]).await;
    fixture.update(&["pods"]);
    fixture.informers.wait_for_first_lists(|_| true).await;
    assert_eq!(fixture.informers.find_failed(|_| true), Some(("pods", ResourceError::Forbidden)));
    let mut states = fixture.informers.subscribe();
    states.wait_for(|states| states["pods"] == SyncState::Synced).await.unwrap();
    assert_eq!(fixture.informers.find_failed(|_| true), None);
}

#[tokio::test]
async fn a_resource_that_is_not_served_is_synced_and_empty() {
    let fixture = Fixture::start(&[404]).await;
    fixture.update(&["widgets"]);
    fixture.informers.wait_for_first_lists(|_| true).await;
    assert!(fixture.informers.has_synced(&"widgets") && fixture.store.read().has_synced());
    assert_eq!(fixture.store.read().iter().count(), 0);
}
