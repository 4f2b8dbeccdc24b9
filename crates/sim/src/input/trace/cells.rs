//! Cuts the rows of a table into cells.

use csv_core::ReadRecordResult;

use super::lines::Lines;
use crate::input::limits::MAX_LINE_BYTES;

pub(super) const UNCLOSED_QUOTE: &str =
    "a quote (\") opens a cell here and is not closed in this row; close it or remove it";

pub(super) struct Splitter {
    separator: char,
    reader: csv_core::Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub(super) fn new(separator: char) -> Self {
        let reader = csv_core::ReaderBuilder::new().delimiter(separator as u8).build();
        Self { separator, reader, text: Vec::new(), ends: Vec::new() }
    }

    /// The trimmed cells of the row that begins on the current line. None if reading had to stop.
    pub(super) fn cells(&mut self, lines: &mut Lines) -> Option<Vec<String>> {
        // sacct quotes nothing, so a quote in its output opens no cell.
        if self.separator == '|' {
            let unquoted = |cell: &str| cell.strip_prefix('"')?.strip_suffix('"').map(str::to_owned);
            let cells = lines.text().split('|').map(str::trim);
            return Some(cells.map(|cell| unquoted(cell).unwrap_or_else(|| cell.to_owned())).collect());
        }
        let (first_line, mut bytes, mut cells) = (lines.number(), 0, 0);
        loop {
            let input = format!("{}\n", lines.text());
            self.text.resize(bytes + input.len() + 1, 0);
            self.ends.resize(cells + input.len() + 1, 0);
            let (result, _, new_bytes, new_cells) =
                self.reader.read_record(input.as_bytes(), &mut self.text[bytes..], &mut self.ends[cells..]);
            (bytes, cells) = (bytes + new_bytes, cells + new_cells);
            if result == ReadRecordResult::Record {
                break;
            }
            if bytes > MAX_LINE_BYTES || !lines.advance() {
                lines.stop(first_line, UNCLOSED_QUOTE);
                return None;
            }
        }
        let starts = std::iter::once(&0).chain(&self.ends);
        let cell = |(&start, &end): (&usize, &usize)| String::from_utf8_lossy(&self.text[start..end]).trim().to_owned();
        Some(starts.zip(&self.ends[..cells]).map(cell).collect())
    }
}
