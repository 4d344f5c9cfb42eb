//! A scenario: steps that run in order on one fixture, and the prerequisites of each step.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::output::{log_line, take_captured};

/// The state that the steps of a scenario share.
pub(crate) trait Fixture: 'static {
    type Checkpoint;

    /// Called before each step.
    async fn save_checkpoint(&mut self) -> Self::Checkpoint;

    /// Called after a failed step. Logs diagnostics, and reverts what the step changed only
    /// temporarily, so that independent steps can run.
    async fn recover(&mut self, checkpoint: Self::Checkpoint) -> Result<()>;
}

impl Fixture for () {
    type Checkpoint = ();

    async fn save_checkpoint(&mut self) {}

    async fn recover(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}

type StepFunction<F> = for<'a> fn(&'a mut F) -> LocalBoxFuture<'a, Result<()>>;

pub(crate) struct Step<F> {
    name: &'static str,
    function: StepFunction<F>,
    prerequisites: Vec<&'static str>,
}

impl<F> Step<F> {
    pub(crate) fn new(
        name: &'static str,
        prerequisites: &[&'static str],
        function: StepFunction<F>,
    ) -> Self {
        Self { name, function, prerequisites: prerequisites.into() }
    }
}

/// Makes each step of `chain` require the previous one, and each of `dependents` require the last.
pub(crate) fn link_steps<F>(mut chain: Vec<Step<F>>, dependents: Vec<Step<F>>) -> Vec<Step<F>> {
    let mut previous = None;
    for step in &mut chain {
        step.prerequisites.extend(previous.replace(step.name));
    }
    for mut step in dependents {
        step.prerequisites.extend(previous);
        chain.push(step);
    }
    chain
}

/// Lists steps in the order in which they run. Each is an `async fn(&mut F) -> Result<()>`.
///
/// | Syntax | Meaning |
/// |---|---|
/// | `a, b` | `b` is independent of `a` |
/// | `a => b => c` | Each step requires the previous one |
/// | `a { b, c }` | `b` and `c` require `a` |
/// | `c after [a, b]` | `c` requires the earlier steps `a` and `b` |
///
/// A step is not run if one of its prerequisites has failed. A filter that selects a step also runs
/// its prerequisites, and no other step.
macro_rules! steps {
    () => { Vec::new() };
    ($(
        $($name:ident $(after [$($prerequisite:ident),+ $(,)?])?)=>+
        $({ $($dependents:tt)+ })?
    ),+ $(,)?) => {
        Vec::from_iter([$($crate::runner::scenario::link_steps(
            vec![$($crate::runner::scenario::Step::new(
                stringify!($name),
                &[$($(stringify!($prerequisite)),+)?],
                |fixture| Box::pin($name(fixture)),
            )),+],
            $crate::runner::scenario::steps![$($($dependents)+)?],
        )),+].into_iter().flatten())
    };
}
pub(crate) use steps;

/// `scenario!(NAME, START, { STEPS })` creates a scenario whose tests are `MODULE::NAME::STEP`.
/// `START` is a future of the fixture, and `STEPS` has the syntax of [`steps`].
macro_rules! scenario {
    ($name:ident, $start:expr, { $($steps:tt)+ }) => {
        $crate::runner::scenario::Scenario::new(
            concat!(module_path!(), "::", stringify!($name)),
            async || $start.await,
            $crate::runner::scenario::steps![$($steps)+],
        )
    };
}
pub(crate) use scenario;

/// A test that shares no fixture: an `async fn() -> Result<()>`.
macro_rules! async_test {
    ($name:ident) => {
        $crate::runner::scenario::Scenario::from_test(module_path!(), stringify!($name), |_| {
            Box::pin($name())
        })
    };
}
pub(crate) use async_test;

/// A test that shares no fixture and does not wait: a `fn() -> Result<()>`.
macro_rules! sync_test {
    ($name:ident) => {
        $crate::runner::scenario::Scenario::from_test(module_path!(), stringify!($name), |_| {
            Box::pin(async { $name() })
        })
    };
}
pub(crate) use sync_test;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum StepResult {
    Passed,
    Failed(String),
    NotRun(String),
}

/// Receives the index and result of each selected step.
type Reporter<'a> = &'a mut dyn FnMut(usize, StepResult);
type ScenarioFunction = Box<dyn FnOnce(&[bool], Reporter) + Send>;

pub(crate) struct Scenario {
    pub(super) test_names: Vec<String>,
    pub(super) is_slow: bool,
    function: ScenarioFunction,
}

impl Scenario {
    /// `path` starts with the name of the crate, which test names omit.
    pub(crate) fn new<F: Fixture>(
        path: &'static str,
        start: impl AsyncFnOnce() -> Result<F> + Send + 'static,
        steps: Vec<Step<F>>,
    ) -> Self {
        let prefix = path.split_once("::").map_or(path, |(_, prefix)| prefix);
        let test_names = steps.iter().map(|step| format!("{prefix}::{}", step.name)).collect();
        let prerequisites = resolve_prerequisites(prefix, &steps);
        let function: ScenarioFunction = Box::new(move |selection, report| {
            let started_at = Instant::now();
            // If the runtime does not start, each test fails because its channel closes.
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(run_steps(start, &steps, &prerequisites, selection, report));
                }
                Err(error) => eprintln!("failed to start the runtime of {prefix}: {error}"),
            }
            log_line!("scenario {prefix} took {:.1?}", started_at.elapsed());
            take_captured();
        });
        Self { test_names, is_slow: false, function }
    }

    pub(crate) fn from_test(
        path: &'static str,
        name: &'static str,
        function: StepFunction<()>,
    ) -> Self {
        Self::new(path, async || Ok(()), vec![Step::new(name, &[], function)])
    }

    /// Starts this scenario before the others, which start in descending order of step count. It is
    /// for a scenario that takes minutes, so that the suite does not end with it running alone.
    pub(crate) fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    /// Runs the steps that are true in `selection`, and their prerequisites.
    pub(super) fn run(self, selection: &[bool], report: Reporter) {
        (self.function)(selection, report);
    }
}

