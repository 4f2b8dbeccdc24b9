//! Everything that the controller knows, and the requests that follow from it.
//!
//! Only watches change what is known to be stored. The answer to a write only says when to try again.

mod accounts;
mod ancestry;
mod answers;
mod books;
mod budgets;
mod child_steering;
mod directory;
mod errands;
mod events;
mod exchange;
mod feeds;
mod gangs;
mod intents;
mod job_requests;
mod jobs;
mod lanes;
mod links;
mod lodging;
mod member_requests;
mod metering;
mod nodes;
mod outdated_children;
mod owners;
mod pod_charges;
mod pods;
mod provisioning;
mod queue_status;
mod release;
mod resource_quotas;
mod sets;
mod setup;
mod slices;
mod statistics;
mod tally;
mod timers;
mod upkeep;
mod workload_requests;
mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::config::{Gate, Settings};
use berth_api::validation::ValidationRules;
use berth_engine::{Engine, RuntimeHistory, Time, WorkloadId as Id};
use berth_model::catalog::{Catalog, engine_policy};
use berth_model::digest::PodSetDigest;
use berth_model::jobs::{JOB_KINDS, NamespacePolicy, SuspendMode};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

pub(crate) use self::answers::{Examination, Opinion, Pending, Ruling, Search, Sequel, Surroundings, allowance};
use self::books::Books;
use self::budgets::Budgets;
use self::directory::{Change, Directory};
use self::events::Events;
pub(crate) use self::events::{NOT_QUEUED, ObjectEvent};
pub(crate) use self::exchange::Ticket;
use self::exchange::{Exchanges, Move};
pub(crate) use self::feeds::Demand;
use self::feeds::Feeds;
use self::gangs::Gangs;
use self::intents::Unstored;
use self::jobs::JobRecord;
use self::lanes::{Lane, Lanes};
use self::links::Links;
use self::lodging::Lodging;
use self::nodes::Nodes;
pub(crate) use self::pod_charges::FullPodSets;
use self::pod_charges::PodCharges;
use self::pods::Pods;
use self::provisioning::Provisioning;
use self::resource_quotas::ResourceQuotas;
use self::setup::{SetupRecord, Staleness};
use self::slices::Slices;
use self::statistics::Statistics;
use self::tally::Tallies;
use self::timers::Timers;
use self::workloads::WorkloadRecord;
use crate::lifecycle::conditions::api_time;
use crate::metrics::Registry;
use crate::object::Object;
use crate::request::Request;
use crate::source::Source;

#[derive(Clone, Debug)]
pub(crate) enum Observation {
    /// A list begins: whatever it does not show is gone.
    Listing,
    Present(Box<Object>),
    Deleted(Box<Object>),
    Listed,
    /// The API server does not have the kind.
    Unserved,
    /// The API server keeps refusing to list the kind.
    Unreadable,
}

pub(crate) struct State {
    now: Timestamp,
    catalog: Catalog,
    rules: ValidationRules,
    engine: Engine,
    runtime_history: RuntimeHistory,
    /// Whether it decides and writes. A standby only keeps up.
    is_leading: bool,
    /// The kinds that must be listed before anything is decided.
    unlisted: BTreeSet<Source>,
    /// Whether all of them have been listed once. From then on, past usage is known and questions are answered.
    is_informed: bool,
    /// A list comes in the order of names, so a part of it may show a Workload without those ahead of it in line.
    is_listing_workloads: bool,
    directory: Directory,
    /// Every object gets an id, from one sequence, when it is first seen.
    workloads: FxHashMap<Id, Box<WorkloadRecord>>,
    /// The Workloads of a sweep are alike and come together, so they share one copy.
    last_pod_sets: Arc<[PodSetDigest]>,
    jobs: FxHashMap<Id, Box<JobRecord>>,
    setup: FxHashMap<Id, SetupRecord>,
    job_by_uid: FxHashMap<Arc<str>, Id>,
    workloads_by_owner: FxHashMap<Arc<str>, Vec<Id>>,
    links: Links,
    gangs: Gangs,
    slices: Slices,
    feeds: Feeds,
    nodes: Nodes,
    pods: Pods,
    pod_charges: PodCharges,
    lodging: Lodging,
    provisioning: Provisioning,
    books: Books,
    budgets: Budgets,
    resource_quotas: ResourceQuotas,
    /// For nodes and pods. Unlike the lanes' alarms, they also ring on a standby.
    timers: Timers,
    stale: Staleness,
    tallies: Tallies,
    unstored: Unstored,
    exchanges: Exchanges,
    lanes: Lanes,
    events: Events,
    statistics: Statistics,
    /// When the leader last saw an admission that it had not decided.
    last_foreign_admission: Option<Timestamp>,
    tenancies: Vec<(Arc<str>, Option<NamespacePolicy>)>,
    /// Those that are logged already.
    weight_warnings: Vec<String>,
}

