//! Says where one job stands, as far as the state alone can. For a job in line, `in_line.rs` goes on from there.

use berth_api::keys;
use berth_api::resources::{CheckState, Condition};
use berth_engine::Amount;
use berth_model::accounting::IntervalEnd;
use berth_model::amounts::{dearest, in_units, short_name, size_in_words};
use berth_model::jobs::SuspendMode;
use berth_model::pending::{PendingCategory, PendingReason};
use berth_report::answers::{Detail, JobPhase, LastEviction, StartEstimate, Why};
use berth_report::diagnosis::{Actor, Diagnosis, diagnose, why_not_queued};
use berth_report::messages::{AWAITING_CHECKS, EARLIER_PREFIX, IN_BACKOFF, with_preemptor_named};
use jiff::Timestamp;

use super::admitted::{Search, partial_admission};
use super::in_line::Inquiry;
use super::subjects::Subject;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use crate::lifecycle::job::priority;
use crate::lifecycle::{MAX_EXECUTION_TIME_EXCEEDED, StoredWorkload};
use crate::state::jobs::JobRecord;
use crate::state::workloads::{Standing, WorkloadRecord};
use crate::state::{Id, State};

const NO_PODS: &str = "It needs no pods at present";

/// What is left to find out.
pub(crate) enum Sequel {
    None,
    InLine(Box<Inquiry>),
    Pods(Search),
}

fn moment(condition: &Condition) -> Timestamp {
    condition.last_transition_time.0
}

fn hold_up(why: &mut Why, ground: PendingCategory, diagnosis: Diagnosis) {
    (why.stage, why.ground, why.diagnosis) = (JobPhase::Waiting, Some(ground), diagnosis);
}

impl State {
    /// `known` is the only namespace whose jobs are named.
    pub(crate) fn why(&self, (namespace, job): (&str, &str), known: Option<&str>) -> Result<(Why, Sequel), String> {
        let mut why = Why { at: self.now, namespace: namespace.into(), ..Why::default() };
        let sequel = match self.subject(namespace, job)? {
            Subject::Workload(id) => {
                self.workloads.get(&id).map(|record| self.of_workload(&mut why, (id, record), known))
            }
            Subject::Job(job) => {
                self.without_workload(&mut why, job);
                None
            }
        };
        Ok((why, sequel.unwrap_or(Sequel::None)))
    }

    fn without_workload(&self, why: &mut Why, job: &JobRecord) {
        (why.job, why.since, why.local_queue) = (job.title(), Some(job.meta.created_at()), job.digest.queue.clone());
        if let Some(outcome) = &job.digest.progress.outcome {
            let cause = if outcome.succeeded { "It has succeeded" } else { "It has failed" };
            (why.stage, why.since, why.diagnosis) = (JobPhase::Finished, None, Diagnosis::new(Actor::Nobody, cause));
            return;
        }
        let apart =
            why_not_queued(&self.catalog, &job.meta.namespace, &job.digest).filter(|_| job.membership.is_none());
        let missing_class = || priority(&job.digest, &self.catalog).err().map(|note| note.message);
        let fault = || job.digest.fault.as_ref().map(ToString::to_string);
        let gang = job.membership.as_ref().and_then(|own| self.gangs.of(self.gangs.key_of(own)?));
        let mates =
            gang.into_iter().flat_map(|gang| &gang.members).filter_map(|id| self.jobs.get(id).map(|own| &**own));
        let complaint =
            || [job].into_iter().chain(mates).find_map(JobRecord::complaint).map(|note| note.message.clone());
        let progress = &job.digest.progress;
        if let Some(diagnosis) = apart {
            why.diagnosis = diagnosis;
        } else if progress.is_on_hold
            || (job.digest.kind.suspend_mode == SuspendMode::GatePodGroups && progress.groups == 0)
        {
            why.diagnosis = Diagnosis::new(Actor::Nobody, NO_PODS);
        } else if let Some(cause) = missing_class().or_else(fault).or_else(complaint) {
            hold_up(why, PendingCategory::Misconfigured, Diagnosis::new(Actor::User, cause));
        } else if let Some(name) = job.digest.prebuilt_workload.as_ref().filter(|_| job.membership.is_none()) {
            let cause = format!("It waits for its prebuilt Workload {name}");
            hold_up(why, PendingCategory::Gated, Diagnosis::new(Actor::User, cause).user_can("create that Workload"));
        } else {
            hold_up(
                why,
                PendingCategory::Unjudged,
                Diagnosis::new(Actor::Nobody, "It has no Workload yet; ask again in a moment"),
            );
        }
    }

