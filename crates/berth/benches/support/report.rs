//! What the benchmarks have in common: which cases to run, which binary, and tables as the manual shows them.
#![allow(dead_code, reason = "each benchmark uses a part")]

use std::path::PathBuf;
use std::time::Duration;

/// Whether the command line names this case, or no case at all.
pub(crate) fn is_wanted(case: &str) -> bool {
    let named = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    named.is_empty() || named.iter().any(|name| name == case)
}

/// The binary to measure. `BERTH` names another one, such as that of an earlier release.
pub(crate) fn berth() -> PathBuf {
    std::env::var_os("BERTH").map_or_else(|| env!("CARGO_BIN_EXE_berth").into(), PathBuf::from)
}

pub(crate) fn header(columns: &[&str]) {
    println!("\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}

pub(crate) fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

/// With commas between thousands.
pub(crate) fn count(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// With two significant digits or more.
pub(crate) fn time(duration: Duration) -> String {
    let (amount, unit) = match duration.as_secs_f64() {
        seconds @ 1.0.. => (seconds, "s"),
        seconds @ 0.001.. => (seconds * 1e3, "ms"),
        seconds => (seconds * 1e6, "µs"),
    };
    format!("{amount:.*} {unit}", usize::from(amount < 10.0))
}

/// A field of a process's status in `/proc`, such as `VmHWM` for its peak resident memory. None once it has ended.
pub(crate) fn mebibytes(process: u32, field: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? / 1024)
}

/// Waits for the process, and returns its peak resident memory in MiB.
pub(crate) fn peak_of(mut child: std::process::Child) -> anyhow::Result<u64> {
    let mut peak = 0;
    while child.try_wait()?.is_none() {
        peak = mebibytes(child.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    anyhow::ensure!(child.wait()?.success(), "the command failed");
    Ok(peak)
}

/// The CPU time of a process itself, and that of its children that have ended.
pub(crate) fn cpu_times(process: u32) -> anyhow::Result<[Duration; 2]> {
    // The unit of these times is the same on every Linux.
    const TICK: Duration = Duration::from_millis(10);
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = fields.skip(11).take(4).map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    Ok([TICK * ticks.iter().take(2).sum(), TICK * ticks.iter().skip(2).sum()])
}
