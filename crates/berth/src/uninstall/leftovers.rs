//! The suspended jobs, gates and finalizers that no controller would see to any more.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use berth_api::amounts::{several, some_of};
use berth_api::catalog::Catalog;
use berth_api::jobs::{JOB_KINDS, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};
use berth_api::json::patch::set;
use berth_api::json::{controller_of, items, name_of, namespace_of, text, true_condition};
use berth_api::keys;
use berth_api::parting::{
    Step, drop_finalizers, drop_gates, is_child, missing_pod_tolerations, next_step, relies_on_flavor_tolerations,
};
use berth_api::resources::RESOURCES;
use serde_json::Value;

use crate::change::{Change, Manner, POLL, Verb};
use crate::noun::{Noun, POD, WORKLOAD, global, kueue, namespaced};
use crate::session::Session;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Pinned {
    /// Stop them, take the gates out of their templates, and start them again
    Restart,
    /// Let their present pods run on
    Leave,
}

#[derive(Default)]
pub(super) struct Leftovers {
    choice: Option<Pinned>,
    /// The queues, their flavors and the runtimes of TrainJobs.
    catalog: Catalog,
    /// The next step for each object that has one.
    changes: Vec<Change>,
    held_jobs: Vec<String>,
    gated_jobs: Vec<String>,
    stopping_jobs: Vec<String>,
    deactivated_jobs: Vec<String>,
    deactivated_pods: Vec<String>,
    sets_without_tolerations: Vec<String>,
    gated_pods: usize,
    finalized: usize,
}

/// Of an object's metadata, or of a reference to it.
fn uid_of(holder: &Value) -> String {
    text(&holder["uid"]).unwrap_or_default().to_owned()
}

