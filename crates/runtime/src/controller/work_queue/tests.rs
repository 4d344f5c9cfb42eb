use futures::FutureExt;
use tokio::sync::{Semaphore, mpsc};

use super::*;

/// A schedule with a minimum interval of 50 ms, and a simulated clock.
struct Fixture {
    schedule: Schedule,
    now: Instant,
}

impl Fixture {
    fn new() -> Self {
        let policy = BackoffPolicy::new(Duration::from_millis(200), Duration::from_secs(10));
        Self { schedule: Schedule::new(DEFAULT_MIN_INTERVAL, policy), now: Instant::now() }
    }

    fn add(&mut self, key: &str) {
        self.schedule.add(key, Priority::Normal, self.now);
    }

    fn finish(&mut self, key: &str, result: ReconcileResult) {
        self.schedule.finish(key, result, self.now);
    }

    /// Advances the clock, and returns the concatenated keys that then start.
    fn start_all_after(&mut self, milliseconds: u64) -> String {
        self.now += Duration::from_millis(milliseconds);
        std::iter::from_fn(|| self.schedule.start_next(self.now)).map(String::from).collect()
    }

    /// Starts with the key `a` running.
    fn with_running_key() -> Self {
        let mut fixture = Self::new();
        fixture.add("a");
        assert_eq!(fixture.start_all_after(0), "a");
        fixture
    }
}

#[test]
fn keys_are_deduplicated_and_run_by_priority_then_in_order() {
    let mut fixture = Fixture::new();
    ["c", "a", "c", "b", "d"].into_iter().for_each(|key| fixture.add(key));
    fixture.schedule.add("b", Priority::Urgent, fixture.now);
    fixture.add("b");
    assert_eq!(fixture.start_all_after(0), "bcad");
}

#[test]
fn a_key_added_during_its_reconcile_runs_after_the_minimum_interval() {
    let mut fixture = Fixture::with_running_key();
    fixture.add("a");
    assert_eq!(fixture.start_all_after(1000), "");
    fixture.finish("a", ReconcileResult::done());
    assert_eq!([49, 1].map(|delay| fixture.start_all_after(delay)), ["", "a"]);
}

#[test]
fn a_cooldown_delays_only_its_key() {
    let mut fixture = Fixture::with_running_key();
    fixture.finish("a", ReconcileResult::done().with_cooldown(Duration::from_secs(1)));
    fixture.add("a");
    fixture.add("b");
    assert_eq!([999, 1].map(|delay| fixture.start_all_after(delay)), ["b", "a"]);
}

#[test]
fn retries_back_off_until_a_reconcile_succeeds() {
    let mut fixture = Fixture::with_running_key();
    for step in [200, 400, 800] {
        fixture.finish("a", ReconcileResult::retry());
        fixture.add("a");
        let starts = [step / 2 - 2, step / 2 + 3].map(|delay| fixture.start_all_after(delay));
        assert_eq!(starts, ["", "a"], "step of {step} ms");
    }
    fixture.add("a");
    fixture.finish("a", ReconcileResult::done());
    assert_eq!(fixture.start_all_after(50), "a");
    fixture.finish("a", ReconcileResult::retry());
    assert_eq!(fixture.start_all_after(201), "a");
}

#[test]
fn the_earliest_delay_wins_and_an_immediate_add_does_not_cancel_it() {
    let mut fixture = Fixture::new();
    for seconds in [3, 1, 2] {
        fixture.schedule.add_after("a", Duration::from_secs(seconds), fixture.now);
    }
    fixture.add("a");
    assert_eq!(fixture.start_all_after(0), "a");
    fixture.finish("a", ReconcileResult::done());
    assert_eq!([999, 1].map(|delay| fixture.start_all_after(delay)), ["", "a"]);
}

#[test]
fn a_debounced_key_waits_for_a_pause_or_for_the_maximum_delay() {
    let [quiet_period, max_delay] = [60, 200].map(Duration::from_millis);
    for (add_count, remaining_delay) in [(2, 10), (4, 0)] {
        let mut fixture = Fixture::new();
        for _ in 0..add_count {
            fixture.schedule.add_debounced("a", quiet_period, max_delay, fixture.now);
            fixture.add("a");
            assert_eq!(fixture.start_all_after(49), "");
            fixture.now += Duration::from_millis(1);
        }
        assert_eq!(fixture.start_all_after(remaining_delay), "a");
    }
}

#[test]
fn a_finished_key_leaves_no_state() {
    let mut fixture = Fixture::with_running_key();
    fixture.finish("a", ReconcileResult::done());
    assert_eq!(fixture.start_all_after(50), "");
    assert_eq!((fixture.schedule.count_keys(), fixture.schedule.next_timer()), (0, None));
}

#[test]
fn clear_keeps_a_running_key_exclusive() {
    let mut fixture = Fixture::with_running_key();
    fixture.add("b");
    fixture.schedule.add_after("c", Duration::from_secs(1), fixture.now);
    fixture.schedule.clear();
    fixture.add("a");
    assert_eq!(fixture.start_all_after(2000), "");
}

#[tokio::test]
async fn an_item_that_is_dropped_unfinished_is_requeued() {
    let queue = WorkQueue::new(Duration::ZERO, backoff::RECONCILE);
    queue.add("a");
    drop(queue.next().await);
    queue.next().now_or_never().unwrap().finish(true);
    assert!(queue.next().now_or_never().is_none());
}

#[tokio::test]
async fn run_limits_concurrency_and_retries_a_failed_key() {
    let (queue, permits) = (WorkQueue::default(), Semaphore::new(0));
    let (sender, mut started_keys) = mpsc::unbounded_channel();
    ["a", "b", "c"].into_iter().for_each(|key| queue.add(key));
    let reconcile = async |key: Name| {
        sender.send(key.clone()).unwrap();
        permits.acquire().await.unwrap().forget();
        key != "a"
    };
    let check = async {
        assert_eq!(started_keys.recv().await.unwrap(), "a");
        assert_eq!(started_keys.recv().await.unwrap(), "b");
        assert!(started_keys.is_empty());
        permits.add_permits(3);
        assert_eq!(started_keys.recv().await.unwrap(), "c");
        assert_eq!(started_keys.recv().await.unwrap(), "a");
    };
    tokio::select! {
        () = queue.run(2, reconcile) => unreachable!("WorkQueue::run returned"),
        () = check => {}
    }
}