    fn of_workload(&self, why: &mut Why, (id, record): (Id, &WorkloadRecord), known: Option<&str>) -> Sequel {
        let (stored, catalog) = (&record.stored, &self.catalog);
        let (namespace, local) = (&*stored.meta.namespace, &stored.spec.queue);
        let routed = || Some(&catalog.local_queue(namespace, local)?.spec.cluster_queue);
        let queue = stored.status.admission.as_ref().map(|given| &given.cluster_queue).or_else(routed);
        (why.job, why.workload) = (stored.title(), Some(stored.meta.name.clone()));
        why.asks = self.counted_pod_sets(stored, &[]).map(|pod_sets| size_in_words(&pod_sets));
        why.details.extend(partial_admission(stored));
        (why.local_queue, why.cluster_queue) = (Some(local.clone()), queue.map(|name| name.as_str().into()));
        why.since = Some(stored.true_condition(EVICTED).map_or(stored.meta.created_at(), moment));
        why.earlier = self.setback(stored, known);
        let mut settle = |stage, since: Option<&Condition>, diagnosis| {
            (why.stage, why.since, why.diagnosis) = (stage, since.map(moment), diagnosis);
        };
        let nobody = |cause: &str| Diagnosis::new(Actor::Nobody, cause);
        if let Some(end) = stored.true_condition(FINISHED) {
            settle(
                JobPhase::Finished,
                Some(end),
                nobody(format!("{}. {}", end.reason, end.message).trim_end_matches([' ', '.'])),
            );
            return self.search(record).filter(|_| end.reason == "Failed").map_or(Sequel::None, Sequel::Pods);
        } else if stored.is_releasing_quota() || stored.meta.is_deleting() {
            settle(
                JobPhase::Stopping,
                stored.true_condition(EVICTED),
                nobody("It keeps any quota until its pods have stopped"),
            );
            why.stopping.push(self.stopping(id, known));
        } else if let Some(end) = stored
            .true_condition(EVICTED)
            .filter(|own| !stored.spec.active && own.reason.ends_with(MAX_EXECUTION_TIME_EXCEEDED))
        {
            let step = format!("submit it anew with a longer time limit (label {})", keys::TIME_LIMIT);
            settle(
                JobPhase::Deactivated,
                Some(end),
                Diagnosis::new(Actor::User, "It has reached its time limit").user_can(step),
            );
        } else if stored.is_deactivated() {
            let resume = format!("run: berth resume workload {} -n {namespace}", stored.meta.name);
            let diagnosis = Diagnosis::new(Actor::Administrator, "Its Workload has spec.active false");
            settle(
                JobPhase::Deactivated,
                stored.true_condition(EVICTED),
                diagnosis.user_can("submit it anew").administrator_can(resume),
            );
        } else if stored.is_on_hold() {
            settle(JobPhase::NotQueued, stored.status.condition(QUOTA_RESERVED), nobody(NO_PODS));
        } else if stored.is(ADMITTED) {
            settle(JobPhase::Running, stored.true_condition(ADMITTED), nobody("It is admitted"));
            return self.of_admitted(why, record);
        } else if stored.admission().is_some() {
            of_reserved(why, stored);
        } else {
            return self.of_pending(why, (id, record));
        }
        Sequel::None
    }

