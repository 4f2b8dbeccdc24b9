//! The annotation `berth.dev/after`, and the record of which of its dependencies have been met.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::json::annotation_path;
use berth_api::problem::Problems;
use berth_api::spelling::suggestion;
use berth_api::{keys, names};
use berth_engine::{Awaited, Dependency, Name};

use crate::jobs::{JOB_KINDS, JobKind, SuspendMode};

/// With more, the record of those that are met might not fit into a condition.
pub const MAX_DEPENDENCIES: usize = 1024;
/// Its message is a [`After::record`].
pub const CONDITION: &str = "berth.dev/DependenciesMet";
const WORKLOAD: &str = "workload";
const OUTCOMES: [(&str, Awaited); 4] = [
    ("succeeded", Awaited::Succeeded),
    ("failed", Awaited::Failed),
    ("ended", Awaited::Ended),
    ("started", Awaited::Started),
];

/// The value of `berth.dev/after`.
#[derive(Debug, PartialEq)]
pub struct After {
    pub text: Box<str>,
    /// Each job as `kind/name`.
    jobs: Result<Vec<(String, Awaited)>, String>,
}

/// The name by which the engine knows a job. `job` is `kind/name`.
pub fn job_key(namespace: &str, job: &str) -> Name {
    format!("{namespace}/{job}").into()
}

/// The `kind/name` of a [`job_key`].
pub fn job_of_key(key: &str) -> &str {
    key.split_once('/').map_or(key, |(_, job)| job)
}

