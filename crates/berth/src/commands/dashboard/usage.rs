//! The Usage page: resource-hours by day and team.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::amounts::short_name;
use berth_report::answers::{Top, Usage, UsageRow};
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::parts::{Palette, Slice, empty, heading, in_words, percent};
use crate::cluster::reports::ReportClient;
use crate::commands::simulate::round_step;
use crate::commands::top::main_pools;
use crate::output::number;

const LINES: f64 = 4.0;

pub(super) fn page(reports: &ReportClient) -> anyhow::Result<Markup> {
    let (usage, top): (Usage, Top) = (reports.fetch("usage?by=day&since=29d")?, reports.fetch("top")?);
    let [first, last] = [usage.from, usage.to].map(|moment| TimeZone::UTC.to_datetime(moment).date());
    let days = Vec::from_iter(first.series(1.day()).take_while(|day| *day <= last));
    let (palette, resources) = (
        Palette::of(&top),
        BTreeSet::from_iter(main_pools(&top).into_iter().map(|pool| (!pool.is_accelerator, &pool.resource))),
    );
    let rows_of = |resource| Vec::from_iter(usage.rows.iter().filter(|row| row.resource == resource));
    let charts = Vec::from_iter(
        resources.into_iter().map(|(_, name)| (name, rows_of(name.clone()))).filter(|(_, rows)| !rows.is_empty()),
    );
    Ok(html! {
        (heading("Usage", "Quota that was held in the last 30 days, by day in UTC."))
        @if charts.is_empty() { (empty("Nothing has run in the last 30 days.")) }
        @for (resource, rows) in charts {
            section.card { h2 { (short_name(resource)) "-hours" } (chart(&days, &rows, &palette)) (totals(&rows, &palette)) }
        }
    })
}

/// The used hours and the hours lost to preemption, by namespace.
fn by_team<'a>(rows: impl Iterator<Item = &'a UsageRow>) -> BTreeMap<&'a str, [f64; 2]> {
    let mut sums = BTreeMap::<_, [f64; 2]>::new();
    for row in rows {
        let [used, lost] = sums.entry(row.namespace.as_deref().unwrap_or_default()).or_default();
        (*used, *lost) = (*used + row.hours, *lost + row.lost_hours);
    }
    sums
}

fn chart(days: &[Date], rows: &[&UsageRow], palette: &Palette) -> Markup {
    let column = |day: &Date| -> Vec<Slice> {
        let sums = by_team(rows.iter().copied().filter(|row| row.day == Some(*day)));
        sums.into_iter().map(|(namespace, [used, _])| palette.slice(namespace, used)).collect()
    };
    let columns = Vec::from_iter(days.iter().map(column));
    let tallest = columns.iter().map(|slices| slices.iter().map(|slice| slice.amount).sum()).fold(0.0, f64::max);
    // The step is rounded in tenths of an hour.
    let step = round_step(10.0 * tallest / LINES) / 10.0;
    html! {
        div.chart {
            div.scale aria-hidden="true" { @for line in (0..=LINES as u32).rev() { span { (number(step * f64::from(line))) } } }
            ol { @for (place, (day, slices)) in days.iter().zip(&columns).enumerate() {
                @let words = format!("{day}: {}", in_words(slices));
                li title=(words) aria-label=(words) {
                    @for Slice { class, amount: hours, .. } in slices { span class=(class) style={ "height:" (percent(*hours, step * LINES)) } {} }
                    @if (days.len() - 1 - place).is_multiple_of(7) { time { (day.strftime("%b %-d")) } }
                }
            } }
        }
    }
}

fn totals(rows: &[&UsageRow], palette: &Palette) -> Markup {
    html! {
        table {
            thead { tr { th scope="col" { "Team" } th.number scope="col" { "Hours" } th.number scope="col" { "Lost to preemption" } } }
            tbody { @for (namespace, hours) in by_team(rows.iter().copied()) { tr {
                th scope="row" { i class=(palette.class(namespace)) {} (namespace) }
                @for hours in hours { td.number.zero[hours == 0.0] { (number(hours)) } }
            } } }
        }
    }
}
