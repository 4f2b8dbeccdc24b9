//! Finds the line of a field, for error messages.

use serde_saphyr::granit_parser::Event;

use super::DocumentError;
use super::sections::{Events, Sections};
use crate::problem::FieldPath;

/// The line of `path` in the document that starts on `document_line` of `text`. For a field that is missing, or
/// that came through an alias, it is the line of the nearest thing that holds it. This reads the text again.
pub fn line_of(text: &str, document_line: usize, path: &FieldPath) -> usize {
    let path = format!(".{path}");
    let mut nearest = Nearest { line: document_line, unmatched: path.len() };
    if let Some(section) = Sections::new(text).take_while(|section| section.lines_before < document_line).last() {
        let mut events = Events::new(&section);
        while let Ok((event, place)) = events.next() {
            if place.line > document_line || matches!(event, Event::StreamEnd) {
                break;
            }
            if place.line == document_line && matches!(event, Event::MappingStart(..)) {
                // If the text is broken further down, the best line so far still serves.
                nearest.search(&mut events, &event, Some(&path)).ok();
                break;
            }
        }
    }
    nearest.line
}

struct Nearest {
    line: usize,
    unmatched: usize,
}

impl Nearest {
    /// Reads the value that `opening` begins. `path` is what is still sought, if this value lies on the way.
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
            let (mut event, place) = events.next()?;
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
                *self = Self { line: place.line, unmatched: rest.len() };
            }
            self.search(events, &event, rest)?;
        }
        Ok(())
    }
}

/// What follows `.step` or `[step]`. The path is not split beforehand, because keys may hold dots.
fn after<'a>(path: &'a str, step: &str) -> Option<&'a str> {
    let rest = match path.strip_prefix('.') {
        Some(path) => path.strip_prefix(step)?,
        None => path.strip_prefix('[')?.strip_prefix(step)?.strip_prefix(']')?,
    };
    (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
}
