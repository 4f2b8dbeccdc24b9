//! Releases what only the controller would have released: suspended jobs, scheduling gates and finalizers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use berth_api::json::patch::set;
use berth_api::json::{controller_of, items, name_of, namespace_of, text, true_condition};
use berth_api::keys;
use berth_api::resources::RESOURCES;
use berth_install::uninstall::{
    ReleaseStep, drop_finalizers, drop_gates, is_child, missing_pod_tolerations, next_step,
    relies_on_flavor_tolerations,
};
use berth_model::amounts::{several, some_of};
use berth_model::catalog::Catalog;
use berth_model::jobs::{JOB_KINDS, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};
use json_patch::PatchOperation;
use serde_json::Value;

use crate::cluster::change::{Change, ChangeFlags, POLL_INTERVAL};
use crate::cluster::client::ApiClient;
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, POD, WORKLOAD, cluster_scoped, kueue, namespaced};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum GatedJobsAction {
    /// Stop the jobs, remove the gates from their templates, and start them again
    Restart,
    /// Keep their current pods running
    Leave,
}

#[derive(Default)]
pub(super) struct Leftovers {
    gated_jobs_action: Option<GatedJobsAction>,
    /// The queues, their flavors and the runtimes of TrainJobs.
    catalog: Catalog,
    /// The next write for each object that needs one.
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

/// The `uid` in an object's metadata or in an owner reference.
fn uid_of(holder: &Value) -> String {
    text(&holder["uid"]).unwrap_or_default().to_owned()
}

impl Leftovers {
    pub(super) fn scan(client: &ApiClient, gated_jobs_action: Option<GatedJobsAction>) -> anyhow::Result<Self> {
        let mut found = Self { gated_jobs_action, ..Self::default() };
        // For each owner of an unfinished Workload, by UID: whether that Workload is active.
        let mut workloads = BTreeMap::new();
        for resource in RESOURCES.iter().map(|kind| kueue(kind.kind, kind.plural, kind.namespaced)).chain([POD]) {
            client.visit(&resource.collection_path(None), &[], |object| {
                found.add_to_catalog(resource, object);
                let is_live = resource.kind == WORKLOAD.kind && true_condition(object, "Finished").is_none();
                let owners = items(&object["metadata"]["ownerReferences"]).filter(|_| is_live);
                workloads.extend(owners.map(|owner| (uid_of(owner), object["spec"]["active"] != false)));
                found.release_finalizers_and_gates(
                    resource,
                    object,
                    workloads.get(&uid_of(&object["metadata"])) == Some(&false),
                );
            })?;
        }
        for (kind, plural) in RUNTIME_KINDS {
            let api_version = format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}");
            client.visit(&cluster_scoped(&api_version, kind, plural).collection_path(None), &[], |runtime| {
                found.catalog.training_runtimes.set((namespace_of(runtime), name_of(runtime)), Some(runtime));
            })?;
        }
        found.scan_jobs(client, &workloads)?;
        found.scan_sets(client)?;
        Ok(found)
    }

    /// Adds a queue or a flavor to the catalog. An invalid object is skipped, and contributes no tolerations.
    fn add_to_catalog(&mut self, resource: ApiResource, object: &Value) {
        if matches!(resource.kind, "ResourceFlavor" | "ClusterQueue" | "LocalQueue") {
            _ = self.catalog.enter(resource.kind, (namespace_of(object), name_of(object)), object.clone());
        }
    }

    fn scan_sets(&mut self, client: &ApiClient) -> anyhow::Result<()> {
        for kind in JOB_KINDS.iter().filter(|kind| kind.gates_its_pods()) {
            let api_version = kind.api_version();
            let resource = namespaced(&api_version, kind.kind, kind.plural);
            client.visit(&resource.collection_path(None), &[("labelSelector", keys::QUEUE)], |set| {
                if !is_child(set) && relies_on_flavor_tolerations(kind, set, &self.catalog) {
                    self.sets_without_tolerations.push(resource.title(set));
                }
            })?;
        }
        Ok(())
    }

