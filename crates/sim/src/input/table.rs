//! Tables with a header line, as spreadsheets save them.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::File;

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];

pub(super) struct Row<'a> {
    pub(super) line: usize,
    header: &'a StringRecord,
    cells: StringRecord,
}

impl Row<'_> {
    /// Empty if there is no such column.
    pub(super) fn text(&self, column: &str) -> &str {
        let place = self.header.iter().position(|name| name.eq_ignore_ascii_case(column));
        place.and_then(|place| self.cells.get(place)).unwrap_or_default()
    }

    /// None for an empty cell.
    pub(super) fn optional(&self, column: &str) -> Result<Option<u32>, String> {
        let text = Some(self.text(column)).filter(|text| !text.is_empty());
        let refusal = |text: &str| format!("{column}: {text:?} is not a whole number from 0 to {}", u32::MAX);
        // pandas writes 12.0 and spreadsheets 1.2E+01, but 12.000 may mean twelve thousand.
        let is_decimal = |text: &str| text.ends_with(".0") || text.contains(['e', 'E']);
        let whole = |text: &str| text.parse::<f64>().ok().filter(|_| is_decimal(text))?.to_string().parse().ok();
        text.map(|text| text.parse().ok().or_else(|| whole(text)).ok_or_else(|| refusal(text))).transpose()
    }

    pub(super) fn number(&self, column: &str) -> Result<u32, String> {
        self.optional(column)?.ok_or_else(|| format!("{column}: is empty; give a whole number"))
    }
}

/// Calls `take` with each row that has anything in it, until that returns false.
pub(super) fn read(file: &File, columns: &[&str], mut take: impl FnMut(Row) -> bool) -> Result<(), String> {
    let rows = |separator: u8| {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All).comment(Some(b'#'));
        let records = builder.from_reader(file.text.as_bytes()).into_records().filter_map(Result::ok);
        records.filter(|cells| cells.iter().any(|cell| !cell.is_empty()))
    };
    let separator = SEPARATORS.into_iter().max_by_key(|&separator| rows(separator).next().map(|header| header.len()));
    let mut rows = rows(separator.unwrap_or_default());
    let header = rows.next().unwrap_or_default();
    if let Some(missing) = columns.iter().find(|column| !header.iter().any(|name| name.eq_ignore_ascii_case(column))) {
        return Err(format!(
            "{}: there is no column {missing}; the first line must name {} (a log in the Standard Workload Format must be named *.swf or *.swf.gz)",
            file.name,
            columns.join(", ")
        ));
    }
    rows.all(|cells| take(Row { line: cells.position().map_or(0, |at| at.line() as usize), header: &header, cells }));
    Ok(())
}
