//! Nominates workers for a Workload that holds quota, and picks the one that runs it.
//!
//! Berth's own dispatcher nominates the one worker where the Workload would start first. It adds another only if that
//! could start it at once, or the first never can. The first keeps its copy, and so its place in the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_api::aggregated::{self, PLANS};
use berth_api::config::{Dispatcher as Method, MultiKueue as Rules};
use berth_api::resources::{Admission, CheckState};
use berth_engine::{Amount, Name};
use berth_report::answers::PlanQuery;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::nomination::{self, exclusion, obstacle, refusal_of_copy, wait_on};
use super::queue::{RemoteAction, RemoteKey};
use super::ranking::{Load, Prospect, Stage};
use super::{Queues, Site, copy};
use crate::ids::{NamespacedName, WorkloadId};
use crate::lifecycle::conditions::{ADMITTED, QUOTA_RESERVED};
use crate::lifecycle::dispatch::{Dispatch, DispatchStep};
use crate::lifecycle::{StoredWorkload, after, backoff};
use crate::request::{Outcome, Request, Verb};
use crate::store::{Store, Worker};

/// How long a round of the incremental dispatcher lasts. Berth's own tries one more silent worker in each.
const ROUND: Duration = Duration::from_secs(300);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_ASKING_PAUSE: Duration = Duration::from_secs(30);
const MAX_ASKING_PAUSE: Duration = Duration::from_secs(960);
/// How long a worker that has no start times, as under Kueue, is not asked again.
const SILENCE: Duration = Duration::from_secs(600);
/// The API's limit.
const MAX_NOMINATED: usize = 20;

#[derive(Default)]
struct Record {
    requests: Vec<(Name, Amount)>,
    /// What it adds to [`Dispatcher::loads`].
    claims: Vec<((Name, Name), Stage)>,
    /// When the workers were last asked, and how often they have been.
    asked: Option<(Timestamp, u32)>,
    /// None while the answer is outstanding.
    answers: BTreeMap<Name, Option<Prospect>>,
    /// The workers on which a run has failed.
    avoided: BTreeSet<Name>,
}

#[derive(Default)]
pub(super) struct Dispatcher {
    records: FxHashMap<WorkloadId, Record>,
    /// By worker and ClusterQueue.
    loads: FxHashMap<(Name, Name), Load>,
    /// The Workloads that no worker has admitted yet.
    waiting: BTreeSet<WorkloadId>,
    silent_until: FxHashMap<Name, Timestamp>,
}

/// One Workload's turn with the dispatcher.
struct Case<'a> {
    id: WorkloadId,
    workload: &'a StoredWorkload,
    store: &'a Store,
    /// Those of its MultiKueueConfig that it may go to, in order.
    workers: Vec<&'a Worker>,
    /// How many rounds have passed since it got its quota.
    rounds: usize,
}

fn local_queue(workload: &StoredWorkload) -> NamespacedName {
    (workload.meta.namespace.clone(), workload.spec.queue.as_str().into())
}

/// Whether a worker says that victims are stopping for the copy. The words are Berth's and Kueue's.
fn has_preempted(message: &str) -> bool {
    message.contains("that it preempted to stop") || message.contains("Pending the preemption of")
}

impl Dispatcher {
    pub(super) fn waiting(&self) -> impl Iterator<Item = WorkloadId> {
        self.waiting.iter().copied()
    }

    /// Takes the Workload's claims back. Each look at it makes them anew.
    pub(super) fn withdraw(&mut self, id: WorkloadId) {
        let Some(record) = self.records.get_mut(&id) else { return };
        self.waiting.remove(&id);
        for (queue, stage) in record.claims.drain(..) {
            self.loads.entry(queue).or_default().add(stage, &record.requests, -1);
        }
    }

    pub(super) fn forget(&mut self, id: WorkloadId) {
        self.withdraw(id);
        self.records.remove(&id);
    }

    pub(super) fn avoid(&mut self, id: WorkloadId, worker: &Name) {
        self.records.entry(id).or_default().avoided.insert(worker.clone());
    }

    fn record(&mut self, id: WorkloadId, workload: &StoredWorkload, store: &Store) -> &mut Record {
        let mut sums = BTreeMap::<Name, Amount>::new();
        for pods in store.catalog.pod_sets(&workload.meta.namespace, &workload.spec, &[]).unwrap_or_default().iter() {
            for (resource, each) in pods.requests.iter().filter(|(_, each)| *each > 0) {
                let sum = sums.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(each.saturating_mul(pods.count.into()));
            }
        }
        let record = self.records.entry(id).or_default();
        record.requests = sums.into_iter().collect();
        record
    }

