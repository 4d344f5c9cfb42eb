//! The simulation's state, virtual clock and step scheduler.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use plimsoll_ledger::Time;

use crate::model::call::ClientResponse;
use crate::model::event_counts::EventCounts;
use crate::model::network::Network;
use crate::model::oracle::Oracle;
use crate::model::process::{Pid, Process};
use crate::model::server::Server;

pub(crate) type Step = Box<dyn FnOnce(&mut Simulation)>;

pub(crate) const fn seconds(count: u64) -> Time {
    Time::from_secs(count)
}

pub(crate) struct Simulation {
    pub now: Time,
    pub rng: Rng,
    pub server: Server,
    pub network: Network,
    pub processes: Vec<Process>,
    pub oracle: Oracle,
    pub event_counts: EventCounts,
    pub responses: Vec<ClientResponse>,
    /// Runs whenever a client receives its response.
    pub on_response: Option<fn(&mut Self)>,
    scheduled_steps: BTreeMap<(Time, u64), Step>,
    last_id: u64,
}

impl Simulation {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            now: Time::ZERO,
            rng: Rng::with_seed(seed),
            server: Server::default(),
            network: Network::default(),
            processes: Vec::new(),
            oracle: Oracle::default(),
            event_counts: EventCounts::default(),
            responses: Vec::new(),
            on_response: None,
            scheduled_steps: BTreeMap::new(),
            last_id: 0,
        }
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn schedule(&mut self, delay: Time, step: impl FnOnce(&mut Self) + 'static) {
        let order = self.next_id();
        self.scheduled_steps.insert((self.now + delay, order), Box::new(step));
    }

    pub(crate) fn run_for(&mut self, duration: Time) {
        let end = self.now + duration;
        while let Some(next) = self.scheduled_steps.first_entry().filter(|next| next.key().0 <= end)
        {
            let ((scheduled_at, _), step) = next.remove_entry();
            self.now = scheduled_at;
            step(self);
        }
        self.now = end;
    }

    pub(crate) fn pick_millis(&mut self, range: RangeInclusive<u64>) -> Time {
        Time::from_micros(self.rng.u64(range.start() * 1000..=range.end() * 1000))
    }

    pub(crate) fn sample_percent(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Returns the processes that accept requests.
    pub(crate) fn list_serving_pids(&self) -> Vec<Pid> {
        (0..self.processes.len()).filter(|pid| self.processes[*pid].is_serving).collect()
    }
}
