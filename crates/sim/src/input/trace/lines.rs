//! Reads a file line by line within the size limits, and collects the problems that are found in it.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};

use crate::input::InputError;
use crate::input::limits::{MAX_LINE_BYTES, MAX_LINES, MAX_PROBLEMS};

pub(super) struct Lines<'a> {
    name: &'a str,
    reader: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
    text: String,
    number: usize,
    follows_carriage_return: bool,
    is_put_back: bool,
    is_stopped: bool,
    problems: Vec<String>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(name: &'a str, reader: impl Read + 'a) -> Self {
        Self {
            name,
            reader: BufReader::new(Box::new(reader)),
            bytes: Vec::new(),
            text: String::new(),
            number: 0,
            follows_carriage_return: false,
            is_put_back: false,
            is_stopped: false,
            problems: Vec::new(),
        }
    }

    pub(super) fn name(&self) -> &'a str {
        self.name
    }

    /// The current line, without its line ending.
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The number of the current line, from 1.
    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// Moves to the next line. False at the end of the file, or once reading has been stopped.
    pub(super) fn advance(&mut self) -> bool {
        if self.is_stopped || std::mem::take(&mut self.is_put_back) {
            return !self.is_stopped;
        }
        self.number += 1;
        match self.read_line() {
            Ok(false) => return false,
            Ok(true) if self.bytes.len() > MAX_LINE_BYTES => {
                self.stop(self.number, format_args!("the line is over the limit of {} MiB", MAX_LINE_BYTES >> 20));
            }
            Ok(true) if self.number > MAX_LINES => {
                self.stop(self.number, format_args!("the file is over the limit of {MAX_LINES} lines; shorten it"));
            }
            Ok(true) => {
                self.text.clear();
                // Files that were joined together bring a byte-order mark each.
                self.text.push_str(String::from_utf8_lossy(&self.bytes).trim_start_matches('\u{feff}'));
            }
            Err(error) => self.stop(self.number, format_args!("cannot read further: {error}")),
        }
        !self.is_stopped
    }

    /// A line ends at LF, CRLF or CR. Reading breaks off once the line is too long.
    fn read_line(&mut self) -> io::Result<bool> {
        self.bytes.clear();
        while self.bytes.len() <= MAX_LINE_BYTES {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!self.bytes.is_empty());
            }
            if std::mem::take(&mut self.follows_carriage_return) && buffer[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            self.bytes.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            self.follows_carriage_return = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
            if end.is_some() {
                break;
            }
        }
        Ok(true)
    }

    /// Makes the next call of [`Self::advance`] stay on the current line.
    pub(super) fn put_back(&mut self) {
        self.is_put_back = true;
    }

    /// Records a problem. Reading goes on, to find others.
    pub(super) fn refuse(&mut self, line: usize, problem: impl Display) {
        if self.is_stopped {
            return;
        }
        self.problems.push(format!("{}:{line}: {problem}", self.name));
        if self.problems.len() == MAX_PROBLEMS {
            self.problems.push(format!("stopped after {MAX_PROBLEMS} problems"));
            self.is_stopped = true;
        }
    }

    /// Records a problem after which nothing more can be read.
    pub(super) fn stop(&mut self, line: usize, problem: impl Display) {
        self.refuse(line, problem);
        self.is_stopped = true;
    }

    pub(super) fn finish(self) -> Result<(), InputError> {
        if self.problems.is_empty() { Ok(()) } else { Err(InputError(self.problems)) }
    }
}

/// A user's text in quotes, cut short if it is long, and with control characters escaped.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN_CHARACTERS: usize = 60;
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}
