//! Cleanup that runs even if this process is killed.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// A shell that blocks on a pipe from this process, and runs a script when the pipe closes.
///
/// It leads its own process group, so it does not receive the terminal's SIGINT.
#[derive(Debug)]
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub(crate) fn spawn(script: &str, args: &[&OsStr]) -> Result<Self> {
        // The kernel sends SIGHUP to an orphaned process group that has a stopped member.
        let script = format!("trap '' HUP INT TERM; read -r _; {script}");
        let shell = Command::new("/bin/sh")
            .args(["-c", &script, "plimsoll-watchdog"])
            .args(args)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh")?;
        Ok(Self(shell))
    }

    pub(crate) fn process_group(&self) -> Result<i32> {
        Ok(self.0.id().try_into()?)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the pipe first, so a normal drop runs the same script as a crash.
        let _ = self.0.wait();
    }
}
