//! Holds: reservations for admitted requests whose objects are not in the view yet.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::amounts::Amounts;
use crate::messages::{Operation, Request};
use crate::quota_definition::QuotaDefinition;
use crate::timing::{COMMIT_DEADLINE, DELAYED_HOLD_THRESHOLD, LIVE_READ_INTERVAL};
use crate::types::{ResourceVersion, Time};
use crate::view::{ObjectEntry, ObjectKey, Uid};

/// Once this many addresses are recorded, every caller is treated as confirmed.
const MAX_CONFIRMED_CALLERS: usize = 4096;

pub(crate) struct Hold<O> {
    operation: Operation<O>,
    object: O,
    /// Conflicting holds share capacity only within one epoch. A new epoch starts whenever older
    /// holds may be charged to a quota without allocated capacity, so that no later request is
    /// discounted against them.
    epoch: u64,
    expires_at: Time,
    pub caller: Option<IpAddr>,
}

/// The holds on one object name.
pub(crate) struct HoldGroup<O> {
    holds: SmallVec<Hold<O>, 1>,
    /// The earliest time for the next live read. `None` while one is in flight.
    next_read_at: Option<Time>,
}

pub(crate) struct HoldTable<O> {
    /// Groups are boxed, so that resizing the table during a burst is cheap.
    groups: HashMap<ObjectKey, Box<HoldGroup<O>>>,
    epoch: u64,
    /// The addresses from which a create was later stored. Only an API server can cause that.
    confirmed_callers: HashSet<IpAddr>,
}

/// Returns the usage that a request adds to a quota, clamped to at least zero.
pub(crate) fn compute_increase<Q: QuotaDefinition>(
    definition: &Q,
    group_resource: &str,
    operation: &Operation<Q::Object>,
    object: &Q::Object,
) -> Amounts {
    let mut increase = definition.compute_cost(group_resource, object);
    match operation {
        Operation::Create { .. } => increase.subtract_saturating(&Amounts::zero(increase.len())),
        Operation::Update { old_object, .. } => {
            increase.subtract_saturating(&definition.compute_cost(group_resource, old_object))
        }
    }
    increase
}

pub(crate) fn can_evaluate_request<Q: QuotaDefinition>(
    definition: &Q,
    group_resource: &str,
    operation: &Operation<Q::Object>,
    object: &Q::Object,
) -> bool {
    definition.can_evaluate(group_resource, object)
        && !matches!(operation, Operation::Update { old_object, .. } if !definition.can_evaluate(group_resource, old_object))
}

impl<O> Operation<O> {
    /// The version that an update replaces, or `None` for a create. Of the operations on one object
    /// with the same base version, at most one can be stored.
    fn base_version(&self) -> Option<ResourceVersion> {
        match self {
            Self::Create { .. } => None,
            Self::Update { base_version, .. } => Some(*base_version),
        }
    }

    /// Whether the operation's result is visible in a view that is at `watch_version` and has
    /// `entry` for the object.
    pub(crate) fn is_resolved(
        &self,
        watch_version: ResourceVersion,
        entry: Option<&ObjectEntry<O>>,
    ) -> bool {
        match self {
            Self::Create { uid } => entry.is_some_and(|entry| entry.uid == *uid),
            Self::Update { base_version, .. } => {
                watch_version > *base_version
                    && entry.is_none_or(|entry| entry.version > *base_version)
            }
        }
    }
}

impl<O> Hold<O> {
    pub(crate) fn operation(&self) -> &Operation<O> {
        &self.operation
    }

    pub(crate) fn is_overdue(&self, now: Time) -> bool {
        self.expires_at <= now
    }

    /// Rule 5: whether a live read that was sent at `sent_at` and returned `found` proves that the
    /// request was not stored.
    pub(crate) fn has_expired(&self, sent_at: Time, found: Option<(Uid, ResourceVersion)>) -> bool {
        self.is_overdue(sent_at)
            && found.is_none_or(|(found_uid, version)| match &self.operation {
                Operation::Create { uid } => found_uid != *uid,
                Operation::Update { base_version, .. } => version <= *base_version,
            })
    }

    fn conflict_key(&self) -> (u64, Option<ResourceVersion>) {
        (self.epoch, self.operation.base_version())
    }
}

impl<O> HoldGroup<O> {
    pub(crate) fn holds(&self) -> &[Hold<O>] {
        &self.holds
    }

    pub(crate) fn is_delayed(&self, now: Time) -> bool {
        self.holds
            .iter()
            .any(|hold| now + COMMIT_DEADLINE >= hold.expires_at + DELAYED_HOLD_THRESHOLD)
    }

    /// Returns the group's total cost. Conflicting holds count as their maximum, and all others are
    /// summed.
    pub(crate) fn compute_cost<Q: QuotaDefinition<Object = O>>(
        &self,
        definition: &Q,
        group_resource: &str,
    ) -> Amounts {
        let mut total = Amounts::zero(definition.limits().len());
        for conflicting_holds in self.holds.chunk_by(|a, b| a.conflict_key() == b.conflict_key()) {
            total += &compute_max_increase(definition, group_resource, conflicting_holds.iter());
        }
        total
    }

