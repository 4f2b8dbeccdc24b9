//! Time and memory of the whole `berth simulate -o json`, from YAML on disk to JSON on disk. Linux only.

mod input;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;

use self::input::Shape;

const BASE: Shape = Shape { workloads: 100_000, queues: 100, cohort_members: 10, load: 0.85, is_fair: false };
const CASES: [(&str, Shape); 6] = [
    ("base", BASE),
    ("workloads x10", Shape { workloads: 1_000_000, ..BASE }),
    ("queues x10", Shape { queues: 1000, ..BASE }),
    ("members x10", Shape { cohort_members: 100, ..BASE }),
    ("million", Shape { workloads: 1_000_000, queues: 1000, ..BASE }),
    ("overloaded", Shape { workloads: 30_000, load: 0.95, ..BASE }),
];

fn main() -> anyhow::Result<()> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("policy     case           workloads  queues  members  preemptions  seconds   MiB");
    for (policy, is_fair) in [("classical", false), ("fair", true)] {
        for (case, shape) in CASES.into_iter().filter(|(case, _)| case.contains(&wanted)) {
            let Shape { workloads, queues, cohort_members, .. } = shape;
            let (preemptions, time, peak) = measure(Shape { is_fair, ..shape })?;
            let seconds = time.as_secs_f64();
            println!(
                "{policy:10} {case:14} {workloads:9} {queues:7} {cohort_members:8} {preemptions:>12} {seconds:8.1} {peak:5}"
            );
        }
    }
    Ok(())
}

/// Returns the number of preemptions, the elapsed time, and the peak resident memory in MiB.
fn measure(shape: Shape) -> anyhow::Result<(String, Duration, u64)> {
    let folder = tempfile::tempdir()?;
    let (yaml, json) = (folder.path().join("input.yaml"), folder.path().join("report.json"));
    let mut out = BufWriter::new(File::create(&yaml)?);
    input::write(&mut out, shape)?;
    out.flush()?;
    let start = Instant::now();
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"))
        .args(["simulate", "-o", "json"])
        .arg(&yaml)
        .stdout(File::create(&json)?)
        .spawn()?;
    let mut peak = 0;
    while berth.try_wait()?.is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", berth.id())).unwrap_or_default();
        peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
            .unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    let time = start.elapsed();
    ensure!(berth.wait()?.success(), "berth simulate failed");
    let mut lines = BufReader::new(File::open(&json)?).lines().map_while(Result::ok);
    let preemptions =
        lines.find_map(|line| Some(line.trim().strip_prefix("\"preemptions\": ")?.trim_end_matches(',').to_owned()));
    Ok((preemptions.unwrap_or_default(), time, peak / 1024))
}
