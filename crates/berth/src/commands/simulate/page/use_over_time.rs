//! The charts of each queue's usage, stacked, and of the number of pending Workloads.

use std::collections::HashMap;

use berth_sim::{Report, Seconds};
use maud::{Markup, html};

use super::axes::{TimeAxis, at, round_step};
use super::legend;
use crate::commands::simulate::comparison::Run;
use crate::output::short_duration;

const STEPS: usize = 240;
/// This many queues with the highest usage get a colour each. The remaining queues share one colour.
const COLOURS: usize = 7;

/// The mean value in each time step.
type Series = [f64; STEPS];

fn add(series: &mut Series, span: [Seconds; 2], amount: f64, end: f64) {
    let [from, to] = span.map(|moment| moment.as_f64() / end * STEPS as f64);
    for (step, mean) in series.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *mean += amount * (to.min(step as f64 + 1.0) - from.max(step as f64));
    }
}

fn use_by_queue(report: &Report, end: f64) -> HashMap<&str, Series> {
    let last_runs = report
        .workloads
        .iter()
        .filter_map(|workload| Some((workload.cluster_queue.as_deref()?, workload.last_run()?, workload.size)));
    let lost_runs = report
        .preemptions
        .iter()
        .map(|preemption| (&*preemption.cluster_queue, preemption.lost_run(), preemption.size));
    let mut queues = HashMap::new();
    for (queue, run, size) in last_runs.chain(lost_runs) {
        add(queues.entry(queue).or_insert([0.0; STEPS]), run, report.waits_by_size.measure.apply(size), end);
    }
    queues
}

fn waiting(report: &Report, end: f64) -> Series {
    let mut series = [0.0; STEPS];
    for workload in &report.workloads {
        let until = workload.started_seconds.filter(|_| workload.ended_seconds.is_some()).or(workload.ended_seconds);
        add(&mut series, [workload.submitted_seconds, until.unwrap_or(report.summary.end_seconds)], 1.0, end);
    }
    for preemption in &report.preemptions {
        add(&mut series, preemption.lost_run(), -1.0, end);
    }
    series
}

/// The cumulative series of a stacked chart, top layer first. Each includes the layers below it.
fn stack<'a>(mut queues: HashMap<&'a str, Series>, coloured: &[&'a str]) -> Vec<Series> {
    let sum = |a: Series, b: &Series| -> Series { std::array::from_fn(|step| a[step] + b[step]) };
    let mut layers = Vec::from_iter(coloured.iter().map(|name| queues.remove(name).unwrap_or([0.0; STEPS])));
    layers.push(queues.values().fold([0.0; STEPS], sum));
    (1..=layers.len()).rev().map(|count| layers[..count].iter().fold([0.0; STEPS], sum)).collect()
}

fn highest<'a>(all: impl Iterator<Item = &'a Series>) -> f64 {
    all.flatten().copied().fold(1.0, f64::max)
}

pub(super) fn section(runs: &[Run], end: f64) -> Markup {
    let uses = Vec::from_iter(runs.iter().map(|run| use_by_queue(&run.report, end)));
    let mut totals = Vec::from_iter(uses.iter().flatten().map(|(name, series)| (*name, series.iter().sum::<f64>())));
    totals.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
    let mut seen = std::collections::HashSet::new();
    let names = Vec::from_iter(totals.iter().map(|(name, _)| *name).filter(|name| seen.insert(*name)));
    let coloured = &names[..names.len().min(COLOURS)];
    let stacks = Vec::from_iter(uses.into_iter().map(|queues| stack(queues, coloured)));
    let lines = Vec::from_iter(runs.iter().map(|run| waiting(&run.report, end)));
    let quota = |report: &Report| {
        report.queues.iter().map(|queue| report.waits_by_size.measure.apply(queue.nominal)).sum::<f64>()
    };
    let most_used = highest(stacks.iter().flatten());
    // A quota far above the usage only stands for "no limit", and would flatten the chart.
    let top =
        runs.iter().map(|run| quota(&run.report)).filter(|quota| *quota <= 2.0 * most_used).fold(most_used, f64::max);
    let colour = |index: usize| if index < coloured.len() { format!("c{index}") } else { "rest".to_owned() };
    let others = (names.len() > COLOURS).then(|| format!("{} others", names.len() - COLOURS));
    let axis = TimeAxis { left: 56.0, end };
    html! {
        p { "Each step is the mean of " (short_duration(end / STEPS as f64)) ". The dashed line is the nominal quota of all queues." }
        (legend(coloured.iter().map(|name| (*name).to_owned()).chain(others).enumerate().map(|(index, name)| (colour(index), name))))
        @for ((run, stack), line) in runs.iter().zip(&stacks).zip(&lines) {
            @let layers = stack.iter().zip((0..stack.len()).rev().map(colour));
            (areas(&format!("{}: {} in use", run.name, run.report.waits_by_size.measure.unit()), axis, [top, 170.0], layers, Some(quota(&run.report))))
            (areas(&format!("{}: Workloads waiting", run.name), axis, [highest(lines.iter()), 90.0], [(line, "waits".to_owned())].into_iter(), None))
        }
    }
}

fn areas<'a>(
    title: &str,
    axis: TimeAxis,
    [top, height]: [f64; 2],
    layers: impl Iterator<Item = (&'a Series, String)>,
    quota: Option<f64>,
) -> Markup {
    let y = |amount: f64| at(height - (height - 10.0) * amount / top);
    let outline = |series: &Series| {
        let steps = (1..)
            .zip(series)
            .map(|(step, mean)| format!("V{}H{}", y(*mean), axis.x(axis.end * f64::from(step) / STEPS as f64)));
        format!("M{} {height}{}V{height}Z", axis.left, String::from_iter(steps))
    };
    let step = round_step(top * 30.0 / height);
    let content = html! {
        @for mark in (0..).map(|index| f64::from(index) * step).take_while(|mark| *mark <= top) {
            line.grid x1=(axis.left) x2=(axis.x(axis.end)) y1=(y(mark)) y2=(y(mark)) {}
            text.end x=(axis.left - 8.0) y=(y(mark) + 4.0) { (mark) }
        }
        @for (series, class) in layers { path class=(class) d=(outline(series)) {} }
        @if let Some(quota) = quota.filter(|quota| *quota <= top) {
            line.quota x1=(axis.left) x2=(axis.x(axis.end)) y1=(y(quota)) y2=(y(quota)) {}
        }
    };
    html! { h3 { (title) } (axis.chart(title, height, &content)) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_run_counts_in_each_step_by_the_part_that_it_covers() {
        let mut series = [0.0; super::STEPS];
        super::add(&mut series, [3000, 7000].map(super::Seconds), 4.0, 2.0 * super::STEPS as f64);
        assert_eq!(series[..5].iter().map(|mean| mean.round() as i32).collect::<Vec<_>>(), [0, 2, 4, 2, 0]);
    }
}
