//! Time and memory of the whole `berth simulate -o json`, from YAML on disk to JSON on disk. Linux only.

mod input;
#[path = "../support/report.rs"]
mod report;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::input::{Policy, Shape};
use self::report::{count, header, is_wanted, row, time};

const BASE: Shape =
    Shape { workloads: 100_000, queues: 100, cohort_members: 10, load: 0.85, cpus_per_queue: 200, is_uneven: false };
const SIZES: [Shape; 6] = [
    BASE,
    Shape { workloads: 1_000_000, ..BASE },
    Shape { queues: 1000, ..BASE },
    Shape { cohort_members: 100, ..BASE },
    Shape { workloads: 1_000_000, queues: 1000, ..BASE },
    Shape { workloads: 30_000, load: 0.95, ..BASE },
];
const ONE_COHORT: Shape = Shape { workloads: 5000, load: 1.5, cpus_per_queue: 40, is_uneven: true, ..BASE };

struct Measured {
    preemptions: usize,
    elapsed: Duration,
    cpu: Duration,
    peak_mib: u64,
}

fn main() -> Result<()> {
    if is_wanted("cohort") {
        header(&["Policy", "10 queues", "100 queues", "Preemptions with 100 queues"]);
        for policy in [Policy::Classical, Policy::Fair, Policy::Backfill] {
            let [few, many] =
                [10, 100].map(|queues| measure(Shape { queues, cohort_members: queues, ..ONE_COHORT }, policy));
            let (few, many) = (few?, many?);
            let [few_each, many_each] = [&few, &many].map(|run| time(run.cpu / ONE_COHORT.workloads as u32));
            row(&[policy.name(), &few_each, &many_each, &count(many.preemptions)]);
        }
    }
    if is_wanted("sizes") {
        header(&["Workloads", "Queues", "Queues in a cohort", "Load", "Classical", "Fair sharing", "Peak memory"]);
        for shape in SIZES {
            let (classical, fair) = (measure(shape, Policy::Classical)?, measure(shape, Policy::Fair)?);
            let [workloads, queues, members] =
                [shape.workloads, shape.queues, shape.cohort_members].map(|number| count(number as usize));
            let (load, peak) =
                (format!("{:.0}%", shape.load * 100.0), format!("{} MiB", classical.peak_mib.max(fair.peak_mib)));
            row(&[&workloads, &queues, &members, &load, &time(classical.elapsed), &time(fair.elapsed), &peak]);
        }
    }
    Ok(())
}

fn measure(shape: Shape, policy: Policy) -> Result<Measured> {
    let folder = tempfile::tempdir()?;
    let (yaml, json) = (folder.path().join("input.yaml"), folder.path().join("report.json"));
    let mut out = BufWriter::new(File::create(&yaml)?);
    input::write(&mut out, shape, policy)?;
    out.flush()?;
    let cpu_of_children = || anyhow::Ok(report::cpu_times(std::process::id())?[1]);
    let (start, cpu_before) = (Instant::now(), cpu_of_children()?);
    let mut berth = Command::new(report::berth());
    let peak_mib =
        report::peak_of(berth.args(["simulate", "-o", "json"]).arg(&yaml).stdout(File::create(&json)?).spawn()?)?;
    let (elapsed, cpu) = (start.elapsed(), cpu_of_children()? - cpu_before);
    let mut lines = BufReader::new(File::open(&json)?).lines().map_while(Result::ok);
    let preemptions =
        lines.find_map(|line| line.trim().strip_prefix("\"preemptions\": ")?.trim_end_matches(',').parse().ok());
    Ok(Measured { preemptions: preemptions.context("the report has no count of preemptions")?, elapsed, cpu, peak_mib })
}
