//! JobSets, and their operator. Like the real operator, it keeps its Jobs through a suspension.

use serde_json::{Value, json};

use super::{Submission, job};
use crate::simulation::api_server::{JOB, NAMESPACE, job_kind};
use crate::simulation::object_ext::{ObjectExt, items, merged, owned_by};
use crate::simulation::world::{Author, World};

/// A leader, and workers for the rest of the pods. Each is one Job and one pod set.
pub(super) fn manifest(set: &Submission) -> Value {
    let roles = [("leader", 1), ("workers", set.pods - 1)].into_iter().filter(|(_, pods)| *pods > 0);
    let jobs = Vec::from_iter(roles.map(|(name, pods)| {
        let spec = json!({"parallelism": pods, "completions": pods, "template": set.pod_template()});
        json!({"name": name, "replicas": 1, "template": {"spec": spec}})
    }));
    let spec = json!({"suspend": true, "replicatedJobs": jobs});
    json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": set.metadata(), "spec": spec})
}

/// What the operator makes of a Job's pod template when it resumes the Job. Maps are merged and lists are joined.
/// Nothing is removed.
pub(in crate::simulation) fn resumed_template(of_job: &Value, of_set: &Value) -> Value {
    let mut template = merged(of_job.clone(), of_set.clone());
    for list in ["tolerations", "schedulingGates"] {
        let (old, new) = (items(&of_job["spec"][list]), items(&of_set["spec"][list]));
        template["spec"][list] = old.iter().chain(new.iter().filter(|item| !old.contains(item))).cloned().collect();
    }
    template
}

/// One pass of the operator.
pub(in crate::simulation) fn sync(world: &mut World, name: &str) {
    let Some(set) = world.server.get(job_kind("JobSet"), name).filter(|set| !set.has_ended()).cloned() else { return };
    let (mut statuses, mut jobs) = (Vec::new(), Vec::new());
    for replicated in items(&set["spec"]["replicatedJobs"]) {
        // With the UID in its name, a Job cannot clash with that of an earlier JobSet of the same name.
        let job_name = format!("{name}-{}-{}", set.uid(), replicated.text(&["name"]));
        sync_job(world, &set, &job_name, &replicated["template"]["spec"]);
        let job = world.server.get(JOB, &job_name).unwrap().clone();
        let is_ready = !job.has_ended() && job.number("status", "ready") >= job.wanted_pods();
        statuses.push(json!({
            "name": replicated["name"],
            "active": u8::from(job.number("status", "active") > 0),
            "ready": u8::from(is_ready && !job.is_suspended()),
            "succeeded": u8::from(job.is("Complete")),
        }));
        jobs.push(job);
    }
    let has_failed = jobs.iter().any(|job| job.is("Failed"));
    let outcome =
        if has_failed { Some("Failed") } else { jobs.iter().all(|job| job.is("Complete")).then_some("Completed") };
    let conditions = Vec::from_iter(outcome.map(|type_| json!({"type": type_, "status": "True"})));
    let status = json!({"replicatedJobsStatus": statuses, "conditions": conditions});
    world.patch(Author::Cluster, job_kind("JobSet"), name, &json!({"status": status}));
    for job in jobs.iter().filter(|job| has_failed && !job.has_ended()) {
        world.delete(Author::Cluster, JOB, job.name());
    }
}

/// Creates the Job with this `spec`, or has it follow the JobSet's `suspend`.
fn sync_job(world: &mut World, set: &Value, name: &str, spec: &Value) {
    let Some(job) = world.server.get(JOB, name) else {
        let (metadata, pods) = (json!({"name": name, "namespace": NAMESPACE}), spec["parallelism"].as_u64().unwrap());
        let mut job = job::manifest_with(metadata, pods, pods, spec["template"].clone());
        job["spec"]["suspend"] = set.is_suspended().into();
        return world.create(Author::Cluster, JOB, merged(job, owned_by(set)));
    };
    if job.has_ended() || job.is_suspended() == set.is_suspended() {
        return;
    }
    let patch = if set.is_suspended() {
        json!({"spec": {"suspend": true}})
    } else {
        let template = resumed_template(&job["spec"]["template"], &spec["template"]);
        json!({"spec": {"suspend": false, "template": template}, "status": {"startTime": null}})
    };
    world.patch(Author::Cluster, JOB, name, &patch);
}
