//! Reads a process's CPU time and memory usage from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Resident memory in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUsage {
    pub current: u64,
    pub peak: u64,
}

pub(super) fn read_memory_usage(pid: u32) -> Result<MemoryUsage> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let parse_bytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
        kibibytes
            .map(|amount| amount * 1024)
            .with_context(|| format!("process {pid} reports no {field}"))
    };
    Ok(MemoryUsage { current: parse_bytes("VmRSS:")?, peak: parse_bytes("VmHWM:")? })
}

pub(super) fn read_cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The process name may contain spaces. User and system time are the 12th and 13th fields after
    // it.
    let (_, fields) = stat.rsplit_once(')').context("unknown format of /proc/PID/stat")?;
    let ticks: u64 =
        fields.split_whitespace().skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
}