    fn of_pending(&self, why: &mut Why, (id, record): (Id, &WorkloadRecord)) -> Sequel {
        let (stored, namespace) = (&record.stored, &*record.stored.meta.namespace);
        let wait = match (&record.standing, &record.assumed) {
            (Standing::InLine(workload), _) => return Sequel::InLine(Box::new(self.inquiry(id, stored, workload))),
            (_, Some(assumed)) => return Sequel::InLine(Box::new(self.inquiry(id, stored, &assumed.workload))),
            (Standing::Hindered(wait), _) => Some(PendingReason::clone(wait)),
            (Standing::Aside, _) => self.catalog.route(namespace, &stored.spec.queue).err(),
        };
        why.start = Some(StartEstimate::not_in_queue(wait.as_ref()));
        if let Some(wait) = wait {
            hold_up(why, wait.category(), diagnose(&self.catalog, namespace, &wait));
        } else {
            hold_up(why, PendingCategory::Backoff, Diagnosis::new(Actor::Nobody, IN_BACKOFF));
            let until = stored.status.requeue_state.as_ref().and_then(|state| Some(state.requeue_at.as_ref()?.0));
            let left = until.or(record.benched_until).map(|until| until.duration_since(self.now).as_secs().max(0));
            let span =
                |seconds: i64| berth_api::duration::format(std::time::Duration::from_secs(seconds.unsigned_abs()));
            why.details.extend(left.map(|left| Detail::new("back in line", format!("in {}", span(left)))));
        }
        Sequel::None
    }

    fn setback(&self, stored: &StoredWorkload, known: Option<&str>) -> Option<LastEviction> {
        let eviction = stored.status.condition(EVICTED)?;
        let message = eviction.message.trim_start_matches(EARLIER_PREFIX);
        let by_name = with_preemptor_named(message, |uid| {
            let (id, _) = self.workloads.iter().find(|(_, own)| *own.stored.meta.uid == *uid)?;
            self.visible_name(*id, known)
        });
        let run = stored.earlier_runs().into_iter().rfind(|run| run.ending != IntervalEnd::Resized);
        let lost = run.as_ref().filter(|_| !stored.is_releasing_quota()).and_then(|run| {
            let held = Vec::from_iter(run.admission().resources().map(|own| (own.resource.clone(), own.amount)));
            let (resource, _) = dearest(&held)?;
            let amount: Amount =
                held.iter().filter(|own| own.0 == *resource).fold(0, |sum, own| sum.saturating_add(own.1));
            let hours = in_units(resource, amount) * (run.until - run.began) as f64 / 3_600_000.0;
            (hours >= 0.05).then(|| format!("{hours:.1} {}-hours", short_name(resource)))
        });
        let ended_at = run.and_then(|run| Timestamp::from_millisecond(run.until).ok());
        let counts = stored.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        Some(LastEviction {
            at: stored.true_condition(EVICTED).map(moment).or(ended_at),
            text: by_name.unwrap_or_else(|| message.to_owned()),
            times: counts.fold(0_i32, |sum, own| sum.saturating_add(own.count)).max(1),
            lost,
        })
    }
}

fn of_reserved(why: &mut Why, stored: &StoredWorkload) {
    hold_up(why, PendingCategory::Checks, Diagnosis::new(Actor::Nobody, AWAITING_CHECKS));
    why.start = Some(StartEstimate::awaiting_checks());
    let open = stored.status.admission_checks.iter().filter(|check| check.state != CheckState::Ready);
    let words = |state, message: &str| format!("{state:?}. {message}").trim_end_matches([' ', '.']).to_owned();
    why.details.extend(open.clone().map(|check| Detail::new(&check.name, words(check.state, &check.message))));
    if open.count() == 0 {
        why.diagnosis.cause = "It has its quota, and waits for room on the nodes that were made for it".to_owned();
    }
}
