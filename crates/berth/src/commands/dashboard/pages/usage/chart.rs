//! Resource-hours by day or by month, as stacked columns.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use maud::{Markup, html};

use crate::commands::dashboard::parts::bars::{Slice, in_words, legend, percent, present, slice};
use crate::commands::simulate::round_step;
use crate::output::number;

const GRID_LINES: u32 = 4;
/// A longer period gets a column for each month.
const MAX_DAYS: usize = 93;
/// People cannot tell many colours apart, so only the largest users get one, and no colour is used twice.
const COLOURS: [&str; 7] = ["c0", "c1", "c2", "c3", "c4", "c5", "c6"];

/// The CSS class for the user of this rank, counted from 0.
pub(super) fn colour(rank: usize) -> &'static str {
    COLOURS.get(rank).unwrap_or(&"others")
}

/// `names` are in order of rank. Each of `hours` has a day and the rank of its user.
pub(super) fn chart(
    [first, last]: [Date; 2],
    names: &[&str],
    hours: impl Iterator<Item = (Date, usize, f64)>,
) -> Markup {
    let days = || first.series(1.day()).take_while(|day| *day <= last);
    let is_monthly = days().nth(MAX_DAYS).is_some();
    let column_of = |day: Date| if is_monthly { day.first_of_month() } else { day };
    let empty_slices = || {
        let named = names.iter().take(COLOURS.len()).enumerate().map(|(rank, name)| slice(colour(rank), *name, 0.0));
        let rest = names.len().saturating_sub(COLOURS.len());
        Vec::from_iter(named.chain((rest > 0).then(|| slice("others", format!("{rest} more"), 0.0))))
    };
    let mut columns = BTreeMap::from_iter(days().map(|day| (column_of(day), empty_slices())));
    for (day, rank, hours) in hours {
        if let Some(slice) = columns.get_mut(&column_of(day)).and_then(|slices| slices.get_mut(rank.min(COLOURS.len())))
        {
            slice.amount += hours;
        }
    }
    let tallest = columns.values().map(|slices| slices.iter().map(|slice| slice.amount).sum()).fold(0.0, f64::max);
    // The step is rounded in tenths of an hour.
    let step = round_step(10.0 * tallest / f64::from(GRID_LINES)) / 10.0;
    let (format, labelled_every) = (if is_monthly { "%b %Y" } else { "%b %-d" }, columns.len().div_ceil(4).max(1));
    html! {
        div.plot style="height:240px" {
            div.scale aria-hidden="true" { @for line in (0..=GRID_LINES).rev() { span { (number(step * f64::from(line))) } } }
            ol.columns { @for (index, (day, slices)) in columns.iter().enumerate() {
                @let words = format!("{}: {}", day.strftime(format), in_words(slices));
                li title=(words) aria-label=(words) {
                    @for Slice { class, amount, .. } in present(slices) {
                        span class=(class) style={ "height:" (percent(*amount, step * f64::from(GRID_LINES))) } {}
                    }
                    @if index % labelled_every == 0 { time { (day.strftime(format)) } }
                }
            } }
        }
        (legend(&empty_slices()))
    }
}
