//! Runs scenarios concurrently, and reports each step as a test in libtest's format.
//!
//! libtest-mimic parses the arguments and prints the results. It runs each test as an independent
//! closure, while the steps of a scenario must run in order on one thread. So scenarios run on a
//! separate thread pool, and the closure of each test only waits for the result of its step.

pub(crate) mod output;
pub(crate) mod scenario;
mod self_test;

use std::cmp::Reverse;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError, mpsc};
use std::{env, thread};

use libtest_mimic::{Arguments, Completion, Trial};

use scenario::{Scenario, StepResult};

/// An unoptimized build moves each future through the stack, and some futures are large.
const STACK_BYTES: usize = 16 << 20;

/// A scenario, and for each of its steps the channel to its test. A step that the arguments do not
/// select has no channel.
struct Job {
    scenario: Scenario,
    senders: Vec<Option<mpsc::Sender<StepResult>>>,
}

pub(crate) fn run_scenarios(mut scenarios: Vec<Scenario>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    output::set_capture(!arguments.nocapture && !arguments.show_output);
    scenarios.extend(self_test::list_scenarios());
    scenarios.sort_by_key(|scenario| Reverse((scenario.is_slow, scenario.test_names.len())));

    let (mut trials, mut jobs) = (Vec::new(), Vec::new());
    for scenario in scenarios {
        let mut senders = Vec::new();
        for name in &scenario.test_names {
            let (sender, receiver) = mpsc::channel();
            let trial = Trial::ignorable_test(name, move || match receiver.recv()? {
                StepResult::Passed => Ok(Completion::Completed),
                StepResult::Failed(report) => Err(report.into()),
                StepResult::NotRun(reason) => Ok(Completion::ignored_with(reason)),
            });
            let is_selected = !arguments.list
                && !arguments.is_filtered_out(&trial)
                && !arguments.is_ignored(&trial);
            senders.push(is_selected.then_some(sender));
            trials.push(trial);
        }
        if senders.iter().any(Option::is_some) {
            jobs.push(Job { scenario, senders });
        }
    }

    let worker_count = get_worker_count(&arguments);
    // One blocked thread for each selected test, so that each result is printed when it is known.
    let selected_count = jobs.iter().flat_map(|job| job.senders.iter().flatten()).count();
    arguments.test_threads = Some(selected_count.max(2));
    let jobs = Mutex::new(jobs.into_iter());
    let take_job = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    thread::scope(|scope| {
        for _ in 0..worker_count {
            let worker = thread::Builder::new().stack_size(STACK_BYTES);
            let spawned =
                worker.spawn_scoped(scope, || std::iter::from_fn(take_job).for_each(run_job));
            if let Err(error) = spawned {
                eprintln!("failed to start a scenario thread: {error}");
                return ExitCode::FAILURE;
            }
        }
        libtest_mimic::run(&arguments, trials).exit_code()
    })
}

/// The number of concurrent scenarios, from the settings with which libtest limits its threads.
fn get_worker_count(arguments: &Arguments) -> usize {
    let from_environment = || env::var("RUST_TEST_THREADS").ok()?.parse().ok();
    let core_count = || thread::available_parallelism().map_or(1, NonZero::get);
    arguments.test_threads.or_else(from_environment).unwrap_or_else(core_count).max(1)
}

fn run_job(Job { scenario, senders }: Job) {
    let selection = Vec::from_iter(senders.iter().map(Option::is_some));
    scenario.run(&selection, &mut |index, result| {
        if let Some(sender) = &senders[index] {
            // The receiver is dropped only after it has received this result.
            let _ = sender.send(result);
        }
    });
}
