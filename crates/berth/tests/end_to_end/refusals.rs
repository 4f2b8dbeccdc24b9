//! Writes that the API server refuses, or accepts and then drops.

use berth_api::{documents, keys};
use berth_model::jobs::{RUNTIME_GROUP, RUNTIME_VERSION};
use serde_json::{Value, json};

use crate::support::{
    Cluster, DedicatedCluster, EXAMPLES, Team, berth_prints, block_on, eventually, every_kind, example, job, pod,
    stub_crd,
};

/// Installs a TrainJob CRD. Of the two spec fields that can carry an admission, it keeps only those in `fields`.
fn install_trainer(cluster: &Cluster, fields: &[&str]) {
    let (version, anything) =
        (format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}"), json!({"x-kubernetes-preserve-unknown-fields": true}));
    let kept = ["runtimeRef", "trainer", "suspend"].iter().chain(fields).map(|field| (*field, anything.clone()));
    let parts = json!({"spec": {"type": "object", "properties": Value::from_iter(kept)}, "status": anything});
    let mut definition = stub_crd(&version, "TrainJob");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": parts});
    block_on(cluster.sandbox.apply(vec![definition, stub_crd(&version, "TrainingRuntime")])).unwrap();
}

#[test]
fn a_train_job_is_started_through_the_field_that_its_crd_has_and_is_told_if_there_is_none() {
    let cluster = DedicatedCluster::with(every_kind());
    install_trainer(&cluster, &["podTemplateOverrides"]);
    let team = Team::on(&cluster, "team", 100);
    team.flavor.annotate(keys::CAPACITY_CHECK, "Off");
    let text = std::fs::read_to_string(format!("{EXAMPLES}/trainjob.yaml")).unwrap();
    let mut runtime = documents::read(&text).unwrap().remove(0).value;
    runtime["metadata"]["namespace"] = team.name.into();
    block_on(cluster.sandbox.apply(vec![runtime])).unwrap();
    let named = |name: &str| example("trainjob").with(json!({"metadata": {"name": name}}));

    let of_user =
        json!([{"targetJobs": [{"name": "node"}], "spec": {"tolerations": [{"key": "mine", "operator": "Exists"}]}}]);
    for (name, overrides, tolerations) in [("plain", Value::Null, 1), ("overridden", of_user, 2)] {
        let training = team.submit(named(name).with(json!({"spec": {"podTemplateOverrides": overrides}})));
        let running = training.has("/spec/suspend", false);
        let last = running["spec"]["podTemplateOverrides"].as_array().unwrap().last().unwrap();
        assert_eq!(last["spec"]["nodeSelector"], json!({"pool": "east"}));
        assert_eq!(last["spec"]["tolerations"].as_array().unwrap().len(), tolerations);
        training.workload().patch(json!({"spec": {"active": false}}));
        training.has("/spec/podTemplateOverrides", if overrides.is_null() { json!([]) } else { overrides });
        training.workload().patch(json!({"spec": {"active": true}}));
        assert_eq!(training.has("/spec/suspend", false)["spec"], running["spec"]);
    }

    install_trainer(&cluster, &[]);
    let trainings = team.all(&format!("{RUNTIME_GROUP}/{RUNTIME_VERSION}"), "trainjobs");
    let trial = named("trial").with(json!({"spec": {"podTemplateOverrides": []}})).0;
    eventually(|| trainings.dry_run(&trial)?["spec"]["podTemplateOverrides"].as_null().ok_or("not pruned".to_owned()));
    let stuck = team.submit(named("stuck"));
    team.sees_event(&stuck, "FailedUpdate");
    berth_prints(&team.user(), "why trainjob/stuck", &["does not store it"]);
}

#[test]
fn a_pod_whose_gate_may_not_be_lifted_says_why_and_starts_once_it_may() {
    let team = Team::new("constrained", 2);
    team.flavor.annotate(keys::CAPACITY_CHECK, "Free");
    let name = json!({"name": "constrained"});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]});
    let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": team.name}});
    let check = json!({"expression": "object.spec == oldObject.spec", "message": "no constraint allows it"});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": namespaces}, "validations": [check]});
    let admission = |plural: &str| team.cluster.at(format!("/apis/admissionregistration.k8s.io/v1/{plural}"));
    admission("validatingadmissionpolicies").create(json!({"metadata": name, "spec": policy}));
    let binding = json!({"metadata": name, "spec": {"policyName": name["name"], "validationActions": ["Deny"]}});
    let binding = admission("validatingadmissionpolicybindings").create(binding);
    let (trial, mut deadline) = (team.submit(pod("trial").without_queue()), 100_000);
    eventually(|| {
        deadline -= 1;
        trial.try_patch(json!({"spec": {"activeDeadlineSeconds": deadline}})).err().ok_or("the policy is not in force")
    });

    let (single, training) = (team.submit(pod("single")), team.submit(job("train", 1)));
    let user = team.user();
    berth_prints(&user, "why job/train", &["no constraint allows it", "does not let Berth start its pods"]);
    berth_prints(&user, "why pod/single", &["no constraint allows it"]);
    binding.delete();
    training.runs(1);
    single.is_running();
}

#[test]
fn a_job_that_is_evicted_as_its_last_pod_succeeds_still_ends() {
    let team = Team::new("last-moment", 1);
    let training = team.submit(job("train", 1));
    training.runs(1);
    training.workload().patch(json!({"spec": {"active": false}}));
    training.has("/status/startTime", Value::Null);
    // As if the Job controller counted the succeeded pod only after the eviction.
    training.patch_status(json!({"succeeded": 1}));
    training.is("Complete");
    assert_eq!(training.workload().is("Finished"), "Succeeded");
}
