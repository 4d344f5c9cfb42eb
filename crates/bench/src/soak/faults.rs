//! Injects random faults one at a time. Their effects last longer, and so overlap.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use plimsoll_sandbox::{Process, Signal};
use tokio::time::sleep;

use super::event_counts::EventCounts;
use super::fixture::{Fixture, PLIMSOLL_NAMESPACE, REPLICA_COUNT};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Restart,
    Freeze,
    DisconnectWatch,
    StallWatch,
    DropResponses,
    Delay,
    Throttle,
    DeleteLedgers,
    DeleteLeases,
    DeleteSecret,
    RestartApiServer,
    FreezeEtcd,
}

const FAULTS: [Fault; 13] = [
    Fault::Kill,
    Fault::Restart,
    Fault::Freeze,
    Fault::DisconnectWatch,
    Fault::StallWatch,
    Fault::DropResponses,
    Fault::Delay,
    Fault::Throttle,
    Fault::DeleteLedgers,
    Fault::DeleteLeases,
    Fault::DeleteSecret,
    Fault::RestartApiServer,
    Fault::FreezeEtcd,
];

const WATCHES: [&str; 6] = ["pods", "pods", "quantityledgers", "namespaces", "leases", "*"];

pub(super) async fn run_faults(
    fixture: &Fixture,
    seed: u64,
    end_time: Instant,
) -> Result<EventCounts> {
    let (mut rng, fault_counts, start) =
        (Rng::with_seed(seed), EventCounts::default(), Instant::now());
    let mut remaining_faults = Vec::new();
    loop {
        sleep(Duration::from_secs(rng.u64(5..15))).await;
        if Instant::now() >= end_time {
            return Ok(fault_counts);
        }
        // Samples without replacement, so that every fault occurs in a run of a few minutes.
        if remaining_faults.is_empty() {
            remaining_faults.extend(FAULTS);
        }
        let fault = remaining_faults.swap_remove(rng.usize(..remaining_faults.len()));
        eprintln!("{:>5} s  {fault:?}", start.elapsed().as_secs());
        inject_fault(fixture, fault, &mut rng).await?;
        fault_counts.increment(format!("{fault:?}"));
    }
}

async fn inject_fault(fixture: &Fixture, fault: Fault, rng: &mut Rng) -> Result<()> {
    let (any_index, restartable_index) = (rng.usize(..REPLICA_COUNT), rng.usize(1..REPLICA_COUNT));
    // One fault in four lasts longer than a Lease.
    let seconds = if rng.u8(..4) == 0 { rng.u64(31..50) } else { rng.u64(1..12) };
    let duration = Duration::from_secs(seconds);
    let (proxy, watch) = (&fixture.proxies[any_index], WATCHES[rng.usize(..WATCHES.len())]);
    let delete = async |arguments: &[&str]| {
        let command = [
            &["delete", "-n", PLIMSOLL_NAMESPACE, "--ignore-not-found", "--wait=false"],
            arguments,
        ]
        .concat();
        fixture.sandbox.run_kubectl(&command).await.map(drop)
    };
    match fault {
        Fault::Kill => {
            fixture.get_replica(restartable_index).process().send_signal(Signal::Kill)?;
            return fixture.start_replica(restartable_index).await;
        }
        Fault::Restart => {
            fixture.get_replica(restartable_index).stop().await?;
            return fixture.start_replica(restartable_index).await;
        }
        Fault::Freeze => {
            return freeze_process(fixture.get_replica(any_index).process(), duration).await;
        }
        Fault::FreezeEtcd => {
            return freeze_process(fixture.sandbox.etcd(), Duration::from_secs(3)).await;
        }
        Fault::RestartApiServer => return fixture.sandbox.restart_api_server().await,
        Fault::DeleteLedgers => return delete(&["quantityledgers", "--all"]).await,
        Fault::DeleteLeases => return delete(&["leases", "--all"]).await,
        Fault::DeleteSecret => return delete(&["secret", "plimsoll-certificate"]).await,
        Fault::DisconnectWatch => proxy.disconnect_watches(watch, true),
        Fault::StallWatch => proxy.stall_watches(watch, true),
        Fault::DropResponses => proxy.drop_write_responses("quantityledgers", true),
        Fault::Delay => proxy.set_delay(Duration::from_millis(rng.u64(100..3000))),
        Fault::Throttle => proxy.set_throttled(true),
    }
    sleep(duration).await;
    proxy.clear_faults();
    // The proxy's request log would otherwise grow for the whole run.
    proxy.clear_requests();
    Ok(())
}

async fn freeze_process(process: &Process, duration: Duration) -> Result<()> {
    process.send_signal(Signal::Stop)?;
    sleep(duration).await;
    process.send_signal(Signal::Cont)
}
