//! API calls from a process, with injected loss and delay.

use plimsoll_ledger::Time;

use crate::model::process::Pid;
use crate::model::server::LEDGER_WATCH;
use crate::simulation::Simulation;

impl Simulation {
    /// Returns the time until which process `pid` cannot reach the API server.
    pub(crate) fn get_partition_end(&self, pid: Pid) -> Time {
        self.network.down_until.max(self.processes[pid].partitioned_until)
    }

    pub(crate) fn pick_latency(&mut self) -> Time {
        self.pick_millis(1..=4 + self.network.jitter_millis)
    }

    /// Runs `serve` on the server at most once. `on_response` receives `None` if the call failed.
    pub(crate) fn call_api_server<T: 'static>(
        &mut self,
        pid: Pid,
        processing_time: Time,
        serve: impl FnOnce(&mut Self) -> T + 'static,
        on_response: impl FnOnce(&mut Self, Option<T>) + 'static,
    ) {
        let timeout = self.pick_millis(20..=3000);
        if self.now < self.get_partition_end(pid)
            || self.sample_percent(self.network.lost_request_percent)
        {
            self.event_counts.increment("lost request");
            return self
                .schedule_in_process(pid, timeout, |simulation| on_response(simulation, None));
        }
        let mut request_delay = self.pick_latency() + processing_time;
        if self.sample_percent(self.network.delayed_request_percent) {
            self.event_counts.increment("delayed request");
            request_delay = self.pick_long_delay();
        }
        if self.sample_percent(self.network.lost_response_percent) {
            self.event_counts.increment("lost response");
            if self.sample_percent(50) {
                // The broken connection also carried the ledger watch.
                let until = self.now + timeout + self.pick_millis(0..=500);
                let watch = &mut self.processes[pid].watches[LEDGER_WATCH];
                watch.stalled_until = watch.stalled_until.max(until);
            }
            self.schedule(request_delay, |simulation| drop(serve(simulation)));
            return self
                .schedule_in_process(pid, timeout, |simulation| on_response(simulation, None));
        }
        let mut response_delay = self.pick_latency();
        if self.sample_percent(self.network.delayed_response_percent) {
            self.event_counts.increment("delayed response");
            response_delay = self.pick_long_delay();
        }
        self.schedule(request_delay, move |simulation| {
            let result = serve(simulation);
            simulation.schedule_in_process(pid, response_delay, |simulation| {
                on_response(simulation, Some(result))
            });
        });
    }

    fn pick_long_delay(&mut self) -> Time {
        if self.sample_percent(70) {
            self.pick_millis(100..=3000)
        } else {
            self.pick_millis(3000..=30_000)
        }
    }
}
