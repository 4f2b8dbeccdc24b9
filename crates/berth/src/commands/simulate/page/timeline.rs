//! The timeline chart, with a row for each Workload that shows when it was pending and when it ran.

use std::cmp::Reverse;

use berth_sim::{Report, Seconds, WorkloadReport};
use maud::{Markup, html};

use super::axes::{TimeAxis, at};
use super::legend;
use crate::commands::simulate::comparison::Run;
use crate::commands::simulate::report::{name, outcome};
use crate::output::short_duration;

const MAX_ROWS: usize = 40;
const ROW: f64 = 18.0;
const NAME_LENGTH: usize = 30;

pub(super) fn section(Run { name, report }: &Run, end: f64) -> Markup {
    let mut shown = Vec::from_iter(&report.workloads);
    shown.sort_by_key(|workload| (workload.ended_seconds.is_some(), Reverse(workload.wait_seconds)));
    shown.truncate(MAX_ROWS);
    shown.sort_by_key(|workload| workload.submitted_seconds);
    let title = match report.workloads.len() {
        all @ ..=MAX_ROWS => format!("{name}: all {all} Workloads"),
        all => format!("{name}: the {MAX_ROWS} of {all} Workloads that waited longest"),
    };
    let axis = TimeAxis { left: 290.0, end };
    let rows = html! { @for (index, workload) in shown.iter().enumerate() { (row(report, workload, axis, index as f64 * ROW)) } };
    let kinds = [("waits", "waiting"), ("c0", "running"), ("lost", "running until preempted")];
    html! {
        h3 { (title) }
        (legend(kinds.map(|(class, meaning)| (class.to_owned(), meaning.to_owned()))))
        (axis.chart(&title, shown.len() as f64 * ROW, &rows))
    }
}

fn row(report: &Report, workload: &WorkloadReport, axis: TimeAxis, y: f64) -> Markup {
    let (name, measure) = (name(workload), report.waits_by_size.measure);
    let bar = |class: &str, span: [Seconds; 2], height: f64| {
        let [from, to] = span.map(Seconds::as_f64);
        let width = at(axis.x(to) - axis.x(from)).max(1.0);
        html! { rect class=(class) x=(axis.x(from)) y=(y + (ROW - height) / 2.0) width=(width) height=(height) {} }
    };
    let lost_runs = report.preemptions.iter().filter(|preemption| preemption.victim == name);
    let short = String::from_iter(name.chars().take(NAME_LENGTH).chain(name.chars().nth(NAME_LENGTH).map(|_| '…')));
    let count = at(measure.apply(workload.size));
    let size = format!("{count} {}", if count == 1.0 { measure.unit().trim_end_matches('s') } else { measure.unit() });
    html! {
        g {
            title {
                (name) ", " (size) ": " (outcome(workload)) ", waited " (short_duration(workload.wait_seconds.as_f64())) ". "
                (workload.waited_because.as_deref().unwrap_or_default())
            }
            text.name y=(y + 13.0) { (short) }
            text.end x=(axis.left - 8.0) y=(y + 13.0) { (size) }
            (bar("waits", [workload.submitted_seconds, workload.ended_seconds.unwrap_or(report.summary.end_seconds)], 4.0))
            @for lost in lost_runs {
                (bar("lost", lost.lost_run(), 12.0))
            }
            @if let Some(run) = workload.last_run() { (bar("c0", run, 12.0)) }
        }
    }
}
