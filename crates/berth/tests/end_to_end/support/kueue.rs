//! Acts as Kueue: writes what v0.19.2 was observed to store, under its field managers.

use berth_api::keys;
use berth_install::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use serde_json::{Value, json};

use super::{Cluster, HOSTNAME, KUEUE, Object, Team, eventually, job, merged};

pub(crate) fn condition(kind: &str, holds: bool, reason: &str) -> Value {
    let (status, now) = (if holds { "True" } else { "False" }, format!("{:.0}", jiff::Timestamp::now()));
    json!({"type": kind, "status": status, "reason": reason, "message": "By Kueue", "lastTransitionTime": now, "observedGeneration": 1})
}

/// The Workload that Kueue creates for a Job that has not started.
pub(crate) fn workload_of(job: &Object) -> Value {
    let (stored, owner) = (job.get(), merged(job.as_owner(), json!({"blockOwnerDeletion": true})));
    let template = &stored["spec"]["template"];
    let marks = json!({"annotations": template["metadata"]["annotations"], "labels": {"batch.kubernetes.io/job-name": job.name}});
    let request = json!({
        "podIndexLabel": "batch.kubernetes.io/job-completion-index",
        "required": template["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"],
    });
    let pods = json!({
        "name": "main",
        "count": stored["spec"]["parallelism"],
        "template": {"metadata": marks, "spec": template["spec"]},
        "topologyRequest": request,
    });
    json!({
        "metadata": {"name": format!("job-{}-1a2b3", job.name), "labels": {keys::JOB_UID: owner["uid"]}, "ownerReferences": [owner]},
        "spec": {"queueName": stored["metadata"]["labels"][keys::QUEUE], "podSets": [pods]},
    })
}

impl Cluster {
    /// Stops Berth, and sets its webhooks' failure policy to `Ignore`, until [`Self::bring_berth_back`].
    pub(crate) fn without_berth(&self) {
        self.berth().kill().unwrap();
        self.set_failure_policy("Ignore");
        eventually(|| self.at("/apis/batch/v1/namespaces/default/jobs").dry_run(&job("probe", 1).0));
    }

    pub(crate) fn bring_berth_back(&self) {
        self.restart_berth();
        self.set_failure_policy("Fail");
    }

    fn set_failure_policy(&self, policy: &str) {
        for (stage, name) in [("mutating", MUTATING_CONFIGURATION), ("validating", VALIDATING_CONFIGURATION)] {
            let configuration =
                self.at(format!("/apis/admissionregistration.k8s.io/v1/{stage}webhookconfigurations")).named(name);
            let mut webhooks = configuration.get()["webhooks"].take();
            webhooks.as_array_mut().unwrap().iter_mut().for_each(|webhook| webhook["failurePolicy"] = policy.into());
            configuration.patch(json!({"webhooks": webhooks}));
        }
    }
}

impl Team<'_> {
    pub(crate) fn kueue_stores(&self, workload: Value) -> Object {
        let common = json!({
            "apiVersion": KUEUE,
            "kind": "Workload",
            "metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]},
            "spec": {"active": true, "priority": 0},
        });
        self.all(KUEUE, "workloads").create(merged(common, workload))
    }

    /// Writes an admission as Kueue would, with one CPU per pod. With `node`, all pods are assigned to that node.
    pub(crate) fn kueue_admits(&self, workload: &Object, node: Option<&str>) {
        let pods = workload.get()["spec"]["podSets"][0].take();
        let (name, count) = (&pods["name"], &pods["count"]);
        let slice =
            json!({"domainCount": 1, "podCounts": {"universal": count}, "valuesPerLevel": [{"universal": node}]});
        let given = json!({"name": name, "count": count, "flavors": {"cpu": self.name}, "resourceUsage": {"cpu": count.to_string()}});
        let given = merged(
            given,
            json!({"topologyAssignment": node.map(|_| json!({"levels": [HOSTNAME], "slices": [slice]}))}),
        );
        let conditions = ["QuotaReserved", "Admitted"].map(|kind| condition(kind, true, kind));
        let admission = json!({"clusterQueue": self.name, "podSetAssignments": [given]});
        workload.apply_status("kueue-admission", json!({"admission": admission, "conditions": conditions}));
    }
}
