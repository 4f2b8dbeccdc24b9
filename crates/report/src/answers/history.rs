//! The `history` report: one page of the runs that a query selects, from the latest end to the earliest.

use std::cmp::Reverse;

use berth_engine::{Name, Time};
use berth_model::accounting::PriceList;
use berth_model::history::{HistoryPage, Outcome, Run};
use berth_model::jobs::JobKind;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::UserFilter;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryQuery {
    /// `KIND/NAME`, or the name of a job or of a Workload.
    pub job: Option<String>,
    pub user: Option<String>,
    /// Only the runs of the caller.
    pub mine: bool,
    /// The name of a LocalQueue or a ClusterQueue.
    pub queue: Option<String>,
    pub flavor: Option<String>,
    pub outcome: Option<Outcome>,
    /// Only the runs that overlap the period, and only their hours and costs within it.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub limit: usize,
    /// The `next` of the previous answer.
    pub after: Option<Cursor>,
}

/// A place in the order of the runs: the end and the id of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cursor(pub Time, pub Name);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub at: Timestamp,
    /// Runs that ended by this time may be missing, since only recent runs are kept.
    pub kept_since: Option<Timestamp>,
    pub warning: Option<String>,
    /// Set if there are more runs.
    pub next: Option<Cursor>,
    pub runs: Vec<Run>,
}

/// A job as somebody has named it.
#[derive(Clone, Debug)]
pub struct JobName {
    /// In lower case. None if any kind will do.
    pub kind: Option<String>,
    pub name: String,
}

/// A query, with what the server knows of the caller.
#[derive(Clone, Debug)]
pub struct Selection {
    pub query: HistoryQuery,
    /// None for all namespaces.
    pub namespace: Option<String>,
    pub user: UserFilter,
    pub job: Option<JobName>,
}

impl Default for HistoryQuery {
    fn default() -> Self {
        let (job, user, mine, queue, flavor, outcome, since, until, after) = Default::default();
        Self { job, user, mine, queue, flavor, outcome, since, until, limit: 50, after }
    }
}

impl HistoryQuery {
    pub const MAX_LIMIT: usize = 5000;

    pub fn check(&self) -> Result<(), String> {
        let mut texts = [&self.job, &self.user, &self.queue, &self.flavor].into_iter().flatten();
        if let Some(text) = texts.find(|text| text.contains(char::is_control)) {
            return Err(format!("{text:?} has a control character, which no name has"));
        }
        match self.since.zip(self.until) {
            Some((since, until)) if until <= since => {
                Err(format!("the period ends at {until}, but begins only at {since}; swap the two"))
            }
            _ if !(1..=Self::MAX_LIMIT).contains(&self.limit) => Err(format!(
                "the limit {} is not from 1 to {}; use after to get more runs",
                self.limit,
                Self::MAX_LIMIT
            )),
            _ => Ok(()),
        }
    }
}

impl TryFrom<String> for Cursor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let cursor = text.split_once('_').and_then(|(end, id)| Some(Self(end.parse().ok()?, id.into())));
        cursor
            .filter(|_| !text.contains(char::is_control))
            .ok_or_else(|| format!("{text:?} is not the next of an answer"))
    }
}

impl From<Cursor> for String {
    fn from(Cursor(end, id): Cursor) -> Self {
        format!("{end}_{id}")
    }
}

impl JobName {
    /// What kubectl accepts for the kind Workload.
    const WORKLOAD_NAMES: [&str; 6] = ["workload", "workloads", "wl", "kwl", "kueueworkload", "kueueworkloads"];
    pub const WORKLOAD: &str = "workload";

    pub fn means_workload(kind: &str) -> bool {
        let without_group = kind.split('.').next().unwrap_or(kind);
        Self::WORKLOAD_NAMES.iter().any(|name| without_group.eq_ignore_ascii_case(name))
    }

    pub fn parse(text: &str) -> Self {
        let (kind, name) = text.trim().split_once('/').map_or((None, text.trim()), |(kind, name)| (Some(kind), name));
        let known = |kind| {
            JobKind::named(kind).map(|known| known.kind).or(Self::means_workload(kind).then_some(Self::WORKLOAD))
        };
        Self { kind: kind.map(|kind| known(kind).unwrap_or(kind).to_ascii_lowercase()), name: name.to_owned() }
    }

    /// `job` is `kind/name`.
    pub fn matches(&self, job: &str, workload: &str) -> bool {
        let is_kind = |kind: &str| self.kind.as_deref().is_none_or(|wanted| wanted == kind);
        job.split_once('/').is_some_and(|(kind, name)| name == self.name && is_kind(kind))
            || (workload == self.name && is_kind(Self::WORKLOAD))
    }
}

