//! The test fixture: a replica with a manual clock, and builders for its inputs.

use std::iter;

use plimsoll_ledger::timing::TICK_INTERVAL;
use plimsoll_ledger::{
    Action, AdmissionOutcome, Decision, Denial, LedgerRecord, Namespace, ObjectKey, ObjectTable,
    ObservedObject, Operation, QuotaId, Replica, Request, ResourceVersion, Share, StoredLedger,
    Time, Uid, WriteResult,
};

use crate::common::{QuotaSpec, TestQuota, to_units};

pub(crate) struct Fixture {
    pub replica: Replica<TestQuota>,
    pub now: Time,
    last_version: ResourceVersion,
}

pub(crate) fn quota_id() -> QuotaId {
    "a".into()
}

pub(crate) fn pod_key(name: &str) -> ObjectKey {
    ObjectKey { group_resource: "pods".into(), namespace: "team".into(), name: name.into() }
}

pub(crate) fn build_create(name: &str, object: i64) -> Request<i64> {
    let operation = Operation::Create { uid: Uid::new(name) };
    Request {
        key: pod_key(name),
        operation,
        object,
        dry_run: false,
        is_name_available: false,
        caller: None,
    }
}

pub(crate) fn build_update(
    name: &str,
    base_version: ResourceVersion,
    old_size: i64,
    new_size: i64,
) -> Request<i64> {
    Request {
        operation: Operation::Update { base_version, old_object: old_size },
        ..build_create(name, new_size)
    }
}

/// Builds a record with a CPU share for each replica in `shares`.
pub(crate) fn build_record(shares: &[(&str, i64)]) -> LedgerRecord {
    let build_share = |&(replica, cpu): &(&str, i64)| {
        (
            replica.into(),
            Share {
                generation: 1,
                amounts: [("cpu".into(), cpu.into())].into(),
                ..Share::default()
            },
        )
    };
    LedgerRecord {
        generation: 1,
        shares: shares.iter().map(build_share).collect(),
        ..LedgerRecord::default()
    }
}

/// Returns the requested, used, held and hard amounts of the only shortfall of `denial`.
pub(crate) fn get_shortfall_amounts(denial: &Denial) -> [i64; 4] {
    let [shortfall] = &denial.shortfalls[..] else {
        panic!("expected exactly one shortfall, got {denial:?}")
    };
    [shortfall.requested, shortfall.used, shortfall.held, shortfall.hard].map(to_units)
}

impl Fixture {
    /// Creates the replica `me`, with the empty namespace `team` and no quota.
    pub(crate) fn without_quota() -> Self {
        let mut replica = Replica::default();
        let team = Namespace { name: "team".into(), version: 1, labels: 1 };
        replica.on_namespaces_listed(Time::ZERO, 1, vec![team]);
        replica.on_objects_listed(Time::ZERO, "pods", 1, ObjectTable::default());
        replica.join("me".into(), Time::ZERO);
        Self { replica, now: Time::from_secs(1), last_version: 1 }
    }

    /// Creates a replica with one quota of `hard` CPU and an empty ledger.
    pub(crate) fn new(hard: i64) -> Self {
        let mut fixture = Self::without_quota();
        fixture.upsert_quota("a", QuotaSpec::with_cpu_limit(hard));
        fixture.observe_ledger(build_record(&[]));
        fixture
    }

    /// Creates a replica with a quota of 1,000 CPU, a hold of 1 on the pod `first`, and 32 unused.
    pub(crate) fn with_unused_capacity() -> Self {
        let mut fixture = Self::new(1000);
        assert_eq!(fixture.wait_for_decision(build_create("first", 1)).denial, None);
        assert_eq!(fixture.unused_capacity(), 32);
        fixture
    }

    pub(crate) fn upsert_quota(&mut self, name: &str, spec: QuotaSpec) {
        self.replica.upsert_quota(self.now, name.into(), 1, TestQuota::new(name, spec));
    }

    pub(crate) fn next_version(&mut self) -> ResourceVersion {
        self.last_version += 1;
        self.last_version
    }

