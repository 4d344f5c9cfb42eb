use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::informer::sink::PartialMetadata;
use crate::informer::source::WatchSource;
use crate::informer::subscriber::{Subscriber, SubscriberAdapter};

#[derive(Deserialize)]
struct TestObject {
    name: String,
    version: String,
    color: Option<char>,
}

impl Versioned for TestObject {
    fn raw_resource_version(&self) -> &str {
        &self.version
    }
}

#[derive(Debug, PartialEq)]
struct Color(char);

impl Projection for Color {
    type Object = TestObject;

    fn key(object: &TestObject) -> ObjectKey {
        ("shop".into(), object.name.as_str().into())
    }

    fn project(object: TestObject) -> Option<Self> {
        object.color.map(Self)
    }
}

/// The color `-` gives an object without a projection.
fn build_object(name: &str, version: ResourceVersion, color: char) -> TestObject {
    let color = Some(color).filter(|color| *color != '-');
    TestObject { name: name.into(), version: version.to_string(), color }
}

fn build_undecodable_item(name: &str) -> Item<TestObject> {
    let (namespace, name) = ("shop".into(), name.into());
    Item::Undecodable(PartialMetadata { namespace, name, ..PartialMetadata::default() })
}

struct Fixture {
    store: Store<Color>,
    sink: StoreSink<Color>,
    /// One for each call of the handler, with `name:old>new` for each change.
    notifications: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    fn new() -> Self {
        let (store, notifications) = (Store::default(), Arc::<Mutex<Vec<String>>>::default());
        let recorded = notifications.clone();
        let sink = store.sink(move |changes: &[Change<Color>]| {
            let descriptions = changes.iter().map(|Change { key, old, new }| {
                let [old, new] = [old, new].map(|color| color.as_ref().map_or('-', |it| it.0));
                format!("{}:{old}>{new}", key.1)
            });
            recorded.lock().push(Vec::from_iter(descriptions).join(" "));
        });
        Self { store, sink, notifications }
    }

    fn deliver_list(
        &self,
        version: ResourceVersion,
        items: impl IntoIterator<Item = Item<TestObject>>,
    ) {
        let mut batch = Vec::new();
        items.into_iter().for_each(|item| self.sink.on_list_item(&mut batch, item));
        self.sink.on_list_done(batch, version, Instant::now());
    }

    fn deliver_change(&self, name: &str, version: ResourceVersion, color: char) {
        let item = Item::Decoded(build_object(name, version, color));
        self.sink.on_events(vec![(version, WatchEvent::Changed(item))]);
    }

    fn take_notifications(&self) -> Vec<String> {
        std::mem::take(&mut self.notifications.lock())
    }

    fn get_colors(&self) -> String {
        self.store.read().iter_namespace("shop").map(|(_, color)| color.0).collect()
    }
}

#[test]
fn only_a_change_of_the_projection_calls_the_handler() {
    let fixture = Fixture::new();
    assert!(!fixture.store.read().has_synced());
    fixture.deliver_list(1, []);
    assert_eq!(fixture.take_notifications(), [""], "an empty first list must call the handler");
    fixture.deliver_change("a", 2, 'r');
    fixture.deliver_change("a", 3, 'r');
    fixture.deliver_change("ignored", 4, '-');
    fixture.sink.on_events(vec![(5, WatchEvent::Bookmark)]);
    fixture.deliver_change("a", 6, 'g');
    fixture
        .sink
        .on_events(vec![(7, WatchEvent::Deleted(Item::Decoded(build_object("a", 7, 'g'))))]);
    assert_eq!(fixture.take_notifications(), ["a:->r", "a:r>g", "a:g>-"]);
}

#[test]
fn a_relist_calls_the_handler_with_its_differences() {
    let fixture = Fixture::new();
    let build_items = |colors: [char; 3]| {
        let pairs = ["a", "b", "c"].into_iter().zip(colors);
        pairs.map(|(name, color)| Item::Decoded(build_object(name, 1, color)))
    };
    fixture.deliver_list(1, build_items(['r', 'g', '-']));
    fixture.deliver_list(2, build_items(['r', 'g', '-']));
    fixture.deliver_list(3, build_items(['r', '-', 'b']));
    assert_eq!(fixture.take_notifications(), ["a:->r b:->g", "b:g>- c:->b"]);
    assert_eq!(fixture.store.read().iter_namespace("other").count(), 0);
}

