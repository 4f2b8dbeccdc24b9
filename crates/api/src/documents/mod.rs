//! Reads a YAML or JSON file as a stream of objects, the way kubectl does.
//!
//! Values are built directly from the parser's events, not through serde. That lets scalars follow kubectl's YAML 1.1
//! rules, and lets a list of any length be read one item at a time.

mod lines;
mod lists;
mod scalar;
mod sections;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::VecDeque;

use serde_json::Value;

pub use self::lines::line_of;
use self::lists::SectionReader;
use self::sections::Sections;

/// The size limit of a file.
pub const MAX_BYTES: usize = 2 << 30;
/// The size limit of one object: its text with aliases expanded, plus eight bytes for each value. Each item of a list
/// counts as an object of its own.
const MAX_OBJECT_BYTES: usize = 16 << 20;
/// The limit on the nesting of maps and lists, with aliases expanded.
const MAX_DEPTH: usize = 128;
/// Anchors and aliases may copy this many times the text's size, on top of [`MAX_OBJECT_BYTES`].
const MAX_ALIAS_EXPANSION: usize = 100;
const PART_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The line on which the document starts, counted from 1.
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct DocumentError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// Reads all documents at once. See [`stream`].
pub fn read(text: &str) -> Result<Vec<Document>, DocumentError> {
    stream(text).collect()
}

/// The documents of `text`, one at a time, up to the first error. Empty documents are skipped, and a list (`kind:
/// List`, `kind: JobList`) is replaced by its items.
pub fn stream(text: &str) -> Documents<'_> {
    Documents::new(Sections::new(text))
}

/// Splits `text` between documents into streams that can be read in parallel. Each stream has its own limit on alias
/// expansion.
pub fn parts(text: &str) -> Vec<Documents<'_>> {
    if text.len() > MAX_BYTES {
        return vec![stream(text)];
    }
    let mut sections = Sections::new(text);
    std::iter::from_fn(|| sections.split_off_front(PART_BYTES).map(Documents::new)).collect()
}

pub struct Documents<'a> {
    sections: Sections<'a>,
    reader: Option<SectionReader<'a>>,
    ready: VecDeque<Document>,
    alias_bytes_left: usize,
    too_long: bool,
}

impl<'a> Documents<'a> {
    fn new(sections: Sections<'a>) -> Self {
        let bytes = sections.bytes_left();
        Self {
            sections,
            reader: None,
            ready: VecDeque::new(),
            alias_bytes_left: bytes.saturating_mul(MAX_ALIAS_EXPANSION).saturating_add(MAX_OBJECT_BYTES),
            too_long: bytes > MAX_BYTES,
        }
    }

    /// How many bytes of the text the parser has not started on, for a progress bar.
    pub fn bytes_left(&self) -> usize {
        self.sections.bytes_left()
    }

    fn advance(&mut self) -> Result<Option<Document>, DocumentError> {
        if self.too_long {
            let message = format!("the file is over the limit of {} GiB; split it", MAX_BYTES >> 30);
            return Err(DocumentError { line: 1, column: 1, message });
        }
        while self.ready.is_empty() {
            if let Some(reader) = &mut self.reader {
                if !reader.advance(&mut self.ready)? {
                    self.alias_bytes_left = reader.alias_bytes_left();
                    self.reader = None;
                }
            } else if let Some(section) = self.sections.next() {
                self.reader = Some(SectionReader::new(&section, self.alias_bytes_left));
            } else {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl Iterator for Documents<'_> {
    type Item = Result<Document, DocumentError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| *self = stream("")).transpose()
    }
}