    fn scan_jobs(&mut self, client: &ApiClient, workloads: &BTreeMap<String, bool>) -> anyhow::Result<()> {
        let kinds = JOB_KINDS.iter().filter(|kind| kind.is_suspendable());
        let kinds = Vec::from_iter(kinds.map(|kind| (*kind, kind.api_version())));
        let (mut due, mut parents, mut gated_children) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (kind, api_version) in &kinds {
            let resource = namespaced(api_version, kind.kind, kind.plural);
            client.visit(&resource.collection_path(None), &[], |job| {
                let uid = uid_of(&job["metadata"]);
                let is_active = workloads.get(&uid).copied();
                parents.extend(controller_of(job).map(|parent| (uid.clone(), uid_of(parent))));
                match next_step(kind, job, is_active.is_some(), &self.catalog) {
                    Some(step) if is_active.is_none() && is_child(job) => {
                        gated_children.push(uid);
                        self.take((resource, job), step);
                    }
                    Some(step) => due.push((resource, job.clone(), step, is_active == Some(false))),
                    None => {}
                }
            })?;
        }
        let mut blocked = BTreeSet::new();
        while let Some(child) = gated_children.pop() {
            gated_children.extend(parents.get(&child).filter(|parent| blocked.insert(*parent)).cloned());
        }
        for (resource, job, step, is_deactivated) in due {
            let must_wait = matches!(step, ReleaseStep::Resume(_)) && blocked.contains(&uid_of(&job["metadata"]));
            self.add_job(
                (resource, &job),
                if must_wait && !is_deactivated { ReleaseStep::Wait } else { step },
                is_deactivated,
            );
        }
        Ok(())
    }

    fn release_finalizers_and_gates(&mut self, resource: ApiResource, object: &mut Value, is_deactivated: bool) {
        let mut operations =
            if resource.kind == POD.kind { missing_pod_tolerations(object, &self.catalog) } else { Vec::new() };
        if drop_finalizers(object) {
            self.finalized += 1;
            operations.push(set("/metadata/finalizers", &object["metadata"]["finalizers"]));
        }
        if resource.kind == POD.kind && object.get_mut("spec").is_some_and(drop_gates) {
            self.gated_pods += 1;
            self.deactivated_pods.extend(is_deactivated.then(|| resource.title(object)));
            operations.push(set("/spec/schedulingGates", &object["spec"]["schedulingGates"]));
        }
        if !operations.is_empty() {
            self.patch((resource, object), "", operations);
        }
    }

    fn add_job(&mut self, (resource, job): (ApiResource, &Value), step: ReleaseStep, is_deactivated: bool) {
        let (titles, is_due) = match step {
            ReleaseStep::Suspend(_) => (&mut self.gated_jobs, self.gated_jobs_action == Some(GatedJobsAction::Restart)),
            ReleaseStep::Wait => (&mut self.stopping_jobs, false),
            _ if is_deactivated => (&mut self.deactivated_jobs, !matches!(step, ReleaseStep::Resume(_))),
            _ => (&mut self.held_jobs, true),
        };
        titles.push(resource.title(job));
        if is_due {
            self.take((resource, job), step);
        }
    }

    fn take(&mut self, job: (ApiResource, &Value), step: ReleaseStep) {
        match step {
            ReleaseStep::Wait => {}
            ReleaseStep::ClearStartTime(operations) => self.patch(job, "/status", operations),
            ReleaseStep::Suspend(operations)
            | ReleaseStep::EditTemplates(operations)
            | ReleaseStep::Resume(operations) => self.patch(job, "", operations),
        }
    }

    fn patch(&mut self, (resource, object): (ApiResource, &Value), subresource: &str, operations: Vec<PatchOperation>) {
        let seen = set("/metadata/resourceVersion", &object["metadata"]["resourceVersion"]);
        let title = format!("Release {}", resource.title(object));
        let patch = json_patch::Patch([seen].into_iter().chain(operations).collect());
        if let Ok(path) = resource.path_of(object) {
            self.changes.push(Change::new(title, path + subresource, Mutation::JsonPatch(patch)));
        }
    }