#[test]
fn an_undecodable_object_keeps_its_cached_projection() {
    let fixture = Fixture::new();
    fixture.deliver_list(1, [Item::Decoded(build_object("a", 1, 'r'))]);
    fixture.sink.on_events(vec![(2, WatchEvent::Changed(build_undecodable_item("a")))]);
    fixture.deliver_list(3, [build_undecodable_item("a")]);
    fixture.sink.on_error(&ResourceError::Forbidden, Instant::now());
    assert_eq!(fixture.get_colors(), "r");
    fixture.sink.on_error(&ResourceError::NotFound, Instant::now());
    assert_eq!(fixture.take_notifications(), ["a:->r", "a:r>-"]);
}

#[test]
fn an_upserted_response_calls_the_handler_once_and_survives_older_events() {
    let fixture = Fixture::new();
    fixture.deliver_list(1, []);
    fixture.store.upsert_from_response(build_object("a", 4, 'g'));
    assert!(fixture.store.read().is_from_response());
    fixture.store.upsert_from_response(build_object("a", 5, 'g'));
    fixture.deliver_change("a", 2, 'r');
    fixture.deliver_list(3, []);
    fixture.deliver_change("a", 5, 'g');
    assert_eq!(fixture.get_colors(), "g");
    assert_eq!(fixture.take_notifications(), ["", "a:->g"]);
}

#[test]
fn a_response_older_than_the_watch_is_returned_but_not_cached() {
    let fixture = Fixture::new();
    fixture.deliver_list(7, []);
    let projection = fixture.store.upsert_from_response(build_object("a", 6, 'b'));
    assert_eq!((fixture.get_colors().as_str(), projection.as_deref()), ("", Some(&Color('b'))));
    assert_eq!(fixture.take_notifications(), [""]);
}

#[test]
fn dropping_the_sink_empties_the_store_and_drops_the_handler() {
    let fixture = Fixture::new();
    fixture.deliver_list(1, [Item::Decoded(build_object("a", 1, 'r'))]);
    let Fixture { store, sink, notifications } = fixture;
    drop(sink);
    store.upsert_from_response(build_object("b", 2, 'g'));
    assert!(!store.read().has_synced() && store.read().iter().next().is_none());
    assert_eq!(Arc::strong_count(&notifications), 1);
}

#[test]
fn a_watch_rewound_for_a_new_subscriber_repeats_no_event() {
    let fixture = Fixture::new();
    fixture.deliver_list(7, [Item::Decoded(build_object("a", 7, 'g'))]);
    let adapter = SubscriberAdapter::new(WatchSource::Namespaced("objects".into()), fixture.sink);
    let build_line = |version: ResourceVersion, color: char| {
        let object = json!({"name": "a", "version": version.to_string(), "color": color});
        format!("{}\n", json!({"type": "MODIFIED", "object": object}))
    };
    let error = "{\"type\":\"ERROR\",\"object\":{\"code\":429}}\n".into();
    let lines = [build_line(6, 'r'), build_line(7, 'g'), build_line(8, 'b'), error].concat();
    let mut last_version = None;
    let result = adapter.deliver_lines(lines.as_bytes(), 7, &mut last_version);
    assert_eq!((result.unwrap_err().code(), last_version), (Some(429), Some(8)));
    assert_eq!(*fixture.notifications.lock(), ["a:->g", "a:g>b"]);
}

#[test]
fn equal_projections_share_their_memory_within_a_list_and_across_lists() {
    let fixture = Fixture::new();
    let build_items = || ["a", "b"].map(|name| Item::Decoded(build_object(name, 1, 'r')));
    let get_cached = |name| fixture.store.read().get("shop", name).unwrap().clone();
    fixture.deliver_list(1, build_items());
    let first = get_cached("a");
    fixture.deliver_list(2, build_items());
    assert!(Arc::ptr_eq(&first, &get_cached("a")) && Arc::ptr_eq(&first, &get_cached("b")));
}