    /// Counts the Workload against the quota of these workers.
    pub(super) fn claim<'a>(
        &mut self,
        id: WorkloadId,
        workload: &StoredWorkload,
        workers: impl IntoIterator<Item = &'a Worker>,
        store: &Store,
    ) {
        let record = self.record(id, workload, store);
        if workload.cluster().is_some() {
            (record.asked, record.answers) = Default::default();
        }
        record.claims = Vec::from_iter(workers.into_iter().filter_map(|worker| {
            let queue = worker.queue(&local_queue(workload))?.name.clone();
            Some(((worker.name.clone(), queue), Stage::of(worker.copy(&workload.meta.key()))))
        }));
        let record = &self.records[&id];
        for (queue, stage) in &record.claims {
            self.loads.entry(queue.clone()).or_default().add(*stage, &record.requests, 1);
        }
    }

    /// For a Workload that has no worker yet. `admission` may be about to be stored.
    pub(super) fn choose(
        &mut self,
        (id, workload): (WorkloadId, &StoredWorkload),
        (check, admission): (&str, &Admission),
        queues: &mut Queues,
        (store, rules): (&Store, &Rules),
    ) -> Dispatch {
        let step = |step| Dispatch { step, ..Dispatch::default() };
        let state = |name: &str| {
            workload
                .status
                .admission_checks
                .iter()
                .find(|it| it.name == name && workload.admission().is_some())
                .map(|it| it.state)
        };
        let mut others = store
            .catalog
            .required_checks(&admission.cluster_queue, Some(admission))
            .into_iter()
            .flatten()
            .filter(|name| *name != check);
        // A job that ran before its queue got the check stays where it is, and a new slice follows its predecessor.
        let is_settled = workload.is(ADMITTED)
            || workload.is_releasing_quota()
            || store.predecessor(workload).is_some()
            || workload.has_replaced_slice();
        if is_settled
            || state(check).is_some_and(|state| state != CheckState::Pending)
            || !others.all(|name| state(name) == Some(CheckState::Ready))
        {
            return Dispatch::default();
        }
        if let Some(why) = nomination::rejection(workload, store) {
            return step(DispatchStep::Reject(why));
        }
        let of_config = || store.workers.of_config(store.catalog.multikueue_config(check).unwrap_or_default());
        let sibling = nomination::cluster_of_siblings(workload, store);
        let workers = match sibling {
            Some(name) => Vec::from_iter(store.workers.get(name)),
            None if nomination::follows_sibling(workload, store) => return nomination::withdrawn(),
            None => of_config().filter(|worker| exclusion(worker, workload).is_none()).collect(),
        };
        let since = workload.true_condition(QUOTA_RESERVED).map_or(store.now, |it| it.last_transition_time.0);
        let rounds = u32::try_from(store.now.duration_since(since).as_secs().max(0).unsigned_abs() / ROUND.as_secs())
            .unwrap_or(u32::MAX);
        let case = Case { id, workload, store, workers, rounds: rounds as usize };
        if let Some(winner) = case.winner(queues) {
            self.claim(id, workload, winner, store);
            let Some(winner) = winner else {
                return Dispatch { until: Some(after(store.now, ANSWER_TIMEOUT)), ..Dispatch::default() };
            };
            return step(DispatchStep::Ready(winner.name.to_string()));
        }
        let mut until = Some(after(since, ROUND.saturating_mul(rounds.saturating_add(1))));
        let nominated = match rules.dispatcher {
            _ if sibling.is_some() => case.workers.clone(),
            Method::External => store.workers.iter().filter(|worker| workload.is_nominated_to(&worker.name)).collect(),
            Method::AllAtOnce => case
                .workers
                .iter()
                .copied()
                .filter(|worker| workload.is_nominated_to(&worker.name) || case.can_take(worker))
                .collect(),
            Method::Incremental { step, is_alphabetical } => {
                let mut workers = case.workers.clone();
                workers.sort_by_key(|worker| is_alphabetical.then_some(&worker.name));
                workers.into_iter().take((step as usize).saturating_mul(case.rounds + 1)).collect()
            }
            Method::EarliestStart => self.by_earliest_start(&case, queues, &mut until),
        };
        self.claim(id, workload, nominated.iter().copied(), store);
        self.waiting.insert(id);
        let reason = |worker: &Worker| match nominated.iter().any(|it| it.name == worker.name) {
            true => wait_on(worker, workload, refusal_of_copy(queues, &worker.name, workload), store),
            false => obstacle(worker, workload, store).filter(|_| nominated.is_empty()),
        };
        let message =
            Vec::from_iter(of_config().filter_map(|worker| Some(format!("{}: {}", worker.name, reason(worker)?))))
                .join("; ");
        let workers = match rules.dispatcher {
            Method::External if sibling.is_none() => workload.status.nominated_cluster_names.clone(),
            _ => nominated.iter().take(MAX_NOMINATED).map(|worker| worker.name.to_string()).collect(),
        };
        Dispatch { until, ..step(DispatchStep::Nominate { workers, message }) }
    }

    /// How soon the worker would start the Workload, and then how many Workloads wait there.
    fn rank(&self, case: &Case, worker: &Worker) -> (Prospect, i64) {
        let (record, empty) = (&self.records[&case.id], Load::default());
        let queue = worker.queue(&local_queue(case.workload));
        let load = queue.and_then(|queue| self.loads.get(&(worker.name.clone(), queue.name.clone()))).unwrap_or(&empty);
        let by_quota = queue.map_or(Prospect::Unknown, |queue| load.prospect(queue, &record.requests));
        let prospect = match record.answers.get(&worker.name).copied().flatten() {
            _ if record.avoided.contains(&worker.name) => Prospect::Never,
            // The worker may have promised the same room to others, which are on their way.
            Some(Prospect::Now) if load.unjudged > 0 => by_quota.min(Prospect::Unknown),
            Some(answer) if by_quota != Prospect::Now || answer == Prospect::Never => answer,
            _ => by_quota,
        };
        let waiting = (load.waiting + load.unjudged).max(queue.map_or(0, |queue| queue.pending.into()));
        (prospect, if prospect == Prospect::Now { 0 } else { waiting })
    }

    fn by_earliest_start<'a>(
        &mut self,
        case: &Case<'a>,
        queues: &mut Queues,
        until: &mut Option<Timestamp>,
    ) -> Vec<&'a Worker> {
        let (&Case { id, workload, store, .. }, now) = (case, case.store.now);
        self.record(id, workload, store);
        let (mut nominated, mut others): (Vec<_>, Vec<_>) =
            case.workers.iter().copied().partition(|worker| workload.is_nominated_to(&worker.name));
        others.retain(|worker| case.can_take(worker));
        let copy = |worker: &'a Worker| worker.copy(&workload.meta.key());
        let is_hopeless = |worker: &&'a Worker| {
            let is_inadmissible = |copy: &crate::store::RemoteCopy| {
                !copy.is_alive()
                    || copy.verdict().is_some_and(|it| it.reason != "Pending" && !it.reason.starts_with("Waiting"))
            };
            worker.failure.is_some()
                || (worker.is_connected()
                    && copy(worker).is_none()
                    && (!case.can_take(worker) || refusal_of_copy(queues, &worker.name, workload).is_some()))
                || copy(worker).is_some_and(|copy| {
                    Stage::of(Some(copy)) == Stage::Waiting
                        && (is_inadmissible(copy) || self.rank(case, worker).0 == Prospect::Never)
                })
        };
        let needs_any = nominated.iter().all(is_hopeless);
        let is_under_way = |worker: &&'a Worker| {
            !is_hopeless(worker)
                && (Stage::of(copy(worker)) != Stage::Waiting
                    || copy(worker).and_then(|copy| copy.verdict()).is_some_and(|it| has_preempted(&it.message)))
        };
        // A worker that has the Workload for a whole round, and has not looked at it, may have no controller.
        let is_overdue = nominated.len() <= case.rounds;
        if others.is_empty() || (nominated.iter().any(is_under_way) && !is_overdue) {
            return nominated;
        }
        let best = |this: &Self, workers: &[&'a Worker]| {
            workers.iter().map(|worker| (this.rank(case, worker), *worker)).min_by_key(|(rank, _)| *rank)
        };
        let has_choice = others.len() > 1 || !needs_any;
        if has_choice && best(self, &others).is_some_and(|((prospect, _), _)| prospect != Prospect::Now) {
            let (is_asking, next) = self.ask(case, &others, queues);
            *until = until.iter().copied().chain(next).min();
            if is_asking && needs_any {
                return nominated;
            }
        }
        let is_judged = nominated.iter().all(|worker| Stage::of(copy(worker)) != Stage::Unjudged);
        let untried = Vec::from_iter(others.iter().copied().filter(|worker| !is_judged || self.is_silent(worker, now)));
        let added = best(self, &others).filter(|((prospect, _), _)| needs_any || *prospect == Prospect::Now);
        let added = added
            .or_else(|| best(self, &untried).filter(|((prospect, _), _)| is_overdue && *prospect != Prospect::Never));
        // Where all are hopeless, one is enough to say why.
        nominated.extend(
            added
                .filter(|((prospect, _), _)| nominated.is_empty() || *prospect != Prospect::Never)
                .map(|(_, worker)| worker),
        );
        nominated
    }

    fn is_silent(&self, worker: &Worker, now: Timestamp) -> bool {
        self.silent_until.get(&worker.name).is_some_and(|until| *until > now)
    }

    /// Asks the workers, if it is time. Returns whether answers are outstanding, and when to look again.
    fn ask(
        &mut self,
        &Case { id, workload, store, .. }: &Case,
        workers: &[&Worker],
        queues: &mut Queues,
    ) -> (bool, Option<Timestamp>) {
        let asked = Vec::from_iter(
            workers.iter().filter(|worker| !self.is_silent(worker, store.now)).map(|worker| worker.name.clone()),
        );
        // The question has the Workload in it, which is kept only once its quota is stored.
        if workload.json.is_none() {
            return (!asked.is_empty(), None);
        }
        let (record, now) = (self.records.entry(id).or_default(), store.now);
        let next_at = |(at, times): (Timestamp, u32)| after(at, backoff(FIRST_ASKING_PAUSE, times, MAX_ASKING_PAUSE));
        let (at, times) = match record.asked {
            Some(last) if next_at(last) > now => last,
            last => {
                asked.iter().for_each(|worker| queues.entry(worker.clone()).or_default().add(RemoteKey::Question(id)));
                record.answers = asked.into_iter().map(|worker| (worker, None)).collect();
                *record.asked.insert((now, last.map_or(0, |(_, times)| times.saturating_add(1))))
            }
        };
        let timeout = after(at, ANSWER_TIMEOUT);
        let is_asking = timeout > now && record.answers.values().any(Option::is_none);
        (is_asking, Some(if is_asking { timeout } else { next_at((at, times)) }))
    }

    pub(super) fn question(&self, site @ Site { store, worker, .. }: Site, id: WorkloadId) -> RemoteAction {
        let request = || {
            let (record, workload) = (self.records.get(&id)?, store.workloads.get(id)?);
            let is_open = record.answers.get(&worker.name) == Some(&None)
                && after(record.asked?.0, FIRST_ASKING_PAUSE) > store.now;
            let mut item = copy::manifest(site, workload).filter(|_| is_open && !self.is_silent(worker, store.now))?;
            item["spec"].as_object_mut()?.remove("preemptionGates");
            let path = aggregated::collection(Some(&workload.meta.namespace), PLANS);
            Some(Request::new(Verb::Create, path, &PlanQuery { items: vec![item], ..PlanQuery::default() }))
        };
        request().map_or(RemoteAction::Wait(None), RemoteAction::Send)
    }

    pub(super) fn take_answer(&mut self, id: WorkloadId, worker: &Name, outcome: &Outcome, now: Timestamp) {
        let answer = match outcome {
            Outcome::Done(plan) => serde_json::from_str(plan.json.get()).ok().map(|plan| Prospect::of_plan(&plan)),
            Outcome::Throttled(_) => Some(Prospect::Unknown),
            _ => None,
        };
        self.silent_until.extend(answer.is_none().then(|| (worker.clone(), after(now, SILENCE))));
        self.records.entry(id).and_modify(|record| match answer {
            Some(_) => _ = record.answers.insert(worker.clone(), answer),
            None => _ = record.answers.remove(worker),
        });
    }
}

