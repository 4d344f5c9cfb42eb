//! Supervised child processes.

mod usage;
mod watchdog;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal as OsSignal, kill_process};
pub use usage::MemoryUsage;
pub(crate) use watchdog::Watchdog;

use crate::wait::wait_for;

const TAIL_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Term,
    Kill,
    /// Freezes the process until [`Signal::Cont`].
    Stop,
    Cont,
}

/// Builds a command without the environment variables that select a proxy or another cluster.
pub fn build_local_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
        command.env_remove(proxy).env_remove(proxy.to_lowercase());
    }
    command
        .env_remove("KUBECONFIG")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("KUBERNETES_SERVICE_PORT");
    command
}

/// A child process that is killed with its descendants when this value is dropped or this process
/// exits.
#[derive(Debug)]
pub struct Process {
    name: String,
    pid: u32,
    log_path: PathBuf,
    child: Mutex<Child>,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command` with its output appended to `log_path`. `name` identifies the process in
    /// errors.
    pub fn spawn(name: &str, mut command: Command, log_path: impl Into<PathBuf>) -> Result<Self> {
        let log_path = log_path.into();
        let output = File::options().create(true).append(true).open(&log_path);
        let output = output.with_context(|| format!("cannot write {}", log_path.display()))?;
        // The watchdog starts first and the child joins its process group, so the child is
        // supervised from its start.
        let watchdog = Watchdog::spawn("kill -s KILL 0", &[])?;
        let child = command
            .process_group(watchdog.process_group()?)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| {
                format!("cannot start {name} ({})", command.get_program().display())
            })?;
        Ok(Self {
            name: name.to_owned(),
            pid: child.id(),
            log_path,
            child: Mutex::new(child),
            _watchdog: watchdog,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn log_path(&self) -> &Path {
        &self.log_path
    }

    /// Returns the last lines of the process's output.
    pub fn read_log_tail(&self) -> String {
        let read = || {
            let mut file = File::open(&self.log_path)?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = read().unwrap_or_else(|error| format!("(unreadable: {error})").into_bytes());
        let text = String::from_utf8_lossy(&bytes);
        text.lines()
            .skip(text.lines().count().saturating_sub(TAIL_LINES))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn send_signal(&self, signal: Signal) -> Result<()> {
        let mut child = self.child.lock();
        // After the child is reaped, its PID may belong to another process.
        ensure!(child.try_wait()?.is_none(), "{} has already exited", self.name);
        let signal = match signal {
            Signal::Term => OsSignal::TERM,
            Signal::Kill => OsSignal::KILL,
            Signal::Stop => OsSignal::STOP,
            Signal::Cont => OsSignal::CONT,
        };
        kill_process(Pid::from_child(&child), signal)
            .with_context(|| format!("cannot signal {}", self.name))
    }

    /// `None` while the process runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Returns an error with the log tail if the process has exited.
    pub fn check_running(&self) -> Result<()> {
        self.exit_status().map_or(Ok(()), |status| {
            Err(self.build_error_with_log(format!("{} exited with {status}", self.name)))
        })
    }

    pub async fn wait(&self, timeout: Duration) -> Result<ExitStatus> {
        let exit =
            wait_for(&format!("{} exits", self.name), timeout, || async { Ok(self.exit_status()) })
                .await;
        exit.map_err(|error| self.build_error_with_log(error))
    }

    /// Sends SIGTERM, resumes the process if it is stopped, and waits for it to exit.
    pub async fn terminate(&self, timeout: Duration) -> Result<ExitStatus> {
        // Either signal fails if the process has already exited, which is not an error here.
        let _ = self.send_signal(Signal::Term).and_then(|()| self.send_signal(Signal::Cont));
        self.wait(timeout).await
    }

    /// Polls `is_ready` like [`wait_for`], but fails immediately if the process exits.
    pub async fn wait_ready<F>(
        &self,
        timeout: Duration,
        mut is_ready: impl FnMut() -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<bool>>,
    {
        let result = wait_for(&format!("{} is ready", self.name), timeout, || {
            let ready = is_ready();
            async { Ok((self.exit_status().is_some() || ready.await?).then_some(())) }
        })
        .await;
        self.check_running()?;
        result.map_err(|error| self.build_error_with_log(error))
    }

    /// User plus system time, over all threads.
    pub fn read_cpu_time(&self) -> Result<Duration> {
        self.check_running()?;
        usage::read_cpu_time(self.pid)
    }

    pub fn read_memory_usage(&self) -> Result<MemoryUsage> {
        self.check_running()?;
        usage::read_memory_usage(self.pid)
    }

    /// Builds an error from `message` and the log tail.
    pub fn build_error_with_log(&self, message: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{message:#}\n--- end of the log of {} ---\n{}", self.name, self.read_log_tail())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Reaping the child here frees its ports before `drop` returns. The watchdog then kills any
        // descendants.
        let child = self.child.get_mut();
        let _ = child.kill().and_then(|()| child.wait());
    }
}