    pub(crate) fn build_stored_ledger(&mut self, record: LedgerRecord) -> StoredLedger {
        StoredLedger { version: self.next_version(), record }
    }

    pub(crate) fn observe_ledger(&mut self, record: LedgerRecord) {
        let stored = self.build_stored_ledger(record);
        self.replica.on_ledger_changed(self.now, &quota_id(), stored);
    }

    pub(crate) fn observe_pod(&mut self, name: &str, object: i64) -> ResourceVersion {
        let (key, uid, version) = (pod_key(name), Uid::new(name), self.next_version());
        self.replica.on_object_changed(
            self.now,
            ObservedObject { key, uid, version, object, expiry: None },
        );
        version
    }

    pub(crate) fn drain_actions(&mut self) -> Vec<Action> {
        iter::from_fn(|| self.replica.poll(self.now)).collect()
    }

    /// Asserts that the only pending action is a ledger write, and returns its record.
    pub(crate) fn expect_write(&mut self) -> LedgerRecord {
        match &self.drain_actions()[..] {
            [Action::WriteLedger { record, .. }] => record.clone(),
            other => panic!("expected exactly one ledger write, got {other:?}"),
        }
    }

    pub(crate) fn finish_write(&mut self, result: WriteResult) {
        self.replica.on_ledger_written(self.now, &quota_id(), result);
    }

    pub(crate) fn store_write(&mut self, record: LedgerRecord) {
        let stored = self.build_stored_ledger(record);
        self.finish_write(WriteResult::Stored(stored));
    }

    /// Stores every ledger write, and returns the other actions.
    pub(crate) fn store_all_writes(&mut self) -> Vec<Action> {
        let mut other_actions = Vec::new();
        while let Some(action) = self.replica.poll(self.now) {
            if let Action::WriteLedger { quota, record, .. } = action {
                let stored = self.build_stored_ledger(record);
                self.replica.on_ledger_written(self.now, &quota, WriteResult::Stored(stored));
            } else {
                other_actions.push(action);
            }
        }
        other_actions
    }

    /// Advances the clock by one tick, and renews the Lease.
    pub(crate) fn tick(&mut self) {
        self.now += TICK_INTERVAL;
        self.replica.on_lease_renewed(self.now, self.now);
        self.replica.tick(self.now);
    }

    /// Ticks for `duration` while storing every ledger write, and returns the other actions.
    pub(crate) fn advance_time(&mut self, duration: Time) -> Vec<Action> {
        let (end, mut actions) = (self.now + duration, self.store_all_writes());
        while self.now < end {
            self.tick();
            actions.extend(self.store_all_writes());
        }
        actions
    }

    pub(crate) fn enqueue_request(&mut self, request: Request<i64>) {
        let outcome = self.replica.admit(self.now, request);
        assert!(matches!(outcome, AdmissionOutcome::Waiting(_)), "{outcome:?}");
    }

    pub(crate) fn decide_immediately(&mut self, request: Request<i64>) -> Decision {
        match self.replica.admit(self.now, request) {
            AdmissionOutcome::Decided(decision) => decision,
            other => panic!("expected an immediate decision, got {other:?}"),
        }
    }

    pub(crate) fn wait_for_decision(&mut self, request: Request<i64>) -> Decision {
        if let AdmissionOutcome::Decided(decision) = self.replica.admit(self.now, request) {
            return decision;
        }
        for _ in 0..100 {
            for action in self.store_all_writes() {
                if let Action::Respond(_, decision) = action {
                    return decision;
                }
            }
            self.tick();
        }
        panic!("the request got no decision in 100 ticks");
    }

    pub(crate) fn used(&self) -> i64 {
        to_units(self.replica.get_usage("a").unwrap().used[0])
    }

    pub(crate) fn held(&self) -> i64 {
        to_units(self.replica.get_usage("a").unwrap().held[0])
    }

    pub(crate) fn unused_capacity(&self) -> i64 {
        to_units(self.replica.get_usage("a").unwrap().unused_capacity[0])
    }
}