/// The kinds to watch, besides those on demand.
pub(crate) fn sources(settings: &Settings) -> impl Iterator<Item = Source> {
    let kinds = || JOB_KINDS.iter().copied().filter(|kind| kind.is_watched(settings));
    let runtimes = Source::training_runtimes().filter(move |_| kinds().any(|kind| kind.uses_runtimes));
    // All that matters of a Deployment is in its pods.
    let jobs = kinds()
        .filter(|kind| matches!(kind.suspend_mode, SuspendMode::Field(_) | SuspendMode::GatePodGroups))
        .map(Source::of_job);
    let classes = settings.gates.enabled(Gate::KueueDRAIntegration).then_some(Source::DeviceClass);
    let templates = (!settings.resources.device_class_mappings.is_empty()).then_some(Source::ResourceClaimTemplate);
    Source::BESIDES_JOBS.into_iter().chain(classes).chain(templates).chain(runtimes).chain(jobs)
}

/// The first whole second that is not before the moment.
fn next_second(moment: Time) -> Timestamp {
    Timestamp::from_second(moment.saturating_add(999).div_euclid(1000)).unwrap_or(Timestamp::MAX)
}

impl State {
    /// `instance` names this process in Events.
    pub(crate) fn new(settings: Arc<Settings>, instance: String, now: Timestamp) -> Self {
        let mut state = Self {
            now,
            engine: Engine::new(engine_policy(&settings)),
            runtime_history: RuntimeHistory::default(),
            rules: settings.rules(),
            statistics: Statistics { readings: settings.metrics.as_ref().map(|_| Registry::default()) },
            last_foreign_admission: None,
            catalog: Catalog::new(settings),
            is_leading: false,
            unlisted: BTreeSet::new(),
            is_informed: false,
            is_listing_workloads: false,
            directory: Directory::default(),
            workloads: FxHashMap::default(),
            last_pod_sets: Arc::default(),
            jobs: FxHashMap::default(),
            setup: FxHashMap::default(),
            job_by_uid: FxHashMap::default(),
            workloads_by_owner: FxHashMap::default(),
            links: Links::default(),
            gangs: Gangs::default(),
            slices: Slices::default(),
            feeds: Feeds::default(),
            nodes: Nodes::default(),
            pods: Pods::default(),
            pod_charges: PodCharges::default(),
            lodging: Lodging::default(),
            provisioning: Provisioning::default(),
            books: Books::default(),
            budgets: Budgets::default(),
            resource_quotas: ResourceQuotas::default(),
            timers: Timers::default(),
            stale: Staleness::default(),
            tallies: Tallies::default(),
            unstored: Unstored::default(),
            exchanges: Exchanges::default(),
            lanes: Lanes::default(),
            events: Events::new(instance),
            tenancies: Vec::new(),
            weight_warnings: Vec::new(),
        };
        state.set_time(now);
        state.expect_lists();
        state
    }

    /// Forgets all but the counts for metrics and the Events that are still to be sent.
    pub(crate) fn start_over(&mut self, settings: Arc<Settings>) {
        let Self { statistics, events, .. } = std::mem::replace(self, Self::new(settings, String::new(), self.now));
        (self.statistics, self.events) = (statistics, events);
    }

