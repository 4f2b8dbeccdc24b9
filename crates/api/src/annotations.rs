//! Berth's own annotations on what administrators set up. One with a problem counts as absent.

use crate::budget::{self, Budget};
use crate::problem::{FieldPath, Problems};
use crate::resources::ObjectMeta;
use crate::spelling::suggestion;
use crate::{duration, keys};

/// A key, and what takes its value.
pub type Reader<T> = (&'static str, fn(&mut T, &str) -> Result<(), String>);

pub fn read<T: Default>(metadata: &ObjectMeta, readers: &[Reader<T>], problems: &mut Problems) -> T {
    let mut notes = T::default();
    for (key, text) in metadata.annotations.iter().flatten() {
        let outcome = match readers.iter().find(|(known, _)| known == key) {
            Some((_, take)) => take(&mut notes, text),
            None if key.to_ascii_lowercase().starts_with("berth.dev/") => {
                let way_out = suggestion(key, readers.iter().map(|(known, _)| *known));
                Err(format!("is under a key that is not known; {way_out}"))
            }
            None => Ok(()),
        };
        if let Err(why) = outcome {
            problems.invalid(FieldPath::new("metadata.annotations").at(key.escape_debug()), text, why);
        }
    }
    notes
}

/// Durations are in milliseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueAnnotations {
    pub min_runtime: i64,
    pub default_limit: Option<i64>,
    /// None without backfill.
    pub shortest_first: Option<bool>,
    pub overdue_after: Option<i64>,
}

impl QueueAnnotations {
    pub fn read(metadata: &ObjectMeta, problems: &mut Problems) -> Self {
        let readers: [Reader<Self>; _] = [
            (keys::MIN_RUNTIME, |own, text| span(text).map(|span| own.min_runtime = span)),
            (keys::BACKFILL, |own, text| is_shortest_first(text).map(|is| own.shortest_first = Some(is))),
            (keys::OVERDUE_AFTER, |own, text| span(text).map(|span| own.overdue_after = Some(span))),
            (keys::DEFAULT_TIME_LIMIT, |own, text| limit(text).map(|limit| own.default_limit = Some(limit))),
        ];
        read(metadata, &readers, problems)
    }
}

fn is_shortest_first(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "easy" => Ok(false),
        "shortestfirst" => Ok(true),
        _ => Err("is no kind of backfill; write Easy or ShortestFirst, or remove the annotation".to_owned()),
    }
}

/// In whole seconds, as execution time is counted.
fn limit(text: &str) -> Result<i64, String> {
    let whole = Some(span(text)? / 1000 * 1000).filter(|limit| *limit > 0);
    whole
        .ok_or_else(|| "would stop every job at once; write a duration such as 4h, or remove the annotation".to_owned())
}

fn span(text: &str) -> Result<i64, String> {
    duration::parse_annotation(text).map(duration::milliseconds).map_err(|why| why.to_string())
}

/// Of a LocalQueue.
pub fn budgets(metadata: &ObjectMeta, problems: &mut Problems) -> Vec<Budget> {
    read(metadata, &[(keys::BUDGET, |own, text| budget::parse(text).map(|budgets| *own = budgets))], problems)
}
