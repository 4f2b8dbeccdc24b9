//! Splits a file where kubectl does, at `---` lines and between JSON objects, and parses each section separately.

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, StrInput};

use super::{DocumentError, MAX_DEPTH};

pub(super) struct Section<'a> {
    text: &'a str,
    pub(super) lines_before: usize,
}

pub(super) struct Sections<'a> {
    rest: &'a str,
    lines_before: usize,
}

impl<'a> Sections<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, lines_before: 0 }
    }

    pub(super) fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    /// Removes sections from the front until they add up to `bytes`. None if no section is left.
    pub(super) fn split_off_front(&mut self, bytes: usize) -> Option<Self> {
        let Self { rest, lines_before } = *self;
        self.next()?;
        while rest.len() - self.rest.len() < bytes && self.next().is_some() {}
        Some(Self { rest: &rest[..rest.len() - self.rest.len()], lines_before })
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Section<'a>;

    fn next(&mut self) -> Option<Section<'a>> {
        // Each of several concatenated files may start with a byte-order mark.
        let rest = self.rest.trim_start_matches('\u{feff}');
        if rest.is_empty() {
            self.rest = rest;
            return None;
        }
        let (text, rest) = cut_after_json(rest).unwrap_or_else(|| cut_at_separator(rest));
        let section = Section { text, lines_before: self.lines_before };
        let consumed = self.rest.get(..self.rest.len() - rest.len()).unwrap_or_default();
        self.lines_before += consumed.bytes().filter(|&byte| byte == b'\n').count();
        self.rest = rest;
        Some(section)
    }
}

/// JSON objects may follow one another with no separator, which YAML does not allow.
fn cut_after_json(text: &str) -> Option<(&str, &str)> {
    let opens_object = |text: &str| text.trim_start().starts_with('{');
    if !opens_object(text) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset()).filter(|(_, rest)| opens_object(rest))
}

fn cut_at_separator(text: &str) -> (&str, &str) {
    let (mut start, mut after_directive) = (0, false);
    for line in text.split_inclusive('\n') {
        let is_separator = line.strip_prefix("---").is_some_and(|tail| {
            let tail = tail.trim_start();
            tail.is_empty() || tail.starts_with('#')
        });
        if is_separator && !after_directive {
            return (&text[..start], &text[start + line.len()..]);
        }
        after_directive = line.starts_with('%');
        start += line.len();
    }
    (text, "")
}

/// A position in the whole file, counted from 1.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) line: usize,
    column: usize,
}

impl Position {
    pub(super) fn error(self, message: impl Into<String>) -> DocumentError {
        DocumentError { line: self.line, column: self.column, message: message.into() }
    }

    pub(super) fn too_deep(self) -> DocumentError {
        self.error(format!("maps and lists nest deeper than the limit of {MAX_DEPTH} levels"))
    }
}

/// Recognizes debris from pasting out of a web page or an editor. The message is written to follow "line 3 ".
fn likely_cause(line: &str) -> Option<&'static str> {
    if line.starts_with("```") {
        Some("is the fence of a Markdown code block; delete it")
    } else if ["//", "/*"].iter().any(|opening| line.trim_start().starts_with(opening)) {
        Some("has a comment of a kind that neither JSON nor YAML allows; delete it")
    } else {
        line.contains('\u{a0}').then_some("has a no-break space, which YAML takes for a letter")
    }
}

pub(super) struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    lines_before: usize,
}

impl<'a> Events<'a> {
    pub(super) fn new(section: &Section<'a>) -> Self {
        let options = granit_parser::options! {
            emit_comments: false,
            flow_nesting_limit: MAX_DEPTH,
            block_nesting_limit: MAX_DEPTH,
        };
        Self {
            parser: Parser::new_from_str_with_options(section.text, options),
            text: section.text,
            lines_before: section.lines_before,
        }
    }

    pub(super) fn next(&mut self) -> Result<(Event<'a>, Position), DocumentError> {
        let position = |marker: &Marker| Position { line: self.lines_before + marker.line(), column: marker.col() + 1 };
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                Err(position(error.marker()).too_deep())
            }
            Some(Err(error)) => {
                let lines = self.text.lines().take(error.marker().line()).zip(self.lines_before + 1..);
                let hint =
                    lines.filter_map(|(text, line)| Some(format!("; line {line} {}", likely_cause(text)?))).next();
                let message = format!("not valid YAML: {}{}", error.info(), hint.unwrap_or_default());
                Err(position(error.marker()).error(message))
            }
            None => Ok((Event::StreamEnd, Position { line: self.lines_before + 1, column: 1 })),
        }
    }
}
