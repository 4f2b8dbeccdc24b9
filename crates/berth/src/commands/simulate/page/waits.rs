//! The mean and the longest wait for each size of Workload.

use berth_sim::Waits;
use maud::{Markup, html};

use super::axes::at;
use super::{legend_of_runs, run_colour};
use crate::commands::simulate::comparison::{Run, longest_wait, mean_wait, measure, size_classes};

pub(super) fn section(runs: &[Run]) -> Markup {
    let of_size = |up_to: u64| runs.iter().map(move |run| run.comparison.size(up_to));
    let bars = |up_to, seconds: fn(&Waits) -> f64, label: fn(&Waits) -> String| {
        let all = runs.iter().flat_map(|run| &run.comparison.sizes);
        let most = all.map(|size| seconds(&size.waits)).fold(1.0, f64::max);
        html! {
            @for (index, waits) in of_size(up_to).enumerate() {
                div.bar {
                    @if let Some(waits) = waits {
                        span class=(run_colour(index)) style={ "--percent:" (at(100.0 * seconds(waits) / most)) } {}
                        (label(waits))
                    } @else { "none ran" }
                }
            }
        }
    };
    html! {
        (legend_of_runs(runs))
        table.sizes {
            tr {
                th scope="col" { (measure(runs).unit()) }
                th scope="col" { "Jobs" }
                th.wide scope="col" { "Mean wait" }
                th.wide scope="col" { "Longest wait" }
            }
            @for (up_to, name) in size_classes(runs) {
                tr {
                    th scope="row" { (name) }
                    td { (of_size(up_to).flatten().map(|waits| waits.workloads).max().unwrap_or(0)) }
                    td { (bars(up_to, |waits| waits.mean_seconds, mean_wait)) }
                    td { (bars(up_to, |waits| waits.longest_seconds.as_f64(), longest_wait)) }
                }
            }
        }
    }
}
