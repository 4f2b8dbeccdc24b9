//! The charts of usage over time, in total and for each team, and of the number of pending Workloads.

use std::collections::BTreeMap;

use berth_sim::{Seconds, Team};
use maud::{Markup, html};

use super::axes::{TimeAxis, at};
use super::{legend_of_runs, run_colour};
use crate::commands::simulate::comparison::{Run, measure, omitted_rows, shown_teams};
use crate::output::{number, short_duration};

const STEPS: usize = 240;

/// The mean value in each time step.
type Series = [f64; STEPS];

fn add(series: &mut Series, span: [Seconds; 2], amount: f64, end: f64) {
    let [from, to] = span.map(|moment| moment.as_f64() / end * STEPS as f64);
    for (step, mean) in series.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
        *mean += amount * (to.min(step as f64 + 1.0) - from.max(step as f64));
    }
}

fn usage_by_team(Run { report, comparison, .. }: &Run, end: f64) -> BTreeMap<Team, Series> {
    let ended = report.workloads.iter().filter(|workload| workload.ran_to_end);
    let last_runs = ended.filter_map(|workload| Some((workload, workload.last_run()?, workload.size)));
    let lost_runs =
        report.preemptions.iter().map(|lost| (&report.workloads[lost.victim_index], lost.lost_run(), lost.size));
    let mut teams = BTreeMap::new();
    for (workload, run, size) in last_runs.chain(lost_runs) {
        add(teams.entry(workload.team()).or_insert([0.0; STEPS]), run, comparison.measure.apply(size), end);
    }
    teams
}

fn waiting(Run { report, comparison, .. }: &Run, end: f64) -> Series {
    let mut series = [0.0; STEPS];
    for workload in &report.workloads {
        let until = workload.started_seconds.filter(|_| workload.ran_to_end).or(workload.ended_seconds);
        add(&mut series, [workload.submitted_seconds, until.unwrap_or(comparison.counted_until_seconds)], 1.0, end);
    }
    for preemption in &report.preemptions {
        add(&mut series, preemption.lost_run(), -1.0, end);
    }
    series
}

fn highest(series: &[f64]) -> f64 {
    series.iter().copied().fold(0.0, f64::max)
}

pub(super) fn section(runs: &[Run], axis: TimeAxis) -> Markup {
    let (usage, unit) = (Vec::from_iter(runs.iter().map(|run| usage_by_team(run, axis.end))), measure(runs).unit());
    let sum = |teams: &BTreeMap<_, Series>| std::array::from_fn(|step| teams.values().map(|team| team[step]).sum());
    let totals: Vec<Series> = usage.iter().map(sum).collect();
    let quota = |run: &Run| run.report.queues.iter().map(|queue| run.comparison.measure.apply(queue.nominal)).sum();
    let quotas: Vec<f64> = runs.iter().map(quota).collect();
    let pending = Vec::from_iter(runs.iter().map(|run| waiting(run, axis.end)));
    let of_team = |team| Vec::from_iter(usage.iter().map(|teams| teams.get(team).copied().unwrap_or([0.0; STEPS])));
    let (teams, omitted) = shown_teams(runs);
    let labels = html! { div.pair { @for _ in runs { (axis.labels()) } } };
    html! {
        p {
            "Each step is the mean over " (short_duration(axis.end / STEPS as f64)) ". Charts side by side have the \
             same scale. "
            "A dashed line is the nominal quota of all ClusterQueues."
        }
        (legend_of_runs(runs))
        div style=(axis.grid_style()) {
            div.large {
                (charts(&format!("{unit} in use"), runs, &totals, &quotas))
                (labels)
                (charts("Workloads waiting", runs, &pending, &[]))
                (labels)
            }
            h3 { (unit) " in use, by team" }
            @for team in teams { (charts(&team.to_string(), runs, &of_team(team), &[])) }
            (labels)
        }
        @if let Some(line) = omitted_rows(omitted) { p { (line) } }
    }
}

/// One chart for each run, side by side. `quotas` is empty, or has the quota of each run.
fn charts(title: &str, runs: &[Run], all: &[Series], quotas: &[f64]) -> Markup {
    let most = highest(all.as_flattened());
    // A quota far above the usage only stands for "no limit", and would flatten the chart.
    let top = quotas.iter().copied().filter(|quota| *quota <= 2.0 * most).fold(most, f64::max).max(f64::MIN_POSITIVE);
    let y = |amount: f64| at(100.0 - 98.0 * amount / top);
    let outline = |series: &Series| {
        let heights = series.map(y);
        let levels = heights.chunk_by(|a, b| a.total_cmp(b).is_eq()).map(|same| format!("V{}h{}", same[0], same.len()));
        format!("M0 100{}V100Z", String::from_iter(levels))
    };
    let peaks = Vec::from_iter(all.iter().map(|series| number(highest(series))));
    html! {
        h4 { (title) " " small { "highest step: " (peaks.join(" → ")) } }
        div.pair {
            @for (index, (run, series)) in runs.iter().zip(all).enumerate() {
                @let label = format!("{}: {title}", run.name);
                svg viewBox={ "0 0 " (STEPS) " 100" } preserveAspectRatio="none" role="img" aria-label=(label) {
                    path class=(run_colour(index)) d=(outline(series)) {}
                    @if let Some(&quota) = quotas.get(index).filter(|quota| **quota <= top) {
                        line x2=(STEPS) y1=(y(quota)) y2=(y(quota)) {}
                    }
                }
            }
        }
    }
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
