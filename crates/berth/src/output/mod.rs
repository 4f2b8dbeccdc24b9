//! Everything that the binary prints: tables, JSON, YAML and CSV. Text from users is escaped, so that it cannot act as
//! a terminal control sequence or a spreadsheet formula.

// `terminal` comes first, since its macros apply only to the code after it.
#[macro_use]
pub(crate) mod terminal;

pub(crate) mod clock;
pub(crate) mod logging;
pub(crate) mod prompt;

use std::io::{Result, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// For the records that people take into a spreadsheet.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum RecordFormat {
    Table,
    Json,
    Csv,
}

/// Escapes control characters, including line feeds and tabs, in text that must stay on one line, as in a table cell.
pub(crate) fn escape(text: &str) -> String {
    text.chars()
        .flat_map(|c| if terminal::is_terminal_control(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

/// Formats a duration in its two largest units: `45s`, `1h54m`, `4d2h`.
pub(crate) fn short_duration(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let largest = parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    let text = String::from_iter(largest.map(|(count, unit)| format!("{count}{unit}")));
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// Formats a number with one decimal, which is left out if it is zero.
pub(crate) fn number(amount: f64) -> String {
    ((amount * 10.0).round() / 10.0 + 0.0).to_string()
}

/// Prints a report as JSON, or as text through `tables`.
pub(crate) fn print<T: Serialize>(
    format: Format,
    answer: &T,
    tables: impl FnOnce(&mut Vec<u8>, &T) -> Result<()>,
) -> Result<()> {
    let mut text = Vec::new();
    match format {
        Format::Json => json(&mut text, answer)?,
        Format::Table => tables(&mut text, answer)?,
    }
    terminal::stdout().write_all(&text)
}

pub(crate) fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned())
}

/// Writes a table of at most `max_rows` rows, or nothing if there are no rows.
pub(crate) fn table(
    out: &mut impl Write,
    header: &[&str],
    mut rows: impl Iterator<Item = impl IntoIterator<Item = String>>,
    max_rows: usize,
) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.by_ref().take(max_rows).map(|row| row.into_iter().map(|cell| escape(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", table.trim_fmt())?;
    match rows.count() {
        0 => writeln!(out),
        more => writeln!(out, "… and {more} more; -o json has them all\n"),
    }
}

pub(crate) fn json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// YAML reads escapes only inside double quotes. So a document with a character that the terminal output escapes is
/// written with double quotes.
pub(crate) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let text = serde_saphyr::to_string(value)?;
    Ok(if text.contains(terminal::is_escaped) {
        berth_install::manifests::document(&serde_json::to_value(value)?)
    } else {
        text
    })
}

/// Writes CSV. A cell that a spreadsheet would read as a formula is prefixed with an apostrophe.
pub(crate) fn csv(out: &mut impl Write, rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let inert = |cell: &String| {
        format!("{}{}", if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" }, escape(cell))
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(inert))?;
    }
    out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_is_neither_a_formula_nor_an_escape_sequence() {
        let mut out = Vec::new();
        super::csv(&mut out, [vec!["=1+1".to_owned(), "a,\u{1b}[2J".to_owned(), "1.5".to_owned()]].into_iter())
            .unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "'=1+1,\"a,\\u{1b}[2J\",1.5\n");
    }
}
