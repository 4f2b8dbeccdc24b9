//! Finds the line of a field, for error messages.

use serde_saphyr::granit_parser::Event;

use super::DocumentError;
use super::sections::{Events, Sections};
use crate::problem::FieldPath;

/// The line of `path` in the document that starts on `document_line` of `text`. For a field that is missing, or that
/// came from an alias, it is the line of the nearest enclosing field. This parses the text again.
pub fn line_of(text: &str, document_line: usize, path: &FieldPath) -> usize {
    let path = format!(".{path}");
    let mut nearest = Nearest { line: document_line, unmatched: path.len() };
    if let Some(section) = Sections::new(text).take_while(|section| section.lines_before < document_line).last() {
        let mut events = Events::new(&section);
        while let Ok((event, position)) = events.next() {
            if position.line > document_line || matches!(event, Event::StreamEnd) {
                break;
            }
            if position.line == document_line && matches!(event, Event::MappingStart(..)) {
                // If there is a syntax error further down, the best line found so far is still useful.
                nearest.search(&mut events, &event, Some(&path)).ok();
                break;
            }
        }
    }
    nearest.line
}

/// The best match so far, and how many bytes of the path it leaves unmatched.
struct Nearest {
    line: usize,
    unmatched: usize,
}

impl Nearest {
    /// Consumes the value that starts with the event `opening`. If the value encloses the wanted field, `path` is the
    /// rest of that field's path.
    fn search(
        &mut self,
        events: &mut Events<'_>,
        opening: &Event<'_>,
        path: Option<&str>,
    ) -> Result<(), DocumentError> {
        let is_map = matches!(opening, Event::MappingStart(..));
        if !is_map && !matches!(opening, Event::SequenceStart(..)) {
            return Ok(());
        }
        for index in 0_usize.. {
            let (mut event, position) = events.next()?;
            if !event.is_node() {
                break;
            }
            let rest = if is_map {
                let rest = path.zip(event.scalar()).and_then(|(path, (key, _))| after(path, key));
                self.search(events, &event, None)?;
                event = events.next()?.0;
                rest
            } else {
                path.and_then(|path| after(path, &index.to_string()))
            };
            if let Some(rest) = rest.filter(|rest| rest.len() < self.unmatched) {
                *self = Self { line: position.line, unmatched: rest.len() };
            }
            self.search(events, &event, rest)?;
        }
        Ok(())
    }
}

/// The rest of `path` after a leading `.step` or `[step]`. The path is not split beforehand, because keys may contain
/// dots.
fn after<'a>(path: &'a str, step: &str) -> Option<&'a str> {
    let rest = match path.strip_prefix('.') {
        Some(path) => path.strip_prefix(step)?,
        None => path.strip_prefix('[')?.strip_prefix(step)?.strip_prefix(']')?,
    };
    (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
}