    fn expect_lists(&mut self) {
        self.unlisted = sources(&self.catalog.settings).filter(|source| source.only_name().is_none()).collect();
        self.unlisted.extend([Source::Pod, Source::Node]);
        self.feeds.expect_lists();
        self.adjust_feeds();
    }

    /// Takes the lead. Caches may lag behind the last leader's writes, so every kind must be listed anew first.
    pub(crate) fn lead(&mut self) {
        self.is_leading = true;
        self.expect_lists();
        let forsaken = self.pods.records.iter().filter(|(_, pod)| pod.is_forsaken(self.now)).map(|(id, _)| id);
        let known = self.workloads.keys().chain(self.jobs.keys()).chain(self.setup.keys());
        let mut known: Vec<_> = known.chain(self.gangs.ids()).chain([&Books::ID]).chain(forsaken).copied().collect();
        known.sort_unstable();
        self.gangs.review_all();
        self.pod_charges.recount_all();
        known.into_iter().for_each(|id| self.lanes.push(self.lane_of(id), id, self.now));
    }

    pub(crate) fn is_deciding(&self) -> bool {
        self.is_leading && self.unlisted.is_empty()
    }

    /// Dates what is observed from here on.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        self.engine.set_time(self.second());
    }

    /// The time as the engine has it. Stored times have whole seconds, and a restart must not change any order.
    fn second(&self) -> Time {
        api_time(self.now).0.as_millisecond()
    }

    pub(crate) fn observe(&mut self, source: Source, observation: Observation) {
        if !self.follow_feed(source, &observation) {
            return;
        }
        match observation {
            Observation::Unreadable => {
                self.unlisted.remove(&source);
                self.set_readable(source, source.is_only_advisory());
            }
            Observation::Listing => {
                self.is_listing_workloads |= source == Source::Workload;
                self.pod_charges.is_listing |= source == Source::Pod;
                self.directory.begin_list(source);
            }
            Observation::Listed | Observation::Unserved => {
                self.set_readable(source, true);
                for (id, key) in self.directory.end_list(source) {
                    self.forget(source, id, &key);
                }
                self.unlisted.remove(&source);
                self.is_listing_workloads &= source != Source::Workload;
                self.pod_charges.is_listing &= source != Source::Pod;
            }
            Observation::Deleted(object) => {
                if let Some((id, key)) = self.directory.remove(source, &object.meta) {
                    self.forget(source, id, &key);
                }
            }
            Observation::Present(object) if source == Source::Pod && !self.is_of_interest(&object) => {
                self.observe(source, Observation::Deleted(object));
            }
            Observation::Present(object) => {
                let Some(Change { id, replaced }) = self.directory.update(source, &object.meta) else { return };
                if let Some((old, key)) = replaced {
                    self.forget(source, old, &key);
                }
                self.exchanges.object_moved(id);
                match source {
                    Source::Workload => self.observe_workload(id, *object),
                    Source::Job(kind) => self.observe_job(id, JOB_KINDS[kind], *object),
                    Source::Node => self.observe_node(id, *object),
                    Source::Pod => {
                        self.observe_pod(id, &object);
                        self.observe_member(id, *object);
                        self.assign_pod(id);
                    }
                    Source::ProvisioningRequest => self.observe_request(id, *object),
                    Source::UsagePage => self.observe_page(&object),
                    Source::ResourceQuota => self.set_resource_quota(&object.meta.key(), Some(&object)),
                    _ => self.observe_setup(source, id, *object),
                }
            }
        }
    }

    fn forget(&mut self, source: Source, id: Id, key: &directory::Key) {
        self.exchanges.close(id);
        self.exchanges.note_rest(id);
        self.lanes.set_alarm(id, None);
        match source {
            Source::Workload => self.forget_workload(id),
            Source::Job(_) => self.forget_job(id),
            Source::Node => self.forget_node(id, &key.1),
            Source::Pod => {
                self.forget_pod(id);
                self.forget_member(id);
            }
            Source::ProvisioningRequest => self.forget_request(id),
            Source::UsagePage => self.forget_page(&key.1),
            Source::ResourceQuota => self.set_resource_quota(key, None),
            _ => self.forget_setup(source, id, key),
        }
    }

    /// Draws the conclusions from what was observed. Call it before asking for requests.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.set_time(now);
        self.books.ledger.catch_up(now.as_millisecond());
        if self.knows_all_but_pods() {
            self.review_budgets();
            self.refresh_stale();
            self.adjust_feeds();
        }
        if self.unlisted.is_empty() && !std::mem::replace(&mut self.is_informed, true) {
            self.assign_all_pods();
            self.count_pods();
            self.recall_usage();
            self.apply_all_resource_quotas();
        }
        while let Some(id) = self.timers.pop_due(now) {
            self.node_timer_rang(id);
            self.pod_timer_rang(id);
        }
        self.count_pods();
        self.renew_reasons();
        if self.is_deciding() {
            self.lanes.ring_alarms(now);
            self.review_gangs();
            self.tend_slices();
            self.tend_lodgers();
            self.decide();
            self.tend_lodgers();
            self.count_pods();
        } else if !self.is_leading {
            // A standby takes nothing from its lanes, so they would only grow.
            self.lanes = Lanes::default();
            self.review_gangs();
        }
    }

    /// The most urgent request, if any is due. With `has_spare_room` false, only an urgent one.
    pub(crate) fn next_request(&mut self, has_spare_room: bool) -> Option<(Ticket, Request)> {
        if !self.is_deciding() {
            return None;
        }
        while let Some((id, lane)) = self.lanes.pop(self.now, has_spare_room) {
            if let Some(until) = self.exchanges.busy_until(id, self.now) {
                self.lanes.set_alarm(id, until.map(|until| (until, self.lane_of(id))));
                continue;
            }
            match self.examine(id, lane) {
                Move::Rest(until) => self.lanes.set_alarm(id, until.map(|until| (until, self.lane_of(id)))),
                Move::Defer => self.lanes.push(Lane::Reasons, id, self.now),
                Move::Send(sending) => match self.send(id, *sending) {
                    None => continue,
                    request => return request,
                },
            }
            self.exchanges.note_rest(id);
        }
        self.events
            .next_request(self.now, has_spare_room, self.lanes.is_calm(self.now))
            .map(|event| (Ticket::default(), event))
    }

    fn knows_all_but_pods(&self) -> bool {
        self.unlisted.iter().all(|source| *source == Source::Pod)
    }

    fn lane_of(&self, id: Id) -> Lane {
        if self.setup.contains_key(&id) || id == Books::ID { Lane::Setup } else { Lane::Urgent }
    }

    fn examine(&mut self, id: Id, lane: Lane) -> Move {
        self.review_gangs();
        self.count_pods();
        if self.workloads.contains_key(&id) {
            self.examine_workload(id, lane)
        } else if self.jobs.contains_key(&id) {
            self.examine_job(id)
        } else if self.pods.records.contains_key(&id) {
            self.examine_pod(id)
        } else if self.gangs.has(id) {
            self.examine_gang(id)
        } else if self.provisioning.has(id) {
            self.examine_request(id)
        } else if self.provisioning.errands.contains_key(&id) {
            self.examine_errand(id)
        } else if id == Books::ID {
            self.examine_books()
        } else {
            self.examine_setup(id)
        }
    }

    /// When there will be something to do even if nothing is observed, other than what waits for room.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let of_engine = self.engine.next_deadline().filter(|_| !self.is_listing_workloads).map(next_second);
        let deadlines =
            [self.lanes.next_deadline(self.now), self.events.next_deadline(self.lanes.calm_at(), self.now), of_engine];
        let of_budgets = self.budgets.timers.next().filter(|_| self.knows_all_but_pods());
        let of_leader = deadlines.into_iter().filter(|_| self.is_deciding());
        of_leader
            .chain([self.timers.next(), self.next_chore(), of_budgets, self.pod_charges.next_deadline()])
            .flatten()
            .min()
    }

    /// The namespaces whose meaning for new jobs may have changed since the last call.
    pub(crate) fn take_tenancies(&mut self) -> Vec<(Arc<str>, Option<NamespacePolicy>)> {
        std::mem::take(&mut self.tenancies)
    }
}