impl Leftovers {
    pub(super) fn survey(session: &Session, choice: Option<Pinned>) -> anyhow::Result<Self> {
        let mut found = Self { choice, ..Self::default() };
        // By the UID of each owner, whether its unfinished Workload is active.
        let mut workloads = BTreeMap::new();
        for noun in RESOURCES.iter().map(|own| kueue(own.kind, own.plural, own.namespaced)).chain([POD]) {
            session.visit(&noun.all(None), &[], |object| {
                found.note_queue(noun, object);
                let is_live = noun.kind == WORKLOAD.kind && true_condition(object, "Finished").is_none();
                let owners = items(&object["metadata"]["ownerReferences"]).filter(|_| is_live);
                workloads.extend(owners.map(|owner| (uid_of(owner), object["spec"]["active"] != false)));
                found.note_marks(noun, object, workloads.get(&uid_of(&object["metadata"])) == Some(&false));
            })?;
        }
        for (kind, plural) in RUNTIME_KINDS {
            let api_version = format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}");
            session.visit(&global(&api_version, kind, plural).all(None), &[], |runtime| {
                found.catalog.training_runtimes.set((namespace_of(runtime), name_of(runtime)), Some(runtime));
            })?;
        }
        found.survey_jobs(session, &workloads)?;
        found.survey_sets(session)?;
        Ok(found)
    }

    /// An object that cannot be read adds no tolerations.
    fn note_queue(&mut self, noun: Noun, object: &Value) {
        if matches!(noun.kind, "ResourceFlavor" | "ClusterQueue" | "LocalQueue") {
            _ = self.catalog.enter(noun.kind, (namespace_of(object), name_of(object)), object.clone());
        }
    }

    fn survey_sets(&mut self, session: &Session) -> anyhow::Result<()> {
        for kind in JOB_KINDS.iter().filter(|kind| kind.gates_its_pods()) {
            let api_version = kind.api_version();
            let noun = namespaced(&api_version, kind.kind, kind.plural);
            session.visit(&noun.all(None), &[("labelSelector", keys::QUEUE)], |set| {
                if !is_child(set) && relies_on_flavor_tolerations(kind, set, &self.catalog) {
                    self.sets_without_tolerations.push(noun.title(set));
                }
            })?;
        }
        Ok(())
    }

    fn survey_jobs(&mut self, session: &Session, workloads: &BTreeMap<String, bool>) -> anyhow::Result<()> {
        let kinds = JOB_KINDS.iter().filter(|kind| kind.is_suspendable());
        let kinds = Vec::from_iter(kinds.map(|kind| (*kind, kind.api_version())));
        let (mut due, mut parents, mut gated_children) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (kind, api_version) in &kinds {
            let noun = namespaced(api_version, kind.kind, kind.plural);
            session.visit(&noun.all(None), &[], |job| {
                let uid = uid_of(&job["metadata"]);
                let is_active = workloads.get(&uid).copied();
                parents.extend(controller_of(job).map(|parent| (uid.clone(), uid_of(parent))));
                match next_step(kind, job, is_active.is_some(), &self.catalog) {
                    Some(step) if is_active.is_none() && is_child(job) => {
                        gated_children.push(uid);
                        self.take((noun, job), step);
                    }
                    Some(step) => due.push((noun, job.clone(), step, is_active == Some(false))),
                    None => {}
                }
            })?;
        }
        let mut blocked = BTreeSet::new();
        while let Some(child) = gated_children.pop() {
            gated_children.extend(parents.get(&child).filter(|parent| blocked.insert(*parent)).cloned());
        }
        for (noun, job, step, is_deactivated) in due {
            let must_wait = matches!(step, Step::Resume(_)) && blocked.contains(&uid_of(&job["metadata"]));
            self.note_job((noun, &job), if must_wait && !is_deactivated { Step::Wait } else { step }, is_deactivated);
        }
        Ok(())
    }

    fn note_marks(&mut self, noun: Noun, object: &mut Value, is_deactivated: bool) {
        let mut operations =
            if noun.kind == POD.kind { missing_pod_tolerations(object, &self.catalog) } else { Vec::new() };
        if drop_finalizers(object) {
            self.finalized += 1;
            operations.push(set("/metadata/finalizers", &object["metadata"]["finalizers"]));
        }
        if noun.kind == POD.kind && object.get_mut("spec").is_some_and(drop_gates) {
            self.gated_pods += 1;
            self.deactivated_pods.extend(is_deactivated.then(|| noun.title(object)));
            operations.push(set("/spec/schedulingGates", &object["spec"]["schedulingGates"]));
        }
        if !operations.is_empty() {
            self.patch((noun, object), "", operations);
        }
    }

    fn note_job(&mut self, (noun, job): (Noun, &Value), step: Step, is_deactivated: bool) {
        let (titles, is_due) = match step {
            Step::Suspend(_) => (&mut self.gated_jobs, self.choice == Some(Pinned::Restart)),
            Step::Wait => (&mut self.stopping_jobs, false),
            _ if is_deactivated => (&mut self.deactivated_jobs, !matches!(step, Step::Resume(_))),
            _ => (&mut self.held_jobs, true),
        };
        titles.push(noun.title(job));
        if is_due {
            self.take((noun, job), step);
        }
    }

    fn take(&mut self, job: (Noun, &Value), step: Step) {
        match step {
            Step::Wait => {}
            Step::StartTime(operations) => self.patch(job, "/status", operations),
            Step::Suspend(operations) | Step::EditTemplates(operations) | Step::Resume(operations) => {
                self.patch(job, "", operations)
            }
        }
    }

    fn patch(&mut self, (noun, object): (Noun, &Value), subresource: &str, operations: Vec<Value>) {
        let seen = set("/metadata/resourceVersion", &object["metadata"]["resourceVersion"]);
        let (title, patch) =
            (format!("Release {}", noun.title(object)), [seen].into_iter().chain(operations).collect());
        self.changes
            .extend(noun.of(object).ok().map(|path| Change::new(title, Verb::Patch, path + subresource, patch)));
    }

    pub(super) fn titles(&self) -> Vec<String> {
        let restarted = some_of(self.gated_jobs.clone()).filter(|_| self.choice == Some(Pinned::Restart));
        let held = some_of([&*self.held_jobs, &*self.stopping_jobs].concat());
        let counted = |count: usize, noun| (count > 0).then(|| several(count, noun));
        let titles = [
            counted(self.finalized, "object").map(|objects| format!("Take the finalizer off {objects}")),
            counted(self.gated_pods, "pod").map(|pods| format!("Lift the scheduling gates of {pods}")),
            restarted.map(|names| format!("Restart {names}, without the gates in their templates")),
            held.map(|names| format!("Start {names}, with no regard to quota")),
        ];
        titles.into_iter().flatten().collect()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let gated = some_of(self.gated_jobs.clone()).filter(|_| self.choice != Some(Pinned::Restart));
        let starts_any = self.gated_pods > 0 || !self.held_jobs.is_empty() || !self.stopping_jobs.is_empty();
        let notes = [
            starts_any.then(|| {
                "Waiting jobs and pods get the tolerations of every flavor that their queue could have given them, and no \
                 node selector, so they may run on any of those pools"
                    .to_owned()
            }),
            some_of(self.sets_without_tolerations.clone()).map(|names| {
                format!(
                    "The next pods of these will lack their flavors' tolerations, and stay Pending on tainted nodes; add \
                     the tolerations to their templates, which replaces their pods: {names}"
                )
            }),
            some_of(self.deactivated_jobs.clone()).map(|names| format!("Deactivated jobs stay suspended: {names}")),
            some_of(self.deactivated_pods.clone())
                .map(|names| format!("These are deactivated, but a pod cannot be suspended, so they start: {names}")),
            gated.map(|names| {
                format!("Any new pod of these would be gated for ever, unless --gated-jobs=restart is given: {names}")
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Either way may cost someone's work, so it is not Berth's to choose.
    pub(super) fn check_choice(&self) -> anyhow::Result<()> {
        if let Some(names) = some_of(self.gated_jobs.clone()).filter(|_| self.choice.is_none()) {
            bail!(
                "nothing was changed, since these are pinned to nodes or elastic, and could start no further pod: {names}; \
                 let them end first, or give --gated-jobs=restart or --gated-jobs=leave"
            );
        }
        Ok(())
    }
}

/// Goes on until a fresh look finds nothing. An object that refuses does not stop the others.
pub(super) fn clear(session: &Session, manner: &Manner, choice: Option<Pinned>) -> anyhow::Result<()> {
    /// A job that is restarted takes up to five writes, and its children two.
    const PASSES: usize = 8;
    let sweep = || {
        let mut obstacle = None;
        for _ in 0..PASSES {
            let found = Leftovers::survey(session, choice)?;
            let refusals = Vec::from_iter(found.changes.iter().filter_map(|change| change.make_quietly(session).err()));
            let stopping = some_of(found.stopping_jobs)
                .map(|names| format!("these, or their children, have not stopped: {names}"));
            obstacle = refusals.first().map(|error| format!("{error:#}")).or(stopping);
            if refusals.len() == found.changes.len() {
                break;
            }
            obstacle.get_or_insert_with(|| "objects keep changing".to_owned());
        }
        Ok(obstacle)
    };
    manner.wait(sweep)?;
    // A write of the controller's may have been under way.
    std::thread::sleep(POLL);
    manner.wait(sweep)
}
