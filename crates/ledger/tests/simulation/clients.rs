//! The path of a client's request: through the webhook and, if admitted, into storage.

use plimsoll_ledger::timing::{MAX_REQUEST_TIMEOUT, TICK_INTERVAL};
use plimsoll_ledger::{
    AdmissionOutcome, Decision, DenialCause, Namespace, ObjectKey, Operation, Request, Time, Uid,
};

use crate::common::RESOURCES;
use crate::model::call::{ClientCall, ClientResponse, RequestOutcome};
use crate::model::process::Pid;
use crate::model::server::NAMESPACE_WATCH;
use crate::simulation::{Simulation, seconds};

/// The API server stores no request later than this after its arrival.
pub(crate) const API_SERVER_DEADLINE: Time = seconds(34);

impl Simulation {
    pub(crate) fn build_call(
        &self,
        key: ObjectKey,
        operation: Operation<i64>,
        object: i64,
    ) -> ClientCall {
        let request = Request {
            key,
            operation,
            object,
            dry_run: false,
            is_name_available: false,
            caller: None,
        };
        let deadline = self.now + API_SERVER_DEADLINE;
        ClientCall {
            request,
            deadline,
            outcome: RequestOutcome::StoredPromptly,
            live_namespace_version: 0,
        }
    }

    pub(crate) fn build_create(
        &mut self,
        resource: &str,
        namespace: &str,
        size: i64,
    ) -> ClientCall {
        let name = format!("o{}", self.next_id());
        let uid = Uid::new(&name);
        let key = ObjectKey {
            group_resource: resource.into(),
            namespace: namespace.into(),
            name: name.into(),
        };
        self.build_call(key, Operation::Create { uid }, size)
    }

    pub(crate) fn send_call(&mut self, pid: Pid, call: ClientCall) {
        let delay = self.pick_millis(0..=2);
        self.schedule_in_process(pid, delay, move |simulation| simulation.admit_call(pid, call));
    }

    pub(crate) fn send_racing_creates(&mut self, pid: Pid, percent: u32) {
        for resource in RESOURCES {
            if self.network.sends_racing_creates && self.sample_percent(percent) {
                let call = self.build_create(resource, "n0", 1);
                self.send_call(pid, call);
            }
        }
    }

    /// Sends `call`, and runs the simulation until it is stored or denied.
    pub(crate) fn send_and_wait(&mut self, pid: Pid, call: ClientCall) -> Option<DenialCause> {
        self.responses.clear();
        self.send_call(pid, call);
        let end = self.now + MAX_REQUEST_TIMEOUT + seconds(1);
        while self.responses.is_empty() && self.now < end {
            self.run_for(TICK_INTERVAL);
        }
        self.run_for(TICK_INTERVAL);
        self.responses
            .pop()
            .expect("the request must get a response within MAX_REQUEST_TIMEOUT")
            .denial
    }

    fn admit_call(&mut self, pid: Pid, call: ClientCall) {
        if self.get_identity(pid).is_none() || !self.processes[pid].is_serving {
            return self.event_counts.increment("replica not serving");
        }
        let now = self.get_process_time(pid);
        match self.processes[pid].replica.admit(now, call.request.clone()) {
            AdmissionOutcome::Decided(decision) => self.handle_decision(pid, call, decision),
            AdmissionOutcome::Waiting(request_id) => {
                self.event_counts.increment("waited");
                self.processes[pid].waiting.insert(request_id, call);
            }
            AdmissionOutcome::UnknownNamespace(_) => self.read_namespace(pid, call),
            AdmissionOutcome::NameInUse(_) => self.check_name_available(pid, call),
        }
    }

    fn read_namespace(&mut self, pid: Pid, call: ClientCall) {
        self.event_counts.increment("unknown namespace");
        let name = call.request.key.namespace.clone();
        let read = move |simulation: &mut Self| {
            let (version, labels) = *simulation.server.namespaces.get(&name)?;
            Some(Namespace { name, version, labels })
        };
        self.call_api_server(pid, Time::ZERO, read, move |simulation, found| {
            if let Some(namespace) = found.flatten() {
                let live_namespace_version = namespace.version;
                simulation.processes[pid].replica.on_namespace_read(namespace);
                simulation.admit_call(pid, ClientCall { live_namespace_version, ..call });
            }
        });
    }

    fn check_name_available(&mut self, pid: Pid, mut call: ClientCall) {
        self.event_counts.increment("name in use");
        let key = call.request.key.clone();
        let is_free = move |simulation: &mut Self| !simulation.server.objects.contains_key(&key);
        self.call_api_server(pid, Time::ZERO, is_free, move |simulation, is_free| {
            if is_free == Some(true) {
                call.request.is_name_available = true;
                simulation.admit_call(pid, call);
            }
        });
    }

    pub(crate) fn handle_decision(&mut self, pid: Pid, call: ClientCall, decision: Decision) {
        let denial = decision.denial.map(|denial| denial.cause);
        self.responses.push(ClientResponse { size: call.request.object, denial });
        if !decision.audited_denials.is_empty() {
            self.event_counts.increment("audited");
        }
        let mut delay = self.pick_millis(2..=15);
        match denial {
            Some(cause) => self.event_counts.increment(&format!("denied as {cause:?}")),
            None if call.request.dry_run => self.event_counts.increment("dry run"),
            None if self.now + delay > call.deadline => {
                self.event_counts.increment("response after deadline")
            }
            None => {
                self.event_counts.increment("admitted");
                let remaining = call.deadline - self.now;
                delay = match call.outcome {
                    RequestOutcome::StoredPromptly => delay,
                    RequestOutcome::StoredLate if self.sample_percent(50) => {
                        remaining.mul_f64(self.rng.f64())
                    }
                    RequestOutcome::StoredLate | RequestOutcome::NeverStored => remaining,
                };
                let watch_version = self.processes[pid].watches[NAMESPACE_WATCH].watch_version;
                let request_number = self.record_admission(
                    pid,
                    call.clone(),
                    watch_version.max(call.live_namespace_version),
                );
                self.schedule(delay, move |simulation| simulation.store_request(request_number));
            }
        }
        if let Some(on_response) = self.on_response {
            self.schedule(delay, on_response);
        }
    }

    /// Whether the API server would store `call` in its current state.
    pub(crate) fn can_store(&self, call: &ClientCall) -> bool {
        let key = &call.request.key;
        self.server.namespaces.contains_key(&key.namespace)
            && self.server.objects.get(key).map(|object| object.version) == call.base_version()
    }

    fn store_request(&mut self, request_number: u64) {
        let in_flight = self.oracle.take_in_flight_request(request_number);
        let ClientCall { request, outcome, .. } = &in_flight.call;
        if *outcome == RequestOutcome::NeverStored {
            return self.event_counts.increment("never stored");
        }
        let (event, uid) = match (&request.operation, self.can_store(&in_flight.call)) {
            (Operation::Create { .. }, false) => {
                return self.event_counts.increment("duplicate name");
            }
            (Operation::Update { .. }, false) => {
                return self.event_counts.increment("stale update");
            }
            (Operation::Create { uid }, true) => ("create", *uid),
            (Operation::Update { old_object, .. }, true) => {
                let event = if *old_object < request.object {
                    "increasing update"
                } else {
                    "non-increasing update"
                };
                (event, self.server.objects[&request.key].uid)
            }
        };
        self.event_counts.increment(event);
        if *outcome == RequestOutcome::StoredLate {
            self.event_counts.increment("stored late");
        }
        self.put_object(&request.key, uid, request.object);
        self.check_store(in_flight);
    }
}
