//! A MultiKueue manager and three workers, each with a real controller, under partitions, lost replies and crashes.

mod checkers;
mod site;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::config::Settings;
use berth_api::keys;
use berth_api::resources::AdmissionCheck;
use jiff::Timestamp;
use serde_json::json;

use self::site::{Site, WORKLOAD, job};
use self::worker::Worker;
use super::api_server::JOB;
use super::env_number;
use super::object_ext::{ObjectExt, merged};
use super::rng::Rng;
use crate::controller::Controller;
use crate::lifecycle::after;
use crate::reconcilers::multikueue::RemoteTicket;
use crate::request::{Outcome, Request};
use crate::watched_kind::WatchedKind;

const WORKERS: [&str; 3] = ["east", "west", "north"];
const DISPATCHERS: [&str; 3] = [
    "berth.dev/earliest-start",
    "kueue.x-k8s.io/multikueue-dispatcher-all-at-once",
    "kueue.x-k8s.io/multikueue-dispatcher-incremental",
];
const LOST_TIMEOUT: Duration = Duration::from_secs(40);
/// No request is stored later than this, and no new leader starts sooner.
const REQUEST_TIMEOUT: u64 = 30;
const SECONDS_WITH_FAULTS: u64 = 400;
const DEFAULT_SEEDS: u64 = 12;

/// A request to a worker, which is stored at one time and answered at another.
struct Transit {
    worker: usize,
    request: Request,
    lands_at: Option<Timestamp>,
    answer: Option<(Timestamp, RemoteTicket)>,
    outcome: Option<Outcome>,
    is_reply_lost: bool,
}

struct Fleet {
    now: Timestamp,
    rng: Rng,
    is_traced: bool,
    has_faults: bool,
    settings: Arc<Settings>,
    quota: u64,
    manager: Site,
    /// None after a crash, until `manager_up_at`.
    controller: Option<Controller>,
    manager_up_at: Timestamp,
    workers: Vec<Worker>,
    transits: Vec<Transit>,
    /// For each job's UID, the last `clusterName` of its Workload.
    clusters_named: BTreeMap<String, String>,
    remote_writes: usize,
    has_run_twice: bool,
}

