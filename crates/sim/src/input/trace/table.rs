//! Reads tables with a header line, as spreadsheets and programs save them. A row is refused if its cells may have
//! shifted into the wrong columns.

use std::collections::BTreeSet;

use super::cells::{Splitter, UNCLOSED_QUOTE};
use super::lines::{Lines, quoted};
use super::row::Row;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// The most rows, such as a title, that may stand above the header. Comments do not count.
const MAX_PREAMBLE: usize = 10;
/// Below this line, a comment is not looked at as a possible header.
const MAX_COMMENTED_HEADER_LINE: usize = 1000;
/// What spreadsheets call a last row of sums.
const TOTALS: [&str; 5] = ["total", "totals", "grandtotal", "subtotal", "sum"];

/// The columns of one kind of table.
#[derive(PartialEq)]
pub(super) struct Format {
    /// The header must have one column of each group.
    pub(super) required: &'static [&'static [&'static str]],
    pub(super) optional: &'static [&'static str],
    /// Columns that are not read, and in which the program that writes the table puts `|` without quotes.
    pub(super) free_text: &'static [&'static str],
    /// What to do about a header that does not fit.
    pub(super) advice: &'static str,
}

pub(super) struct Table {
    format: &'static Format,
    separator: char,
    /// The column names, after [`simplified`].
    header: Vec<String>,
    /// The index of each of the format's columns that the header has.
    columns: Vec<(&'static str, usize)>,
}

pub(super) enum Found {
    Table(Table),
    /// The file has no header, and the current line is its first row.
    OtherFormat,
    /// No header was found, and that problem has been recorded.
    Nothing,
}

/// A line that is nearly a header.
struct NearMiss {
    line: usize,
    columns_present: usize,
    problem: String,
}

/// `CPU Milli`, `cpuMilli` and `# cpu_milli` are the same column.
fn simplified(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Reads up to and including the header of one of the formats.
pub(super) fn find(lines: &mut Lines, formats: &[&'static Format], is_other_format: fn(&str) -> bool) -> Found {
    let (mut preamble, mut nearest, mut is_binary) = (0, None::<NearMiss>, false);
    while preamble <= MAX_PREAMBLE && lines.advance() {
        let text = lines.text().trim();
        if text.is_empty() {
            continue;
        }
        if preamble == 0 && is_other_format(text) {
            lines.put_back();
            return Found::OtherFormat;
        }
        is_binary |= text.contains('\0');
        let is_comment = text.starts_with(['#', ';']);
        preamble += usize::from(!is_comment && !text.chars().all(|c| SEPARATORS.contains(&c)));
        // Comparing names is slow, and a file may have any number of comments.
        if is_comment && lines.number() > MAX_COMMENTED_HEADER_LINE {
            continue;
        }
        for separator in SEPARATORS.into_iter().chain([' ']) {
            let names = Vec::from_iter(text.split(separator).map(simplified));
            for &format in formats {
                let missing = format.missing(&names);
                let problem = match missing.first() {
                    None if separator != ' ' => {
                        lines.put_back();
                        return Table::open(lines, format, separator).map_or(Found::Nothing, Found::Table);
                    }
                    _ if separator == ' ' => "the columns are separated by spaces, which is ambiguous".to_owned(),
                    group => format!("there is no column {}", group.map_or(String::new(), |names| names.join(" or "))),
                };
                let columns_present = format.columns().filter(|column| names.contains(&simplified(column))).count();
                // Prose has spaces too, so a single matching word does not make it a header.
                let least = nearest.as_ref().map_or(usize::from(separator == ' '), |known| known.columns_present);
                if columns_present > least {
                    let problem = format!("{problem}; {}", format.advice);
                    nearest = Some(NearMiss { line: lines.number(), columns_present, problem });
                }
            }
        }
    }
    let advice = Vec::from_iter(formats.iter().map(|format| format.advice)).join("; or ");
    match nearest {
        _ if is_binary => lines.stop(1, "this is not text; save it as CSV, or end its name in .gz if it is packed"),
        Some(NearMiss { line, problem, .. }) => lines.stop(line, problem),
        None if preamble == 0 => lines.stop(1, format_args!("the file has no header and no rows; {advice}")),
        None => lines.stop(1, format_args!("no header is among the first {} rows; {advice}", MAX_PREAMBLE + 1)),
    }
    Found::Nothing
}

impl Format {
    fn columns(&self) -> impl Iterator<Item = &'static str> {
        let all = self.required.iter().copied().flatten().chain(self.optional).copied();
        BTreeSet::from_iter(all).into_iter()
    }

    fn missing(&self, names: &[String]) -> Vec<&'static [&'static str]> {
        let is_present = |column: &&str| names.contains(&simplified(column));
        self.required.iter().copied().filter(|group| !group.iter().any(is_present)).collect()
    }
}

impl Table {
    fn open(lines: &mut Lines, format: &'static Format, separator: char) -> Option<Self> {
        lines.advance();
        let line = lines.number();
        let header = Vec::from_iter(Splitter::new(separator).cells(lines)?.iter().map(|name| simplified(name)));
        if let Some(group) = format.missing(&header).first() {
            lines.stop(line, format_args!("the column {} is inside the quotes of another; remove them", group[0]));
            return None;
        }
        let mut columns = Vec::new();
        for column in format.columns() {
            let name = simplified(column);
            let mut found = (0..header.len()).filter(|&index| header[index] == name);
            columns.extend(found.next().map(|index| (column, index)));
            if found.next().is_some() {
                lines.stop(line, format_args!("the header has the column {column} twice; keep one"));
                return None;
            }
        }
        Some(Self { format, separator, header, columns })
    }

