//! Tests of the runner: a step that was not run is never reported as passed.

use std::thread;

use anyhow::{Result, anyhow, bail, ensure};

use super::scenario::{Fixture, Scenario, StepResult, async_test, scenario};

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        async_test!(a_failure_skips_only_its_dependents),
        async_test!(a_filter_runs_only_the_selected_step_and_its_prerequisites),
        async_test!(a_failed_prerequisite_outside_the_filter_fails_the_selected_step),
        async_test!(a_failed_start_fails_one_step_and_skips_the_others),
        async_test!(a_panic_fails_only_its_step),
    ]
}

struct Counter(usize);

impl Fixture for Counter {
    type Checkpoint = usize;

    async fn save_checkpoint(&mut self) -> usize {
        self.0
    }

    async fn recover(&mut self, checkpoint: usize) -> Result<()> {
        self.0 = checkpoint;
        Ok(())
    }
}

async fn increment(counter: &mut Counter) -> Result<()> {
    counter.0 += 1;
    Ok(())
}

async fn increment_again(counter: &mut Counter) -> Result<()> {
    increment(counter).await
}

async fn increment_and_fail(counter: &mut Counter) -> Result<()> {
    increment(counter).await?;
    bail!("injected error")
}

/// `resume_unwind` skips the panic hook, which would print to stderr.
async fn increment_and_panic(counter: &mut Counter) -> Result<()> {
    increment(counter).await?;
    std::panic::resume_unwind(Box::new("injected panic"))
}

async fn expect_one(counter: &mut Counter) -> Result<()> {
    ensure!(counter.0 == 1, "the counter is {}", counter.0);
    Ok(())
}

async fn start_counter() -> Result<Counter> {
    Ok(Counter(0))
}

/// Runs the steps of `scenario` at `selected` indices, and compares the start of each result's
/// text with `expected`.
fn check_results(scenario: Scenario, selected: &[usize], expected: &[&str]) -> Result<()> {
    let selection = Vec::from_iter((0..scenario.test_names.len()).map(|it| selected.contains(&it)));
    // A scenario starts its own runtime, which cannot be nested in the runtime of this test.
    let run = thread::spawn(move || {
        let mut results = Vec::new();
        scenario.run(&selection, &mut |index, result| {
            results.extend(selection[index].then(|| match result {
                StepResult::Passed => "passed".to_owned(),
                StepResult::Failed(details) => format!("failed: {details}"),
                StepResult::NotRun(reason) => reason,
            }));
        });
        results
    });
    let actual = run.join().map_err(|_| anyhow!("the scenario's thread panicked"))?;
    let is_match = actual.len() == expected.len()
        && actual.iter().zip(expected).all(|(actual, expected)| actual.starts_with(expected));
    ensure!(is_match, "got {actual:?}, expected {expected:?}");
    Ok(())
}

async fn a_failure_skips_only_its_dependents() -> Result<()> {
    let scenario = scenario!(sample, start_counter(), {
        increment { increment_and_fail => increment_again => increment_and_panic, expect_one },
    });
    let not_run = "not run, because increment_and_fail failed";
    let expected = ["passed", "failed: Error: injected error", not_run, not_run, "passed"];
    check_results(scenario, &[0, 1, 2, 3, 4], &expected)
}

async fn a_filter_runs_only_the_selected_step_and_its_prerequisites() -> Result<()> {
    let scenario = scenario!(sample, start_counter(), {
        increment, increment_again, expect_one after [increment],
    });
    check_results(scenario, &[2], &["passed"])
}

async fn a_failed_prerequisite_outside_the_filter_fails_the_selected_step() -> Result<()> {
    let scenario = scenario!(sample, start_counter(), {
        increment_and_fail => increment => expect_one,
    });
    let expected = "failed: not run, because increment_and_fail failed:\nError: injected error";
    check_results(scenario, &[2], &[expected])
}

async fn a_failed_start_fails_one_step_and_skips_the_others() -> Result<()> {
    let scenario = scenario!(sample, async { Err(anyhow!("no cluster")) }, {
        increment, expect_one,
    });
    let not_run = "not run, because the start of the scenario failed";
    check_results(scenario, &[0, 1], &[&format!("failed: {not_run}:\nError: no cluster"), not_run])
}

async fn a_panic_fails_only_its_step() -> Result<()> {
    let scenario = scenario!(sample, start_counter(), {
        increment_and_panic, increment, expect_one,
    });
    let expected = ["failed: Error: panicked: injected panic", "passed", "passed"];
    check_results(scenario, &[0, 1, 2], &expected)
}