impl Selection {
    /// A queue may be named as `NAMESPACE/LOCALQUEUE`.
    pub fn new(mut query: HistoryQuery, mut namespace: Option<String>, user: UserFilter) -> Self {
        if let Some((named, local)) = query.queue.as_ref().and_then(|queue| queue.split_once('/'))
            && namespace.as_deref().is_none_or(|scope| scope == named)
        {
            (namespace, query.queue) = (Some(named.to_owned()), Some(local.to_owned()));
        }
        Self { job: query.job.as_deref().map(JobName::parse), query, namespace, user }
    }

    fn period(&self) -> [Time; 2] {
        let HistoryQuery { since, until, .. } = self.query;
        [since.map_or(Time::MIN, Timestamp::as_millisecond), until.map_or(Time::MAX, Timestamp::as_millisecond)]
    }

    pub fn accepts(&self, run: &Run) -> bool {
        let (HistoryQuery { queue, flavor, outcome, after, .. }, [since, until]) = (&self.query, self.period());
        let is_in = |queue: &str| *run.local_queue == *queue || run.cluster_queue.as_deref() == Some(queue);
        self.namespace.as_deref().is_none_or(|namespace| *run.namespace == *namespace)
            && self.user.accepts(run.user.as_deref())
            && self.job.as_ref().is_none_or(|job| job.matches(&run.job, &run.workload))
            && queue.as_deref().is_none_or(is_in)
            && flavor.as_deref().is_none_or(|flavor| run.resources.iter().any(|held| *held.flavor == *flavor))
            && outcome.is_none_or(|outcome| outcome == run.outcome)
            && run.end() >= since
            && run.started_at.map_or(run.end(), Timestamp::as_millisecond) < until
            && after.as_ref().is_none_or(|Cursor(end, id)| (run.end(), &run.id) < (*end, id))
    }

    /// Sorts the runs, and keeps one more than the limit, which tells whether there are more.
    pub fn keep_first(&self, runs: &mut Vec<Run>) {
        runs.sort_by_cached_key(|run| Reverse((run.end(), run.id.clone())));
        let mut seen = std::collections::HashSet::new();
        runs.retain(|run| seen.insert(run.id.clone()));
        runs.truncate(self.query.limit + 1);
    }

    /// Adds the selected runs of the pages to `runs`. A page whose runs would all come too late is not read.
    pub fn search<'a>(&self, pages: impl DoubleEndedIterator<Item = &'a HistoryPage>, runs: &mut Vec<Run>) {
        let HistoryQuery { queue, flavor, outcome, after, limit, .. } = &self.query;
        let user = self.user.name.as_ref().filter(|_| !self.user.includes_nobody);
        let names =
            [self.namespace.as_ref(), user, self.job.as_ref().map(|job| &job.name), queue.as_ref(), flavor.as_ref()];
        let texts = Vec::from_iter(names.into_iter().flatten().map(String::as_str).chain(outcome.map(Outcome::name)));
        self.keep_first(runs);
        for page in pages.rev() {
            let first_end = runs.get(*limit).map_or(self.period()[0], Run::end);
            let last_end = after.as_ref().map_or(Time::MAX, |Cursor(end, _)| *end);
            if page.ends.is_some_and(|[earliest, latest]| latest >= first_end && earliest <= last_end) {
                runs.extend(page.runs_with(&texts).into_iter().filter(|run| self.accepts(run)));
                self.keep_first(runs);
            }
        }
    }

    /// `visible` is the only namespace whose jobs the answer may name.
    pub fn answer(&self, mut runs: Vec<Run>, visible: Option<&str>, prices: &PriceList, at: Timestamp) -> History {
        self.keep_first(&mut runs);
        let has_more = runs.len() > self.query.limit;
        runs.truncate(self.query.limit);
        for run in &mut runs {
            run.limit_to(self.period(), prices, at.as_second() * 1000);
            let is_hidden = |namespace: Option<&str>| visible.is_some() && namespace != visible;
            if let Some(preemptor) =
                run.preemptor.as_mut().filter(|preemptor| is_hidden(preemptor.namespace.as_deref()))
            {
                (preemptor.namespace, preemptor.job, preemptor.user) = (None, None, None);
            }
        }
        let next = runs.last().filter(|_| has_more).map(|last| Cursor(last.end(), last.id.clone()));
        History { at, next, runs, ..History::default() }
    }
}
