//! A job runs only on its own admitted Workload, starts once for each admission, and stops only for a stored reason.

use std::collections::BTreeMap;

use berth_api::keys;
use serde_json::Value;

use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::kinds::Kind;
use crate::simulation::object_ext::{ObjectExt, items};
use crate::simulation::world::Author;
use crate::watched_kind::WatchedKind::{Pod, Workload};

/// What has happened to a job since its last admission.
#[derive(Default)]
struct Run {
    has_started: bool,
    /// Whether its user has changed its spec since it started.
    is_resized: bool,
    /// Whether its Workload was evicted or deleted.
    is_revoked: bool,
}

/// For the kinds that Berth suspends and resumes.
#[derive(Default)]
pub(super) struct JobChecker {
    /// By the job's UID.
    runs: BTreeMap<String, Run>,
}

fn is_admitted(workload: &Value) -> bool {
    workload.holds_quota() && workload.is("Admitted")
}

/// `template` is a pod or a pod template.
fn check_flavor(name: &str, template: &Value, assignment: &Value) {
    let selected = &template["spec"]["nodeSelector"]["pool"];
    assert_eq!(*selected, assignment["flavors"]["cpu"], "{name} starts on the wrong nodes");
}

impl JobChecker {
    pub(super) fn check_workload(&mut self, server: &ApiServer, revision: &Revision) {
        let (workload, kind) = (&*revision.object, Kind::of_workload(&revision.object));
        let siblings = || server.list(Workload).filter(|other| other.owner() == workload.owner());
        if matches!(kind, Kind::Job | Kind::JobSet | Kind::Pod) && revision.before.is_none() {
            assert!(siblings().count() <= 1, "the job of {} has two Workloads", workload.name());
        }
        if kind.watched_kind() == Pod {
            return;
        }
        let run = self.runs.entry(workload.owner().to_owned()).or_default();
        // A new slice carries on the run of the slice that it replaces.
        let was_admitted_before = workload["status"]["schedulingStats"].is_object();
        if revision.sets("Admitted") && (workload.predecessor().is_none() || was_admitted_before) {
            *run = Run::default();
        }
        run.is_revoked |= workload.is("Evicted") || workload.is_deleting();

        let job = server.get(kind.watched_kind(), workload["metadata"]["ownerReferences"][0].text(&["name"]));
        let Some(job) = job.filter(|job| job.uid() == workload.owner() && !job.has_ended()) else { return };
        if workload.reason("Finished") == Some("WorkloadSliceReplaced") {
            return;
        }
        assert!(!workload.is("Finished"), "{} is finished before its job", workload.name());
        let has_lost_admission = is_admitted(revision.previous()) && (revision.is_removed || !is_admitted(workload));
        let has_other_slice = || siblings().any(|slice| slice.uid() != workload.uid() && slice.holds_quota());
        if has_lost_admission && !has_other_slice() {
            assert!(job.is_suspended(), "{} loses its quota while it runs", job.name());
            // A deleted Workload waits for the suspension, but not for the pods.
            let has_pods = job.number("status", "active") > 0;
            assert!(revision.is_removed || !has_pods, "{} loses its quota while it has pods", job.name());
        }
    }

    pub(super) fn check_job(
        &mut self,
        server: &ApiServer,
        author: Author,
        revision: &Revision,
        coverage: &mut Coverage,
    ) {
        let (job, Some(before)) = (&*revision.object, &revision.before) else { return };
        // The operator of a JobSet suspends and resumes its Jobs. What their pods use is checked all the same.
        if !job.owner().is_empty() {
            return;
        }
        let kind = match job.text(&["kind"]) {
            "JobSet" => Kind::JobSet,
            _ if job.annotation(keys::ELASTIC) == "true" => Kind::ElasticJob,
            _ => Kind::Job,
        };
        let (name, run) = (job.name(), self.runs.entry(job.uid().to_owned()).or_default());
        run.is_resized |= kind == Kind::Job && author == Author::User && before["spec"] != job["spec"];
        if before.is_suspended() && !job.is_suspended() {
            let admitted = server.list(Workload).find(|it| it.owner() == job.uid() && is_admitted(it));
            let workload = admitted.unwrap_or_else(|| panic!("{name} starts without an admission"));
            // The pods of an elastic job wait behind their gate.
            let fits = kind != Kind::Job || job.wanted_pods() <= workload.reserved_pods();
            assert!(fits, "{name} starts more pods than it has quota for");
            for assignment in workload.assignments() {
                let replicated =
                    items(&job["spec"]["replicatedJobs"]).iter().find(|it| it["name"] == assignment["name"]);
                check_flavor(name, &replicated.map_or(job, |it| &it["template"])["spec"]["template"], assignment);
            }
            assert!(!run.has_started || run.is_resized, "{name} starts twice on one admission");
            (run.has_started, run.is_resized) = (true, false);
            coverage.insert(Milestone::Started(kind));
        } else if !before.is_suspended() && job.is_suspended() {
            assert!(run.is_revoked || run.is_resized, "{name} is stopped for no stored reason");
            coverage.insert(Milestone::Stopped(kind));
        }
    }
}

/// The same rules for a single pod or a member of a pod group, which Berth ungates and deletes.
pub(super) fn check_queued_pod(server: &ApiServer, revision: &Revision, coverage: &mut Coverage) {
    let (pod, name) = (&*revision.object, revision.object.name());
    let kind = if pod.label(keys::GROUP_NAME).is_empty() { Kind::Pod } else { Kind::PodGroup };
    let admitted = server.get(Workload, pod.name_on_pods()).filter(|workload| is_admitted(workload));
    if revision.lifts(keys::ADMISSION_GATE) {
        let workload = admitted.unwrap_or_else(|| panic!("{name} starts without an admission"));
        check_flavor(name, pod, &workload.assignments()[0]);
        coverage.insert(Milestone::Started(kind));
    } else if revision.sets("TerminationTarget") {
        let is_revoked = admitted.is_none_or(|workload| workload.is("Evicted") || workload.is_deleting());
        assert!(is_revoked, "{name} is stopped for no stored reason");
        coverage.insert(Milestone::Stopped(kind));
    }
}