impl Fleet {
    fn new(seed: u64, is_traced: bool) -> Self {
        let (mut rng, now) = (Rng(seed), Timestamp::from_second(1_800_000_000).unwrap());
        let multikueue = json!({"dispatcherName": DISPATCHERS[seed as usize % 3], "workerLostTimeout": format!("{}s", LOST_TIMEOUT.as_secs())});
        let configuration = json!({"multiKueue": multikueue, "integrations": {"frameworks": ["batch/job"]}});
        let settings = Arc::new(berth_model::config::from_value(configuration).unwrap().settings);
        let quota = rng.range(4..=12);
        let mut manager = Site::new(
            "the manager",
            quota,
            json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "fleet"}]}}),
            now,
        );
        let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": "fleet"});
        manager.create(WatchedKind::AdmissionCheck, json!({"metadata": {"name": "fleet"}, "spec": {"controllerName": AdmissionCheck::MULTIKUEUE, "parameters": parameters}}));
        manager.create(
            WatchedKind::MultiKueueConfig,
            json!({"metadata": {"name": "fleet"}, "spec": {"clusters": WORKERS}}),
        );
        for name in WORKERS {
            manager.create(WatchedKind::MultiKueueCluster, json!({"metadata": {"name": name}}));
        }
        let workers = WORKERS.map(|name| Worker::new(name, rng.range(2..=4), &settings, now)).into();
        let (controller, transits, clusters_named, remote_writes, has_run_twice) = Default::default();
        Self {
            now,
            rng,
            is_traced,
            has_faults: true,
            settings,
            quota,
            manager,
            controller,
            manager_up_at: now,
            workers,
            transits,
            clusters_named,
            remote_writes,
            has_run_twice,
        }
    }

    fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{:4} {what}", self.now.as_second() - 1_800_000_000);
        }
    }

    fn later(&mut self, most_seconds: u64) -> Timestamp {
        after(self.now, Duration::from_secs(self.rng.range(0..=most_seconds)))
    }

    fn act_as_users(&mut self) {
        let (name, index) = (format!("job-{}", self.rng.range(0..=24)), self.rng.range(0..=2) as usize);
        let new = job(&name, self.rng.range(1..=2), self.rng.range(5..=90), self.rng.percent(25));
        let action = self.rng.range(0..=299);
        match action {
            0..30 => self.manager.create(JOB, merged(new, json!({"spec": {"managedBy": AdmissionCheck::MULTIKUEUE}}))),
            30..36 => _ = self.manager.change(|server| server.delete(JOB, &name)),
            36..39 => self.workers[index].site.create(JOB, job(&format!("local-{name}"), 2, 20, true)),
            39..41 => _ = self.workers[index].site.change(|server| server.delete(JOB, &name)),
            41..44 => {
                let state = self.rng.pick(&[None, None, Some("Cordoned"), Some("Draining")]);
                self.set_state(index, state);
            }
            44..46 => self.manager.edit(
                WatchedKind::MultiKueueConfig,
                "fleet",
                json!({"spec": {"clusters": WORKERS[index..]}}),
            ),
            46..50 if !self.workers[index].is_cut() => {
                let cut = [self.now, self.later(3 * LOST_TIMEOUT.as_secs())];
                self.workers[index].cuts.push(cut);
            }
            50..52 => self.workers[index].restart(),
            _ => return,
        }
        self.trace(format_args!("action {action} on {name} or {}", WORKERS[index]));
    }

    fn set_state(&mut self, index: usize, state: Option<&str>) {
        self.manager.edit(
            WatchedKind::MultiKueueCluster,
            WORKERS[index],
            json!({"metadata": {"annotations": {keys::CLUSTER_STATE: state}}}),
        );
    }

    fn crash(&mut self) {
        self.trace(format_args!("the manager crashes"));
        (self.controller, self.manager_up_at) = (None, after(self.now, Duration::from_secs(REQUEST_TIMEOUT + 1)));
        self.transits.iter_mut().for_each(|transit| transit.answer = None);
        self.workers.iter_mut().for_each(|worker| worker.watches.clear());
    }

    fn publish(&mut self) {
        for revision in std::mem::take(&mut self.manager.revisions) {
            let (object, cluster) = (&revision.object, revision.object.text(&["status", "clusterName"]));
            if revision.kind == WORKLOAD {
                self.trace(format_args!(
                    "{} on {cluster:?}, nominated {}, evicted {}: {}",
                    object.name(),
                    object["status"]["nominatedClusterNames"],
                    object.is("Evicted"),
                    object["status"]["admissionChecks"][0]["message"]
                ));
                self.clusters_named.insert(object.owner().to_owned(), cluster.to_owned());
            }
            checkers::check_revision(self, &revision);
            self.controller.iter_mut().for_each(|controller| controller.observe(revision.kind, revision.observation()));
        }
    }

    fn send(&mut self, ticket: RemoteTicket, request: Request) {
        let worker = WORKERS.iter().position(|name| **name == *ticket.worker).unwrap();
        self.trace(format_args!("{:?} {} to {}", request.verb, request.path, ticket.worker));
        self.remote_writes += 1;
        let (lands_at, answer_at, is_reply_lost) = match self.rng.range(0..=99) {
            _ if !self.has_faults => (Some(self.now), self.now, false),
            0..4 => (None, self.later(REQUEST_TIMEOUT), true),
            4..8 => (Some(self.now), self.later(REQUEST_TIMEOUT), true),
            8..12 => (Some(self.later(REQUEST_TIMEOUT)), self.now, true),
            _ => (Some(self.now), self.later(2), false),
        };
        self.transits.push(Transit {
            worker,
            request,
            lands_at,
            answer: Some((answer_at, ticket)),
            outcome: None,
            is_reply_lost,
        });
    }

    fn move_transits(&mut self) {
        for transit in &mut self.transits {
            let worker = &mut self.workers[transit.worker];
            if transit.lands_at.take_if(|at| *at <= self.now).is_some() && !worker.is_cut() {
                transit.outcome = Some(worker.site.serve(&transit.request)).filter(|_| !transit.is_reply_lost);
            }
            if let Some(((_, ticket), controller)) =
                transit.answer.take_if(|(at, _)| *at <= self.now).zip(self.controller.as_mut())
            {
                controller.finish_remote_request(
                    ticket,
                    &transit.outcome.take().unwrap_or(Outcome::Unknown("no answer".to_owned())),
                    self.now,
                );
            }
        }
        self.transits.retain(|transit| transit.lands_at.is_some() || transit.answer.is_some());
    }

    fn run_manager(&mut self) {
        self.publish();
        if self.controller.is_none() && self.manager_up_at <= self.now {
            let controller = self.controller.insert(Controller::new(self.settings.clone(), String::new(), self.now));
            controller.lead();
            self.manager.list_all(controller, &self.settings);
        }
        let Some(controller) = &mut self.controller else { return };
        controller.set_time(self.now);
        for worker in &mut self.workers {
            worker
                .events(&mut self.rng, self.has_faults)
                .into_iter()
                .for_each(|event| controller.observe_worker(worker.site.name, event));
        }
        while let Some(controller) = &mut self.controller {
            controller.advance(self.now);
            if let Some((ticket, request)) = controller.next_remote_request() {
                self.send(ticket, request);
            } else if let Some((ticket, request)) = controller.next_request(true) {
                let [is_lost, is_reply_lost] = [(); 2].map(|()| self.has_faults && self.rng.percent(4));
                let outcome = (!is_lost).then(|| self.manager.serve(&request)).filter(|_| !is_reply_lost);
                controller.finish_request(
                    ticket,
                    outcome.unwrap_or(Outcome::Unknown("no answer".to_owned())),
                    self.now,
                );
                self.publish();
            } else {
                return;
            }
            if self.has_faults && self.rng.range(0..=399) == 0 {
                self.crash();
            }
        }
    }

    fn pass_second(&mut self) {
        self.now = after(self.now, Duration::from_secs(1));
        self.manager.server.now = self.now;
        self.workers.iter_mut().for_each(|worker| worker.site.server.now = self.now);
        if self.has_faults {
            self.act_as_users();
        }
        self.manager.collect_garbage();
        self.run_manager();
        self.move_transits();
        self.workers.iter_mut().for_each(Worker::settle);
        self.has_run_twice |= checkers::one_run_at_a_time(self);
    }
}

