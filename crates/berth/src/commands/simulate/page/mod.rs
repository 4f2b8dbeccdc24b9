//! A simulation's report as one self-contained HTML page, without scripts.
//!
//! Colour tells only the policies apart. Each team has rows of its own, with its name. All text is HTML rather than
//! SVG, so that it keeps its size on a phone.

mod axes;
mod timeline;
mod use_over_time;
mod waits;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::axes::TimeAxis;
pub(crate) use self::axes::round_step;
use crate::commands::simulate::comparison::{self, Run, Table};

pub(super) fn render(runs: &[Run]) -> String {
    let axis = TimeAxis { end: runs.iter().map(|run| run.report.summary.end_seconds.as_f64()).fold(1.0, f64::max) };
    let title = Vec::from_iter(runs.iter().map(|run| run.name)).join(" compared with ");
    let unfinished = comparison::unfinished(runs);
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
                @for warning in comparison::warnings(runs) { p.warning { (warning) } }
                (table("overall", &comparison::overall(runs)))
                h2 { "Teams" }
                @if let Some(legend) = comparison::arrow_legend(runs) { p { (legend) } }
                (table("cards teams", &comparison::by_team(runs)))
                @if !unfinished.rows.is_empty() {
                    h2 { "Workloads that did not finish" }
                    (table("cards unfinished", &unfinished))
                }
                h2 { "Waits by job size" }
                (waits::section(runs))
                h2 { "Usage over time" }
                (use_over_time::section(runs, axis))
                h2 { "Timeline" }
                @for run in runs { (timeline::section(run, axis)) }
            }
        }
    };
    page.into_string()
}

/// On a phone, a table of the class `cards` shows each cell under its `data-label`.
fn table(class: &str, Table { header, rows, omitted }: &Table) -> Markup {
    html! {
        table class=(class) {
            thead { tr { @for title in header { th scope="col" { (title) } } } }
            @for row in rows {
                tr {
                    th scope="row" { (row[0]) }
                    @for (title, cell) in header.iter().zip(row).skip(1) { td data-label=(title) { (cell) } }
                }
            }
        }
        @if let Some(line) = comparison::omitted_rows(*omitted) { p { (line) } }
    }
}

/// The CSS class of the colour of the run with this index.
fn run_colour(index: usize) -> &'static str {
    if index == 0 { "first" } else { "second" }
}

/// Each entry is the CSS class of a colour, and its label.
fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { ul.legend { @for (class, name) in entries { li { span class=(class) {} (name) } } } }
}

/// Empty for a single run.
fn legend_of_runs(runs: &[Run]) -> Markup {
    html! { @if runs.len() > 1 { (legend(runs.iter().enumerate().map(|(index, run)| (run_colour(index), run.name)))) } }
}