    pub(super) fn titles(&self) -> Vec<String> {
        let restarted =
            some_of(self.gated_jobs.clone()).filter(|_| self.gated_jobs_action == Some(GatedJobsAction::Restart));
        let held = some_of([&*self.held_jobs, &*self.stopping_jobs].concat());
        let counted = |count: usize, what| (count > 0).then(|| several(count, what));
        let titles = [
            counted(self.finalized, "object").map(|objects| format!("Remove the finalizer from {objects}")),
            counted(self.gated_pods, "pod").map(|pods| format!("Remove the scheduling gates of {pods}")),
            restarted.map(|names| format!("Restart {names}, without the gates in their templates")),
            held.map(|names| format!("Start {names}, ignoring quota")),
        ];
        titles.into_iter().flatten().collect()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let gated =
            some_of(self.gated_jobs.clone()).filter(|_| self.gated_jobs_action != Some(GatedJobsAction::Restart));
        let starts_any = self.gated_pods > 0 || !self.held_jobs.is_empty() || !self.stopping_jobs.is_empty();
        let notes = [
            starts_any.then(|| {
                "Waiting jobs and pods get the tolerations of every flavor that their queue could have given them, and no \
                 node selector, so they may run on any of those pools"
                    .to_owned()
            }),
            some_of(self.sets_without_tolerations.clone()).map(|names| {
                format!(
                    "New pods of these jobs will lack their flavors' tolerations, and stay Pending on tainted nodes; \
                     add \
                     the tolerations to their templates, which replaces their pods: {names}"
                )
            }),
            some_of(self.deactivated_jobs.clone()).map(|names| format!("Deactivated jobs stay suspended: {names}")),
            some_of(self.deactivated_pods.clone())
                .map(|names| format!("These pods are deactivated, but a pod cannot be suspended, so they start: \
                 {names}")),
            gated.map(|names| {
                format!("New pods of these jobs would stay gated forever, unless --gated-jobs=restart is given: \
                 {names}")
            }),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Fails if `--gated-jobs` is needed and missing. Either choice may lose someone's work, so there is no default.
    pub(super) fn require_gated_jobs_action(&self) -> anyhow::Result<()> {
        if let Some(names) = some_of(self.gated_jobs.clone()).filter(|_| self.gated_jobs_action.is_none()) {
            bail!(
                "nothing was changed, since these jobs are elastic or pinned to nodes, and could not start any new \
                 pod: {names}; \
                 let them end first, or give --gated-jobs=restart or --gated-jobs=leave"
            );
        }
        Ok(())
    }
}

/// Releases objects until a new scan finds none. A write that is rejected does not stop the other writes.
pub(super) fn clear(
    client: &ApiClient,
    change_flags: &ChangeFlags,
    gated_jobs_action: Option<GatedJobsAction>,
) -> anyhow::Result<()> {
    /// Restarting a job takes up to five writes, one per pass, and its children take two.
    const PASSES: usize = 8;
    let sweep = || {
        let mut obstacle = None;
        for _ in 0..PASSES {
            let found = Leftovers::scan(client, gated_jobs_action)?;
            let refusals = Vec::from_iter(found.changes.iter().filter_map(|change| change.make_quietly(client).err()));
            let stopping = some_of(found.stopping_jobs)
                .map(|names| format!("these jobs, or their child jobs, have not stopped: {names}"));
            obstacle = refusals.first().map(|error| format!("{error:#}")).or(stopping);
            if refusals.len() == found.changes.len() {
                break;
            }
            obstacle.get_or_insert_with(|| "objects keep changing".to_owned());
        }
        Ok(obstacle)
    };
    change_flags.wait(sweep)?;
    // One of the controller's last writes may still have been in flight, so the cluster is scanned again.
    std::thread::sleep(POLL_INTERVAL);
    change_flags.wait(sweep)
}