/// Returns the indices of each step's prerequisites. Panics on an invalid list of steps.
fn resolve_prerequisites<F>(scenario_name: &str, steps: &[Step<F>]) -> Vec<Vec<usize>> {
    let resolve = |(index, step): (usize, &Step<F>)| {
        let find_earlier = |name: &&str| steps[..index].iter().position(|it| it.name == *name);
        assert!(find_earlier(&step.name).is_none(), "{scenario_name} has {} twice", step.name);
        let indices = Vec::from_iter(step.prerequisites.iter().filter_map(find_earlier));
        assert!(
            indices.len() == step.prerequisites.len(),
            "{scenario_name}::{} requires {:?}, which are not all earlier steps",
            step.name,
            step.prerequisites
        );
        indices
    };
    steps.iter().enumerate().map(resolve).collect()
}

async fn run_steps<F: Fixture>(
    start: impl AsyncFnOnce() -> Result<F>,
    steps: &[Step<F>],
    prerequisites: &[Vec<usize>],
    selection: &[bool],
    report: Reporter<'_>,
) {
    let mut is_needed = selection.to_vec();
    for index in (0..steps.len()).rev() {
        if is_needed[index] {
            prerequisites[index].iter().for_each(|&earlier| is_needed[earlier] = true);
        }
    }
    let mut failures = Failures { selection, causes: vec![None; steps.len()], all: Vec::new() };
    let mut fixture = match catch_panic(start()).await {
        Ok(fixture) => Ok(fixture),
        Err(error) => Err(failures.record("the start of the scenario", &error, false)),
    };
    take_captured();
    for (index, step) in steps.iter().enumerate().filter(|(index, _)| is_needed[*index]) {
        let failed_prerequisite = prerequisites[index].iter().find_map(|&it| failures.causes[it]);
        let state = match (&mut fixture, failed_prerequisite) {
            (Ok(state), None) => state,
            (&mut Err(cause), _) | (_, Some(cause)) => {
                report(index, failures.skip_step(index, cause));
                continue;
            }
        };
        let checkpoint = state.save_checkpoint().await;
        let Err(error) = catch_panic((step.function)(state)).await else {
            take_captured();
            report(index, StepResult::Passed);
            continue;
        };
        let recovery = catch_panic(state.recover(checkpoint)).await;
        let cause = failures.record(step.name, &error, selection[index]);
        failures.causes[index] = Some(cause);
        report(index, StepResult::Failed(failures.all[cause].details.clone()));
        if let Err(error) = recovery {
            let name = format!("the recovery after {}", step.name);
            fixture = Err(failures.record(&name, &error, false));
        }
    }
}

struct Failure {
    name: String,
    details: String,
    /// Whether a selected test has failed with `details`.
    is_reported: bool,
}

struct Failures<'a> {
    selection: &'a [bool],
    /// For each step that failed or was not run, the index of the cause in `all`.
    causes: Vec<Option<usize>>,
    all: Vec<Failure>,
}

impl Failures<'_> {
    /// Returns the index of the new failure.
    fn record(&mut self, name: &str, error: &anyhow::Error, is_reported: bool) -> usize {
        let details = format!("{}Error: {error:?}", take_captured());
        self.all.push(Failure { name: name.into(), details, is_reported });
        self.all.len() - 1
    }

    /// If no selected test has reported `cause`, this step fails with it, so that the run fails.
    fn skip_step(&mut self, index: usize, cause: usize) -> StepResult {
        self.causes[index] = Some(cause);
        let failure = &mut self.all[cause];
        let reason = format!("not run, because {} failed", failure.name);
        if failure.is_reported || !self.selection[index] {
            return StepResult::NotRun(reason);
        }
        failure.is_reported = true;
        StepResult::Failed(format!("{reason}:\n{}", failure.details))
    }
}

async fn catch_panic<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let format_panic = |payload: Box<dyn Any + Send>| {
        let owned_message = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned_message.or(payload.downcast_ref::<&str>().copied());
        Err(anyhow!("panicked: {}", message.unwrap_or("with no message")))
    };
    AssertUnwindSafe(future).catch_unwind().await.unwrap_or_else(format_panic)
}