impl<'a> Case<'a> {
    fn can_take(&self, worker: &Worker) -> bool {
        obstacle(worker, self.workload, self.store).is_none()
    }

    /// None if no worker has admitted the Workload. `Some(None)` while another must first delete an earlier run.
    fn winner(&self, queues: &Queues) -> Option<Option<&'a Worker>> {
        let Self { workload, store, .. } = *self;
        let admitted = self
            .workers
            .iter()
            .copied()
            .filter(|worker| workload.is_nominated_to(&worker.name) && worker.is_connected());
        let admitted = admitted.filter_map(|worker| {
            Some((worker.copy(&workload.meta.key()).filter(|copy| copy.is_of(workload) && copy.may_run())?, worker))
        });
        let admitted_at =
            |copy: &crate::store::RemoteCopy| copy.true_condition(ADMITTED).map(|it| it.last_transition_time.0);
        // One that has the job already comes first.
        let (_, winner) =
            admitted.min_by_key(|(copy, _)| (copy.meta.owner_references.is_empty(), admitted_at(copy)))?;
        let jobs = store.home_jobs_of(workload);
        let has_run = |worker: &Worker| {
            let may_appear = |job: &crate::store::HomeJob| {
                queues
                    .get(&worker.name)
                    .is_some_and(|queue| queue.may_appear(job.kind, &job.meta.key(), store.now).is_some())
            };
            jobs.iter().any(|job| may_appear(job) || job.on(worker).is_some_and(|remote| !remote.meta.is_deleting()))
        };
        let is_elsewhere = !has_run(winner) && store.workers.iter().any(|other| other.is_connected() && has_run(other));
        Some((!is_elsewhere).then_some(winner))
    }
}
