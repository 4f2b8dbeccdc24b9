//! Berth's annotations on queues, Cohorts and ResourceFlavors. An invalid annotation is reported, and
//! treated as absent.

use crate::budget::{self, Budget};
use crate::by_resource::{Limit, parse_limit};
use crate::problem::{FieldPath, Problems};
use crate::resources::ObjectMeta;
use crate::spelling::suggestion;
use crate::{duration, keys};

/// An annotation's key, and the function that parses its value into `T`.
pub(crate) type Reader<T> = (&'static str, fn(&mut T, &str) -> Result<(), String>);

/// The annotations that are easily put on the wrong kind.
const BELONGS_ON: [(&str, &str); 8] = [
    (keys::AFTER, "job"),
    (keys::EVICTION_NOTICE, "ClusterQueue"),
    (keys::TRIAL_RUN, "ClusterQueue"),
    (keys::BUDGET, "LocalQueue"),
    (keys::PER_USER_LIMIT, "LocalQueue or a ClusterQueue"),
    (keys::PRICE, "ResourceFlavor"),
    (keys::RANK_BORROWERS, "Cohort"),
    (keys::RANK_USERS, "LocalQueue"),
];

pub(crate) fn read<T: Default>(metadata: &ObjectMeta, readers: &[Reader<T>], problems: &mut Problems) -> T {
    let mut parsed = T::default();
    for (key, text) in metadata.annotations.iter().flatten() {
        let outcome = match readers.iter().find(|(known, _)| known == key) {
            Some((_, parse)) => parse(&mut parsed, text),
            None if key.to_ascii_lowercase().starts_with("berth.dev/") => {
                let fix = match BELONGS_ON.iter().find(|(known, _)| known == key) {
                    Some((_, kind)) => format!("put it on a {kind}"),
                    None => suggestion(key, readers.iter().map(|(known, _)| *known)),
                };
                Err(format!("is the value of an unknown annotation for this kind of object; {fix}"))
            }
            None => Ok(()),
        };
        if let Err(why) = outcome {
            problems.invalid(FieldPath::new("metadata.annotations").at(key.escape_debug()), text, why);
        }
    }
    parsed
}

/// Durations are in milliseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueAnnotations {
    pub min_runtime: i64,
    pub default_limit: Option<i64>,
    /// None if the queue does not backfill.
    pub shortest_first: Option<bool>,
    pub overdue_after: Option<i64>,
    pub eviction_notice: i64,
    pub trial_run: Option<i64>,
    pub user_limit: Option<Limit>,
}

impl QueueAnnotations {
    pub fn read(metadata: &ObjectMeta, problems: &mut Problems) -> Self {
        let readers: [Reader<Self>; _] = [
            (keys::MIN_RUNTIME, |parsed, text| milliseconds(text).map(|duration| parsed.min_runtime = duration)),
            (keys::BACKFILL, |parsed, text| {
                is_shortest_first(text).map(|is_shortest| parsed.shortest_first = Some(is_shortest))
            }),
            (keys::OVERDUE_AFTER, |parsed, text| {
                milliseconds(text).map(|duration| parsed.overdue_after = Some(duration))
            }),
            (keys::EVICTION_NOTICE, |parsed, text| {
                milliseconds(text).map(|notice| parsed.eviction_notice = notice / 1000 * 1000)
            }),
            (keys::TRIAL_RUN, |parsed, text| trial_run(text).map(|length| parsed.trial_run = Some(length))),
            (keys::DEFAULT_TIME_LIMIT, |parsed, text| limit(text).map(|limit| parsed.default_limit = Some(limit))),
            (keys::PER_USER_LIMIT, |parsed, text| parse_limit(text).map(|limit| parsed.user_limit = Some(limit))),
        ];
        read(metadata, &readers, problems)
    }
}

fn is_shortest_first(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
        "easy" => Ok(false),
        "shortestfirst" => Ok(true),
        _ => Err("is not a backfill mode; write Easy or ShortestFirst, or remove the annotation".to_owned()),
    }
}

/// A time limit in milliseconds, rounded down to whole seconds because execution time is counted in seconds.
fn limit(text: &str) -> Result<i64, String> {
    let whole = Some(milliseconds(text)? / 1000 * 1000).filter(|limit| *limit > 0);
    whole
        .ok_or_else(|| "would stop every job at once; write a duration such as 4h, or remove the annotation".to_owned())
}

/// In milliseconds.
fn trial_run(text: &str) -> Result<i64, String> {
    limit(text).map_err(|_| "is not a length of 1s or more; write one such as 2m, or remove the annotation".to_owned())
}

fn milliseconds(text: &str) -> Result<i64, String> {
    duration::parse_annotation(text).map(duration::milliseconds).map_err(|why| why.to_string())
}

/// In milliseconds.
fn half_life(text: &str) -> Result<Option<i64>, String> {
    match milliseconds(text) {
        Ok(half_life @ 1000..) => Ok(Some(half_life)), _ => Err("is not a half-life of 1s or more, in d, h, m or s; write how fast past usage is forgotten, such as 7d, or remove \
                  the annotation"
            .to_owned()),
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalQueueAnnotations {
    pub budgets: Vec<Budget>,
    pub user_limit: Option<Limit>,
    /// In milliseconds. Set if past usage ranks the users.
    pub user_half_life: Option<i64>,
}

impl LocalQueueAnnotations {
    pub fn read(metadata: &ObjectMeta, problems: &mut Problems) -> Self {
        let readers: [Reader<Self>; _] = [
            (keys::BUDGET, |parsed, text| budget::parse(text).map(|budgets| parsed.budgets = budgets)),
            (keys::PER_USER_LIMIT, |parsed, text| parse_limit(text).map(|limit| parsed.user_limit = Some(limit))),
            (keys::RANK_USERS, |parsed, text| half_life(text).map(|half_life| parsed.user_half_life = half_life)),
        ];
        read(metadata, &readers, problems)
    }
}

/// In milliseconds. None unless the Cohort ranks its members by what they have borrowed.
pub fn borrowing_half_life(metadata: &ObjectMeta, problems: &mut Problems) -> Option<i64> {
    read(metadata, &[(keys::RANK_BORROWERS, |parsed, text| half_life(text).map(|given| *parsed = given))], problems)
}

/// Whether a worker of MultiKueue takes jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ClusterState {
    #[default]
    Open,
    /// It gets no new jobs.
    Cordoned,
    /// Its running jobs are queued again too.
    Draining,
}

impl ClusterState {
    pub fn read(metadata: &ObjectMeta, problems: &mut Problems) -> Self {
        let parse = |state: &mut Self, text: &str| {
            *state = match text.trim().to_ascii_lowercase().as_str() {
                "cordoned" => Self::Cordoned,
                "draining" => Self::Draining,
                _ => {
                    return Err(
                        "is neither Cordoned nor Draining; write one of them, or remove the annotation".to_owned()
                    );
                }
            };
            Ok(())
        };
        read(metadata, &[(keys::CLUSTER_STATE, parse)], problems)
    }
}
