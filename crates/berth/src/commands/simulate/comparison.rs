//! The figures of one or more simulations, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Result, Write};

use berth_sim::{Report, Summary};
use serde::Serialize;

use crate::output::{self, or_dash, short_duration};

#[derive(Serialize)]
pub(crate) struct Run {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) report: Report,
}

/// A title, followed by one cell for each run.
pub(crate) type Row = Vec<String>;

fn row(runs: &[Run], title: &str, cell: impl Fn(&Report) -> Option<String>) -> Row {
    std::iter::once(title.to_owned()).chain(runs.iter().map(|run| or_dash(cell(&run.report)))).collect()
}

pub(crate) fn overall(runs: &[Run]) -> Vec<Row> {
    type Figure = fn(&Summary) -> String;
    let figures: [(&str, Figure); _] = [
        ("Mean wait", |summary| short_duration(summary.mean_wait_seconds)),
        ("Longest wait", |summary| short_duration(summary.longest_wait_seconds.as_f64())),
        ("Mean bounded slowdown", |summary| format!("{:.1}", summary.mean_bounded_slowdown)),
        ("Workloads", |summary| summary.workloads.to_string()),
        ("Finished", |summary| summary.finished.to_string()),
        ("Out of time", |summary| summary.out_of_time.to_string()),
        ("Never admitted", |summary| summary.never_admitted.to_string()),
        ("Preemptions", |summary| summary.preemptions.to_string()),
        ("All over after", |summary| short_duration(summary.end_seconds.as_f64())),
    ];
    figures.into_iter().map(|(title, figure)| row(runs, title, |report| Some(figure(&report.summary)))).collect()
}

fn waits(mean: f64, longest: f64) -> String {
    format!("{} (longest {})", short_duration(mean), short_duration(longest))
}

/// The labels of the size classes that occur in any run, by their upper bound.
pub(crate) fn size_classes(runs: &[Run]) -> BTreeMap<u64, String> {
    let sizes = runs.iter().map(|run| &run.report.waits_by_size);
    sizes.flat_map(|all| all.classes.iter().map(|class| (class.up_to, class.range()))).collect()
}

fn by_size(runs: &[Run]) -> impl Iterator<Item = Row> {
    size_classes(runs).into_iter().map(|(up_to, title)| {
        row(runs, &title, |report| {
            let class = report.waits_by_size.class(up_to)?;
            Some(waits(class.mean_wait_seconds, class.longest_wait_seconds.as_f64()))
        })
    })
}

pub(crate) fn queue_names(runs: &[Run]) -> BTreeSet<&str> {
    runs.iter().flat_map(|run| &run.report.workloads).filter_map(|workload| workload.cluster_queue.as_deref()).collect()
}

fn by_queue(runs: &[Run]) -> impl Iterator<Item = Row> {
    queue_names(runs).into_iter().map(|queue| {
        row(runs, queue, |report| {
            let in_queue = report.workloads.iter().filter(|workload| workload.cluster_queue.as_deref() == Some(queue));
            let ended = in_queue.filter(|workload| workload.last_run().is_some());
            let all = Vec::from_iter(ended.map(|workload| workload.wait_seconds.as_f64()));
            Some(waits(all.iter().sum::<f64>() / all.len() as f64, all.iter().copied().reduce(f64::max)?))
        })
    })
}

pub(crate) fn write(out: &mut impl Write, runs: &[Run]) -> Result<()> {
    let header = |title| Vec::from_iter(std::iter::once(title).chain(runs.iter().map(|run| run.name.as_str())));
    let sizes = format!("MEAN WAIT BY {}", runs.first().map_or("", |run| run.report.waits_by_size.measure.unit()));
    output::table(out, &header("POLICY"), overall(runs).into_iter(), usize::MAX)?;
    output::table(out, &header(&sizes), by_size(runs), usize::MAX)?;
    output::table(out, &header("MEAN WAIT BY QUEUE"), by_queue(runs), 100)
}
