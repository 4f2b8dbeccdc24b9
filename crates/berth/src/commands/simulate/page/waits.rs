//! The mean and the longest wait for each size of Workload.

use berth_sim::SizeClass;
use maud::{Markup, html};

use super::axes::at;
use super::legend;
use crate::commands::simulate::comparison::{Run, size_classes};
use crate::output::short_duration;

pub(super) fn section(runs: &[Run]) -> Markup {
    let of_size = |up_to: u64| runs.iter().map(move |run| run.report.waits_by_size.class(up_to));
    let bars = |up_to, wait: fn(&SizeClass) -> f64| {
        let most = runs.iter().flat_map(|run| &run.report.waits_by_size.classes).map(wait).fold(1.0, f64::max);
        html! {
            @for (index, class) in of_size(up_to).enumerate() {
                div.bar {
                    @if let Some(wait) = class.map(wait) {
                        span class={ "c" (index) } style={ "width:" (at(80.0 * wait / most)) "%" } {}
                        (short_duration(wait))
                    } @else { "none ran" }
                }
            }
        }
    };
    html! {
        @if runs.len() > 1 { (legend(runs.iter().enumerate().map(|(index, run)| (format!("c{index}"), run.name.clone())))) }
        table.sizes {
            tr {
                th scope="col" { (runs.first().map_or("", |run| run.report.waits_by_size.measure.unit())) }
                th scope="col" { "Workloads" }
                th.wide scope="col" { "Mean wait" }
                th.wide scope="col" { "Longest wait" }
            }
            @for (up_to, name) in size_classes(runs) {
                tr {
                    th scope="row" { (name) }
                    td { (of_size(up_to).flatten().map(|class| class.workloads).max().unwrap_or(0)) }
                    td { (bars(up_to, |class| class.mean_wait_seconds)) }
                    td { (bars(up_to, |class| class.longest_wait_seconds.as_f64())) }
                }
            }
        }
    }
}
