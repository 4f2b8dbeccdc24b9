//! A simulation's report as one self-contained HTML page, without scripts.

mod axes;
mod timeline;
mod use_over_time;
mod waits;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(crate) use self::axes::round_step;
use crate::commands::simulate::comparison::{Run, overall};

pub(crate) fn render(runs: &[Run]) -> String {
    let end = runs.iter().map(|run| run.report.summary.end_seconds.as_f64()).fold(1.0, f64::max);
    let title = Vec::from_iter(runs.iter().map(|run| run.name.as_str())).join(" against ");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Berth simulation: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Berth simulation" }
                (figures(runs))
                h2 { "Use over time, by queue" }
                (use_over_time::section(runs, end))
                h2 { "Waits by job size" }
                (waits::section(runs))
                h2 { "Timeline" }
                @for run in runs { (timeline::section(run, end)) }
            }
        }
    };
    page.into_string()
}

fn figures(runs: &[Run]) -> Markup {
    html! {
        table {
            tr { td {} @for run in runs { th scope="col" { (run.name) } } }
            @for row in overall(runs) {
                tr { th scope="row" { (row[0]) } @for cell in &row[1..] { td { (cell) } } }
            }
        }
    }
}

/// Each entry is the CSS class of a colour, and its label.
fn legend(entries: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! { ul.legend { @for (class, name) in entries { li { span class=(class) {} (name) } } } }
}