    pub(crate) fn count_unevaluated<Q: QuotaDefinition<Object = O>>(
        &self,
        definition: &Q,
        group_resource: &str,
    ) -> usize {
        self.holds
            .iter()
            .filter(|it| {
                !can_evaluate_request(definition, group_resource, &it.operation, &it.object)
            })
            .count()
    }
}

fn compute_max_increase<'a, Q: QuotaDefinition<Object: 'a>>(
    definition: &Q,
    group_resource: &str,
    holds: impl Iterator<Item = &'a Hold<Q::Object>>,
) -> Amounts {
    let mut max_increase = Amounts::zero(definition.limits().len());
    for hold in holds {
        max_increase.combine(
            &compute_increase(definition, group_resource, &hold.operation, &hold.object),
            Ord::max,
        );
    }
    max_increase
}

impl<O> Default for HoldTable<O> {
    fn default() -> Self {
        Self { groups: HashMap::default(), epoch: 0, confirmed_callers: HashSet::default() }
    }
}

impl<O> HoldTable<O> {
    pub(crate) fn start_epoch(&mut self) {
        self.epoch += 1;
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&HoldGroup<O>> {
        self.groups.get(key).map(Box::as_ref)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &HoldGroup<O>)> {
        self.groups.iter().map(|(key, group)| (key, &**group))
    }

    /// Subtracts from `increase` the capacity that conflicting holds already reserve.
    pub(crate) fn subtract_conflicting_holds<Q: QuotaDefinition<Object = O>>(
        &self,
        definition: &Q,
        request: &Request<O>,
        increase: &mut Amounts,
    ) {
        if let Some(group) = self.groups.get(&request.key) {
            let conflict_key = (self.epoch, request.operation.base_version());
            let conflicting_holds =
                group.holds.iter().filter(|hold| hold.conflict_key() == conflict_key);
            increase.subtract_saturating(&compute_max_increase(
                definition,
                &request.key.group_resource,
                conflicting_holds,
            ));
        }
    }

    pub(crate) fn add(&mut self, now: Time, request: Request<O>) {
        let Request { key, operation, object, caller, .. } = request;
        let hold = Hold {
            operation,
            object,
            caller,
            epoch: self.epoch,
            expires_at: now + COMMIT_DEADLINE,
        };
        let new_group = || Box::new(HoldGroup { holds: SmallVec::new(), next_read_at: Some(now) });
        let holds = &mut self.groups.entry(key).or_insert_with(new_group).holds;
        holds.insert(
            holds.partition_point(|other| other.conflict_key() <= hold.conflict_key()),
            hold,
        );
    }

    pub(crate) fn release(&mut self, key: &ObjectKey, should_release: impl Fn(&Hold<O>) -> bool) {
        if let Some(group) = self.groups.get_mut(key) {
            group.holds.retain(|hold| !should_release(hold));
            if group.holds.is_empty() {
                self.groups.remove(key);
            }
        }
    }

    /// Records that an object with `uid` is stored under `key`.
    pub(crate) fn confirm_caller(&mut self, key: &ObjectKey, uid: Uid) {
        for hold in self.groups.get(key).into_iter().flat_map(|group| &group.holds) {
            if let Some(caller) = hold.caller
                && matches!(hold.operation, Operation::Create { uid: created_uid } if created_uid == uid)
                && self.confirmed_callers.len() < MAX_CONFIRMED_CALLERS
            {
                self.confirmed_callers.insert(caller);
            }
        }
    }

    pub(crate) fn is_confirmed_caller(&self, caller: IpAddr) -> bool {
        self.confirmed_callers.len() >= MAX_CONFIRMED_CALLERS
            || self.confirmed_callers.contains(&caller)
    }

    pub(crate) fn remove_resource(&mut self, group_resource: &str) {
        self.groups.retain(|key, _| key.group_resource != group_resource);
    }

    /// Returns the objects with an overdue hold that are due for a live read, and marks those reads
    /// as in flight.
    pub(crate) fn start_live_reads(&mut self, now: Time) -> Vec<ObjectKey> {
        let mut keys = Vec::new();
        for (key, group) in &mut self.groups {
            let may_read = group.next_read_at.is_some_and(|next_read_at| next_read_at <= now);
            if may_read && group.holds.iter().any(|hold| hold.is_overdue(now)) {
                group.next_read_at = None;
                keys.push(key.clone());
            }
        }
        keys.sort();
        keys
    }

    pub(crate) fn finish_live_read(&mut self, now: Time, key: &ObjectKey) {
        if let Some(group) = self.groups.get_mut(key) {
            group.next_read_at = Some(now + LIVE_READ_INTERVAL);
        }
    }
}
