//! Runs templates in a child process.
//!
//! The engine's fuel limits the number of steps, but not the cost of one step. Comparing lists that
//! contain the same list many times takes exponential time, and small maps use many times the memory
//! that fuel accounts for. Only a process can be killed during a step.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use plimsoll_policy::replication::render_template;
use serde_json::Value;

/// The command of this binary that calls [`serve_templates`].
pub const RENDER_COMMAND: &str = "render-templates";
/// Much longer than a template needs to exhaust its fuel.
const RENDER_TIMEOUT: Duration = Duration::from_secs(5);

/// For the whole child process, including the template's variables.
const MAX_MEMORY_BYTES: usize = 128 << 20;
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(5);
/// A template that exceeds a limit for this many Tenants is not rendered for any other.
const FAILURE_THRESHOLD: usize = 3;

type RenderResult = Result<Vec<Value>, String>;
/// The outer error describes an exceeded limit, after which the child process exits.
type RenderResponse = Result<RenderResult, String>;

/// Starts the child process for the first template, and kills it when dropped. Its methods block.
#[derive(Default)]
pub(super) struct Renderer {
    child: Option<Child>,
    /// By template and Tenant, so that a template does not time out again for each target.
    limit_violations: BTreeMap<String, BTreeMap<String, String>>,
}

impl Renderer {
    /// The templates of one target share a deadline.
    pub(super) fn create_target_renderer(
        &mut self,
        tenant: &str,
    ) -> impl FnMut(&str, &Value) -> RenderResult {
        let deadline = Instant::now() + RENDER_TIMEOUT;
        move |template, variables| match Instant::now() < deadline {
            true => self.render(tenant, template, variables),
            false => {
                Err(format!("the templates before it took over {} s", RENDER_TIMEOUT.as_secs()))
            }
        }
    }

    /// A violation may be caused by one Tenant's objects, so it applies only to that Tenant until
    /// [`FAILURE_THRESHOLD`] Tenants have one.
    fn get_limit_violation(&self, tenant: &str, template: &str) -> Option<&String> {
        let limit_violations = self.limit_violations.get(template)?;
        limit_violations
            .get(tenant)
            .or_else(|| limit_violations.values().nth(FAILURE_THRESHOLD - 1))
    }

    fn record_limit_violation(&mut self, tenant: &str, template: &str, message: &str) {
        self.limit_violations
            .entry(template.into())
            .or_default()
            .insert(tenant.into(), message.into());
    }

    fn render(&mut self, tenant: &str, template: &str, variables: &Value) -> RenderResult {
        if let Some(message) = self.get_limit_violation(tenant, template) {
            return Err(message.clone());
        }
        let message = match self.send_request(template, variables) {
            Ok(Ok(rendered)) => return rendered,
            Ok(Err(message)) => message,
            Err(error) => format!("the process that renders templates failed: {}", error.kind()),
        };
        self.stop_process();
        self.record_limit_violation(tenant, template, &message);
        Err(message)
    }

    fn send_request(&mut self, template: &str, variables: &Value) -> io::Result<RenderResponse> {
        let child = match &mut self.child {
            Some(child) => child,
            empty_slot => {
                let mut command = Command::new(env::current_exe()?);
                command
                    .arg(RENDER_COMMAND)
                    .env_clear()
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped());
                empty_slot.insert(command.stderr(Stdio::null()).spawn()?)
            }
        };
        let pipes = child.stdin.as_mut().zip(child.stdout.as_mut());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        write_line(input, &(template, variables))?;
        let response_line = BufReader::new(output).lines().next().transpose()?;
        Ok(serde_json::from_str(&response_line.ok_or(io::ErrorKind::UnexpectedEof)?)?)
    }

    pub(super) fn stop_process(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        self.stop_process();
    }
}

fn write_line(output: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    output.write_all(&line).and_then(|()| output.flush())
}

/// Runs in the child process. Renders each line of standard input until a template exceeds a limit.
/// The process must then exit.
pub fn serve_templates() -> io::Result<()> {
    for line in io::stdin().lines() {
        let line = line?;
        let response = run_with_limits(MAX_MEMORY_BYTES, move || {
            let (template, variables): (String, Value) =
                serde_json::from_str(&line).map_err(|_| "its context is nested too deeply")?;
            drop(line);
            render_template(&template, &variables, parse_rendered_manifests)
        })?;
        write_line(&mut io::stdout(), &response)?;
        if response.is_err() {
            break;
        }
    }
    Ok(())
}

/// Polls the resident memory, because the allocator reserves too much address space for `RLIMIT_AS`.
fn run_with_limits(
    max_memory_bytes: usize,
    task: impl FnOnce() -> RenderResult + Send + 'static,
) -> io::Result<RenderResponse> {
    let ((sender, receiver), deadline) = (mpsc::channel(), Instant::now() + RENDER_TIMEOUT);
    thread::Builder::new().spawn(move || sender.send(task()))?;
    Ok(loop {
        match receiver.recv_timeout(MEMORY_CHECK_INTERVAL) {
            Ok(rendered) => break Ok(rendered),
            Err(RecvTimeoutError::Disconnected) => break Err("the template engine failed".into()),
            Err(_) if read_resident_bytes().is_some_and(|used| used > max_memory_bytes) => {
                break Err(format!("it needs more than {} MiB of memory", max_memory_bytes >> 20));
            }
            Err(_) if Instant::now() > deadline => {
                break Err(format!("it did not end within {} s", RENDER_TIMEOUT.as_secs()));
            }
            Err(_) => {}
        }
    })
}

/// Returns `None` on systems other than Linux.
fn read_resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

fn parse_rendered_manifests(text: &str) -> RenderResult {
    let manifests = plimsoll_manifest::parse("template", text.as_bytes()).map_err(|error| {
        let first = error.0.first().map(|it| (it.location.line.unwrap_or(1), it.cause.as_str()));
        let (line, cause) = first.unwrap_or_default();
        format!("line {line} of what it prints: {cause}")
    })?;
    Ok(manifests.into_iter().map(|manifest| manifest.object.into()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_violation_for_one_tenant_does_not_affect_others() {
        let mut renderer = Renderer::default();
        let is_skipped = |renderer: &Renderer| {
            [("a", "slow"), ("z", "slow"), ("a", "quick")]
                .map(|(tenant, template)| renderer.get_limit_violation(tenant, template).is_some())
        };
        ["a", "a", "a", "b"]
            .iter()
            .for_each(|tenant| renderer.record_limit_violation(tenant, "slow", "why"));
        assert_eq!(is_skipped(&renderer), [true, false, false]);
        renderer.record_limit_violation("c", "slow", "why");
        assert_eq!(is_skipped(&renderer), [true, true, false]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_task_over_the_memory_limit_is_aborted() {
        let (_sender, receiver) = mpsc::channel::<()>();
        let response = run_with_limits(2 << 20, move || {
            let _allocation = std::hint::black_box(vec![1u8; 4 << 20]);
            receiver.recv().map(|()| Vec::new()).map_err(|error| error.to_string())
        });
        assert_eq!(response.unwrap(), Err("it needs more than 2 MiB of memory".into()));
    }
}