/// Returns whether a lost worker has made a job run twice.
fn run(seed: u64, is_traced: bool) -> bool {
    println!("Seed {seed}; replay it with BERTH_SEED={seed}");
    let mut fleet = Fleet::new(seed, is_traced);
    (0..SECONDS_WITH_FAULTS).for_each(|_| fleet.pass_second());
    fleet.has_faults = false;
    (0..WORKERS.len()).for_each(|index| fleet.set_state(index, None));
    fleet.manager.edit(WatchedKind::MultiKueueConfig, "fleet", json!({"spec": {"clusters": WORKERS}}));
    for second in 0.. {
        fleet.pass_second();
        let is_quiet =
            fleet.transits.is_empty() && fleet.controller.is_some() && !fleet.workers.iter().any(Worker::is_cut);
        match checkers::unsettled(&fleet) {
            None if is_quiet => break,
            problem => assert!(second < 3000, "the fleet does not come to rest: {problem:?}"),
        }
    }
    let writes = fleet.remote_writes;
    (0..70).for_each(|_| fleet.pass_second());
    assert_eq!((fleet.remote_writes, checkers::unsettled(&fleet)), (writes, None), "the fleet does not stay at rest");
    fleet.has_run_twice
}

#[test]
fn a_fleet_runs_each_job_in_one_place_and_leaves_nothing_behind() {
    if let Some(seed) = env_number("BERTH_SEED") {
        run(seed, true);
        return;
    }
    let with_second_run =
        (0..env_number("BERTH_SEEDS").unwrap_or(DEFAULT_SEEDS)).filter(|seed| run(*seed, false)).count();
    assert!(with_second_run > 0, "no seed has lost a worker that ran a job");
}