    pub(super) fn has_format(&self, format: &Format) -> bool {
        self.format == format
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| *name == column)
    }

    /// Calls `take` with each row that is not empty, and records the errors that it returns.
    pub(super) fn read(&self, lines: &mut Lines, mut take: impl FnMut(&mut Lines, &Row) -> Result<(), String>) {
        let (mut splitter, mut total) = (Splitter::new(self.separator), None);
        while lines.advance() {
            let (line, text) = (lines.number(), lines.text().trim());
            if text.chars().all(|c| c == self.separator || c.is_whitespace()) || self.is_comment(text) {
                continue;
            }
            let has_hash = text.starts_with('#');
            let Some(mut cells) = splitter.cells(lines) else { return };
            let Some(first) = cells.iter().find(|cell| !cell.is_empty()).map(|cell| simplified(cell)) else { continue };
            // Files that were joined together bring a header each.
            if self.header.contains(&first) && cells.iter().map(|cell| simplified(cell)).eq(self.header.iter().cloned())
            {
                continue;
            }
            if lines.number() > line && self.has_swallowed_rows(&cells) {
                return lines.stop(line, UNCLOSED_QUOTE);
            }
            total = TOTALS.contains(&first.as_str()).then_some(line);
            let outcome = if has_hash {
                Err("the row begins with #, so it may be a comment; delete it, or put its first cell in quotes".into())
            } else {
                self.align(&mut cells).and_then(|()| take(lines, &Row::new(line, &self.columns, cells)))
            };
            if let Err(problem) = outcome {
                lines.refuse(line, problem);
            }
        }
        if let Some(line) = total {
            lines.refuse(line, "the last row is named like a total of the others; delete it, or rename it");
        }
    }

    /// A line that begins with `#` and has too few cells to be a row.
    fn is_comment(&self, text: &str) -> bool {
        let filled = || text.split(self.separator).filter(|cell| !cell.trim().is_empty()).count();
        text.starts_with('#') && filled() < self.format.required.len()
    }

    /// A quoted cell may span several lines. If it also holds a whole row's worth of separators, it began at a stray
    /// quote.
    fn has_swallowed_rows(&self, cells: &[String]) -> bool {
        let holds_row =
            |cell: &String| cell.contains('\n') && cell.matches(self.separator).count() + 1 >= self.header.len();
        cells.len() != self.header.len() || cells.iter().any(holds_row)
    }

    /// Makes sure that each cell that is read stands under its column.
    fn align(&self, cells: &mut Vec<String>) -> Result<(), String> {
        let (found, wanted) = (cells.len(), self.header.len());
        let counts = || format!("the row has {found} cell(s) and the header has {wanted}");
        let free_text = || {
            let names = self.format.free_text.iter().filter(|_| self.separator == '|');
            names.filter_map(|name| Some((self.header.iter().position(|column| *column == simplified(name))?, *name)))
        };
        if found != wanted
            && let Some(((first, _), (last, _))) = free_text().min().zip(free_text().max())
        {
            if found < wanted || self.columns.iter().any(|(_, index)| (first..last).contains(index)) {
                let names = Vec::from_iter(free_text().map(|(_, name)| name)).join(", ");
                return Err(format!(
                    "{}; it is cut off, or a job has a line break or | in {names}, which Berth does not need",
                    counts()
                ));
            }
            cells.drain(first..first + found - wanted);
            return Ok(());
        }
        if found < wanted {
            let row = quoted(&cells.join(&self.separator.to_string()));
            return Err(format!("{}: {row}; give every cell, even an empty one, or delete the row", counts()));
        }
        let advice = || {
            let separator = self.separator;
            format!("write numbers without thousands separators, and put text that has {separator:?} in quotes")
        };
        if found > wanted {
            return Err(format!("{}; {}", counts(), advice()));
        }
        let named = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        match cells[named..].iter().find(|cell| !cell.is_empty()) {
            Some(cell) => Err(format!("{} stands past the last named column; name it, or {}", quoted(cell), advice())),
            None => Ok(()),
        }
    }
}