fn items(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.trim_start_matches('\u{feff}').split([',', ';', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn parse_one(item: &str) -> Result<(String, Awaited), String> {
    let item = item.to_ascii_lowercase();
    let (job, outcome) =
        item.split_once(':').map_or((&*item, "succeeded"), |(job, outcome)| (job.trim(), outcome.trim()));
    let Some((kind, name)) = job.split_once('/').filter(|_| !job.contains(char::is_whitespace)) else {
        return Err(format!("has {item:?}, which is not one job with its kind; write job/prepare, job/fetch:ended"));
    };
    let kind = match JobKind::named(kind) {
        Some(kind) if kind.suspend_mode == SuspendMode::GateEachPod => {
            return Err(format!("has {job:?}, and a {} cannot be waited for; name a job that ends", kind.kind));
        }
        Some(kind) => kind.kind.to_ascii_lowercase(),
        None if kind == WORKLOAD => WORKLOAD.to_owned(),
        None => {
            let advice = suggestion(kind, JOB_KINDS.iter().map(|kind| kind.kind).chain(["Workload"]));
            return Err(format!("has {job:?}, whose kind Berth does not queue; {advice}"));
        }
    };
    names::dns_subdomain(name).map_err(|why| format!("has the name {name:?}, which {why}"))?;
    let awaited = OUTCOMES.iter().find(|(word, _)| *word == outcome);
    let (_, awaited) =
        awaited.ok_or_else(|| format!("has the outcome {outcome:?}; write succeeded, failed, ended or started"))?;
    Ok((format!("{kind}/{name}"), *awaited))
}

impl After {
    pub(crate) fn names_any(text: &str) -> bool {
        items(text).next().is_some()
    }

    /// None if the text names no job.
    pub fn read(text: &str) -> Option<Arc<Self>> {
        let items = items(text);
        let jobs = match items.clone().count() {
            0 => return None,
            1..=MAX_DEPENDENCIES => items.map(parse_one).collect(),
            count => Err(format!(
                "names {count} jobs, and the limit is {MAX_DEPENDENCIES}; let a few jobs wait for a part each"
            )),
        };
        Some(Arc::new(Self { text: text.into(), jobs }))
    }

    pub fn check(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        self.jobs.as_ref().err().inspect(|why| problems.invalid(annotation_path(keys::AFTER), &self.text, why));
        problems.or(())
    }

    /// The kinds of the jobs, apart from Workloads.
    pub fn kinds(&self) -> impl Iterator<Item = &'static JobKind> {
        self.jobs.iter().flatten().filter_map(|(job, _)| JobKind::named(job.split_once('/')?.0))
    }

    /// Empty if the annotation is invalid.
    pub fn dependencies(&self, namespace: &str) -> Arc<[Dependency]> {
        self.jobs
            .iter()
            .flatten()
            .map(|(job, awaited)| Dependency { job: job_key(namespace, job), awaited: *awaited })
            .collect()
    }

    /// An annotation with the dependencies that a [`Self::record`] leaves unmet, each under the name that `rename` gives.
    pub fn unmet_as(&self, record: &str, rename: impl Fn(&str) -> Option<String>) -> String {
        let (met, word) = (self.met_in(record), |awaited| {
            OUTCOMES.iter().find(|(_, it)| *it == awaited).map_or("", |(word, _)| word)
        });
        let unmet = self.jobs.iter().flatten().enumerate().filter(|(index, _)| !met.contains(index));
        Vec::from_iter(
            unmet.map(|(_, (job, awaited))| format!("{}:{}", rename(job).as_ref().unwrap_or(job), word(*awaited))),
        )
        .join(",")
    }

    /// What follows the numbers in a record. The checksum keeps it from being applied to another list.
    fn record_suffix(&self) -> String {
        let count = self.jobs.as_ref().map_or(0, Vec::len);
        format!(" of the {count} in {} (checksum {})", keys::AFTER, names::short_hash(&self.text))
    }

    /// A message such as `Met: 1-3,7 of the 10 in berth.dev/after (checksum 1a2b3)`. It is a stored format.
    pub fn record(&self, unmet: &BTreeSet<usize>) -> String {
        let met = Vec::from_iter(
            (1..=self.jobs.as_ref().map_or(0, Vec::len)).filter(|number| !unmet.contains(&(number - 1))),
        );
        let ranges = Vec::from_iter(met.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            only => only[0].to_string(),
        }));
        format!("Met: {}{}", if ranges.is_empty() { "none".to_owned() } else { ranges.join(",") }, self.record_suffix())
    }

    /// The indexes that a [`Self::record`] says are met.
    pub fn met_in(&self, record: &str) -> BTreeSet<usize> {
        let ranges = record.strip_prefix("Met: ").and_then(|rest| rest.strip_suffix(&self.record_suffix()));
        let indexes = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse::<usize>().ok()?.checked_sub(1)?..last.parse::<usize>().ok()?.min(MAX_DEPENDENCIES))
        };
        ranges.into_iter().flat_map(|all| all.split(',').take(MAX_DEPENDENCIES)).filter_map(indexes).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(String, Awaited)>, String> {
        After::read(text).unwrap().jobs.clone()
    }

    #[test]
    fn a_list_means_the_same_however_it_is_typed() {
        let clean = read("job/prepare, rayjob/fetch:ended").unwrap();
        assert_eq!(clean, [("job/prepare".into(), Awaited::Succeeded), ("rayjob/fetch".into(), Awaited::Ended)]);
        for text in
            ["\u{feff}Job/prepare:Succeeded;RayJob/fetch : ENDED;", "jobs.batch/prepare\r\n\r\nrayjobs/fetch:ended\r\n"]
        {
            assert_eq!(read(text).unwrap(), clean, "{text:?}");
        }
        assert_eq!(After::read(" , "), None);
    }

    #[test]
    fn a_mistake_is_named() {
        let too_many = "job/a,".repeat(MAX_DEPENDENCIES + 1);
        for (text, named) in [
            ("prepare", "with its kind"),
            ("job/a job/b", "not one job"),
            ("jbo/a", "whose kind"),
            ("job/a:ok", "the outcome \"ok\""),
            ("job/nlp/a", "the name"),
            ("deployment/a", "cannot be waited for"),
            (&too_many, "the limit is 1024"),
        ] {
            assert!(read(text).unwrap_err().contains(named), "{text}: {:?}", read(text));
        }
    }

    #[test]
    fn a_record_reads_back_for_its_own_list_alone_and_fits_a_condition() {
        let [after, other] = ["job/a,", "job/b,"].map(|item| After::read(&item.repeat(MAX_DEPENDENCIES)).unwrap());
        for step in [1, 2, 3, 2000] {
            let unmet = BTreeSet::from_iter((0..MAX_DEPENDENCIES).step_by(step));
            let (record, met) = (after.record(&unmet), (0..MAX_DEPENDENCIES).filter(|index| !unmet.contains(index)));
            assert_eq!((after.met_in(&record), other.met_in(&record)), (met.collect(), BTreeSet::new()));
            assert!(record.len() < 4096);
        }
    }
}
