//! How far the estimates that jobs get on arrival are from their real starts.
//!
//! `cargo bench -p kube-berth --bench estimates -- LOG.swf QUEUES.yaml…`, with absolute paths and the log unpacked.

use anyhow::Context;
use berth_sim::{Extras, File, Report, Scenario, Trace};

/// An estimated wait and the real one, in seconds.
type Pair = (f64, f64);

fn read(name: String) -> anyhow::Result<File> {
    Ok(File::new(&name, std::fs::read_to_string(&name).with_context(|| format!("cannot read {name}"))?))
}

fn main() -> anyhow::Result<()> {
    let mut paths = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let Some(log) = paths.next() else {
        println!("estimates: skipped, since no log is named");
        return Ok(());
    };
    let log = read(log)?;
    let extras = Extras { trace: Some(Trace::read(&log.name, log.text.as_bytes())?), ..Extras::default() };
    for path in paths {
        println!("{path}");
        let mut scenario = Scenario::read(&[read(path)?], &extras, &mut |_, _| {})?;
        scenario.records_estimates = true;
        let report = berth_sim::run(scenario, &mut |_, _| {})?;
        describe("by", pairs(&report, |estimate| estimate.by_limits.ok()));
        describe("about", pairs(&report, |estimate| estimate.by_history.or(estimate.by_limits.ok())));
    }
    Ok(())
}

fn pairs(report: &Report, start: fn(&berth_engine::Estimate) -> Option<berth_engine::EstimatedStart>) -> Vec<Pair> {
    let pairs = report.workloads.iter().filter_map(|workload| {
        let wait = |until: i64| (until - workload.submitted_seconds.0) as f64 / 1000.0;
        Some((wait(start(workload.estimate.as_ref()?)?.at), wait(workload.started_seconds?.0)))
    });
    pairs.collect()
}

fn describe(kind: &str, pairs: Vec<Pair>) {
    let quantile = |of: fn(&Pair) -> f64, part: f64| {
        let mut all = Vec::from_iter(pairs.iter().map(of));
        all.sort_by(f64::total_cmp);
        all.get((all.len() as f64 * part) as usize).map_or(0.0, |seconds| seconds / 60.0)
    };
    let error: fn(&Pair) -> f64 = |(told, real)| (told - real).abs();
    let in_time = pairs.iter().filter(|(told, real)| real <= told).count() as f64 / pairs.len().max(1) as f64;
    println!(
        "  {kind:5} {} jobs, median wait {:.0} min; error: median {:.0} min, 90th percentile {:.0} min; {:.1}% started by then",
        pairs.len(),
        quantile(|(_, real)| *real, 0.5),
        quantile(error, 0.5),
        quantile(error, 0.9),
        100.0 * in_time
    );
}
