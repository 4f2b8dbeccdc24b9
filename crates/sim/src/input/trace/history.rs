//! Reads what `berth history -o json` prints. The runs of one Workload become one job, since the simulation decides
//! anew whom to preempt.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use berth_engine::{Name, Time};
use berth_model::history::{self, Outcome};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{Builder, Run};
use crate::input::limits::{MAX_WORKLOADS, too_many_workloads};

pub(in crate::input) struct RecordedJob {
    pub(in crate::input) name: Box<str>,
    pub(in crate::input) at: Time,
    pub(in crate::input) run: Run,
    pub(in crate::input) request: Arc<Request>,
}

/// What many jobs have in common.
pub(in crate::input) struct Request {
    pub(in crate::input) namespace: Name,
    pub(in crate::input) user: Option<Name>,
    /// The spec of a Workload.
    pub(in crate::input) spec: Value,
}

#[derive(Deserialize)]
struct File {
    at: Timestamp,
    runs: Jobs,
}

#[derive(Default)]
struct Jobs {
    /// By the UID of the Workload, each with whether its run was the job's last. None if it never started.
    by_uid: BTreeMap<Box<str>, Option<(bool, RecordedJob)>>,
    requests: FxHashMap<String, Arc<Request>>,
}

impl Jobs {
    fn request(&mut self, run: &history::Run) -> Arc<Request> {
        let pod_sets = (1..).zip(&run.pod_sets).map(|(number, pods)| {
            pods.manifest(&if run.pod_sets.len() == 1 { "main".to_owned() } else { format!("part-{number}") })
        });
        let mut spec =
            json!({"queueName": run.local_queue, "priority": run.priority, "podSets": Value::from_iter(pod_sets)});
        run.time_limit_seconds.into_iter().for_each(|limit| spec["maximumExecutionTimeSeconds"] = json!(limit));
        let known = self.requests.entry(json!([run.namespace, run.user, spec]).to_string());
        known
            .or_insert_with(|| Arc::new(Request { namespace: run.namespace.clone(), user: run.user.clone(), spec }))
            .clone()
    }

    /// Of several runs, the one that ended the job says how long it takes. Without such a run, the longest does.
    fn keep(&mut self, uid: Box<str>, new: Option<(bool, RecordedJob)>) {
        let rank = |job: &Option<(bool, RecordedJob)>| job.as_ref().map(|(is_last, job)| (*is_last, job.run));
        let known = self.by_uid.entry(uid).or_default();
        if rank(&new) > rank(known) {
            *known = new;
        }
    }

    fn add(&mut self, run: &history::Run) {
        let job = run.started_at.filter(|_| !run.pod_sets.is_empty()).map(|start| RecordedJob {
            name: run.job.split_once('/').map_or(&*run.job, |(_, name)| name).into(),
            at: run.submitted_at.as_millisecond(),
            run: run.span().map_or(Run::Since(start.as_millisecond()), |[start, end]| Run::Ended(end - start)),
            request: self.request(run),
        });
        let is_last = !matches!(run.outcome, Outcome::Preempted | Outcome::Evicted);
        self.keep(run.workload_uid().into(), job.map(|job| (is_last, job)));
    }
}

/// The runs are taken in one at a time, since all of them together may not fit in memory.
impl<'de> Visitor<'de> for Jobs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of runs")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut runs: A) -> Result<Self, A::Error> {
        while let Some(run) = runs.next_element::<history::Run>()? {
            if run.id.is_empty() {
                return Err(A::Error::custom("a run has no id"));
            }
            if self.by_uid.len() >= MAX_WORKLOADS {
                return Err(A::Error::custom(too_many_workloads("replay a shorter period")));
            }
            if run.outcome.is_of_run() {
                self.add(&run);
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Jobs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

/// The text may be several outputs, one after the other.
pub(super) fn read(text: impl Read, builder: &mut Builder) -> Result<(), String> {
    let mut all = Jobs::default();
    for file in serde_json::Deserializer::from_reader(text).into_iter::<File>() {
        let File { at, runs } =
            file.map_err(|error| format!("{error}; a trace in JSON must be what berth history -o json prints"))?;
        for (uid, mut job) in runs.by_uid {
            if let Some((_, job)) = &mut job
                && let Run::Since(start) = job.run
            {
                job.run = Run::SoFar((at.as_second() * 1000 - start).max(0));
            }
            all.keep(uid, job);
        }
    }
    for job in all.by_uid.into_values() {
        match job {
            Some((_, job)) => builder.trace.recorded.push(job),
            None => builder.skip("that never started"),
        }
    }
    builder.trace.recorded.sort_by(|a, b| (a.at, &a.name).cmp(&(b.at, &b.name)));
    Ok(())
}
