//! The timeline chart, with a row for each Workload that shows when it was pending and when it ran.

use std::cmp::Reverse;

use berth_model::amounts::several;
use berth_sim::{Seconds, WorkloadReport};
use maud::{Markup, html};

use super::axes::{TimeAxis, at};
use super::legend;
use crate::commands::simulate::comparison::Run;
use crate::commands::simulate::report::{name, outcome};
use crate::output::short_duration;

const MAX_ROWS: usize = 40;

pub(super) fn section(run: &Run, axis: TimeAxis) -> Markup {
    let mut shown = Vec::from_iter(run.report.workloads.iter().enumerate());
    shown.sort_by_key(|(_, workload)| (workload.ran_to_end, Reverse(workload.wait_seconds)));
    shown.truncate(MAX_ROWS);
    shown.sort_by_key(|(index, _)| *index);
    let title = match run.report.workloads.len() {
        all @ ..=MAX_ROWS => format!("{}: {}", run.name, several(all, "Workload")),
        all => format!("{}: the {MAX_ROWS} of {all} Workloads that waited longest", run.name),
    };
    html! {
        h3 { (title) }
        (legend([("waits", "waiting"), ("runs", "running"), ("lost", "running until preempted")]))
        div.timeline style=(axis.grid_style()) {
            div { span {} (axis.labels()) }
            @for (index, workload) in shown { (row(run, index, workload, axis)) }
        }
    }
}

fn row(Run { report, comparison, .. }: &Run, index: usize, workload: &WorkloadReport, axis: TimeAxis) -> Markup {
    let bar = |class: &str, span: [Seconds; 2]| {
        let [from, to] = span.map(|moment| axis.x(moment.as_f64()));
        html! { span class=(class) style={ "left:" (from.min(99.5)) "%;width:" (at(to - from)) "%" } {} }
    };
    let lost_runs = report.preemptions.iter().filter(|preemption| preemption.victim_index == index);
    let size = several(at(comparison.measure.apply(workload.size)), comparison.measure.unit().trim_end_matches('s'));
    let waited = workload.ran_to_end.then(|| format!(", waited {}", short_duration(workload.wait_seconds.as_f64())));
    let summary = format!("{}{}", outcome(workload), waited.unwrap_or_default());
    let end = workload.ended_seconds.unwrap_or(comparison.counted_until_seconds);
    html! {
        div title={ (summary) ". " (workload.waited_because.as_deref().unwrap_or_default()) } {
            span { (name(workload)) " " small { (size) @if !workload.ran_to_end { ", " (summary) } } }
            div.track role="img" aria-label=(summary) {
                (bar("waits", [workload.submitted_seconds, end]))
                @for lost in lost_runs { (bar("lost", lost.lost_run())) }
                @if let Some(run) = workload.last_run().filter(|_| workload.ran_to_end) { (bar("runs", run)) }
            }
        }
    }
}
