//! Tables and ages in kubectl's layout, which scripts parse.

use std::io::{Result, Write};

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::fields::JsonFields;
use crate::output::escape;

const GAP: usize = 3;

/// The first row is the header.
pub(super) fn write(out: &mut impl Write, rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.iter().map(|cell| escape(cell)))));
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths = Vec::from_iter((0..).map_while(width));
    rows.iter().try_for_each(|row| {
        let padded = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + GAP - cell.chars().count());
        writeln!(out, "{}", String::from_iter(row.iter().zip(&widths).map(padded)).trim_end())
    })
}

pub(super) fn age(object: &Value) -> String {
    between(object.text_at("/metadata/creationTimestamp"), None)
}

/// The time from `start` to `end`, or to now if there is no end. Empty if a timestamp cannot be parsed.
pub(super) fn between(start: &str, end: Option<&str>) -> String {
    let seconds = |(start, end): (Timestamp, Timestamp)| end.duration_since(start).as_secs();
    let end = end.map_or(Some(Timestamp::now()), |end| end.parse().ok());
    start.parse().ok().zip(end).map(seconds).map(format_age).unwrap_or_default()
}

/// Formats an age as kubectl does: in one or two units, which get coarser as the age grows.
fn format_age(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    let (s, m, h, d, y) = ((1, 's'), (MINUTE, 'm'), (HOUR, 'h'), (DAY, 'd'), (YEAR, 'y'));
    // Each upper bound, with the two units for ages below it.
    let steps = [
        (2 * MINUTE, [s, s]),
        (10 * MINUTE, [m, s]),
        (3 * HOUR, [m, m]),
        (8 * HOUR, [h, m]),
        (2 * DAY, [h, h]),
        (8 * DAY, [d, h]),
        (2 * YEAR, [d, d]),
        (8 * YEAR, [y, d]),
    ];
    let seconds = seconds.max(0);
    let step = steps.into_iter().find(|(bound, _)| seconds < *bound);
    let [(large, large_suffix), (small, small_suffix)] = step.map_or([y, y], |(_, units)| units);
    match (seconds / large, seconds % large / small) {
        (count, 0) => format!("{count}{large_suffix}"),
        (count, rest) => format!("{count}{large_suffix}{rest}{small_suffix}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ages_get_coarser_as_they_grow() {
        let ages = [-5, 119, 120, 330, 10_799, 12_000, 100_000, 200_000, 800_000, 70_000_000, i64::from(u32::MAX)];
        assert_eq!(ages.map(super::format_age).join(" "), "0s 119s 2m 5m30s 179m 3h20m 27h 2d7h 9d 2y80d 136y");
    }

    #[test]
    fn blank_cells_keep_their_column_and_text_stays_text() {
        let (rows, mut out) = ([["NAME", "X", "AGE"], ["a\n", "", "5s"]], Vec::new());
        super::write(&mut out, rows.into_iter().map(|row| row.map(String::from).into())).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "NAME   X   AGE\na\\n        5s\n");
    }
}
