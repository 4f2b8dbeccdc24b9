//! Tests that cover every kind, and tests of particular kinds.

use berth_api::json::{escape_key, items};
use serde_json::from_value;

use super::*;

fn pods(cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "work", "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"containers": [container], "fromTheFuture": 1}})
}

fn ray_cluster() -> Value {
    let workers = json!({"groupName": "GPU", "replicas": 2, "numOfHosts": 2, "template": pods("2")});
    json!({"headGroupSpec": {"template": pods("1")}, "workerGroupSpecs": [workers]})
}

fn replicated_jobs() -> Value {
    let step = json!({"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}});
    let job = json!({"metadata": step, "spec": {"parallelism": 3, "template": pods("1")}});
    json!({"replicatedJobs": [{"name": "node", "replicas": 2, "template": job}]})
}

/// The spec of a job of each kind that has a suspend flag, and its pod sets.
fn samples() -> Vec<(&'static str, Value, &'static str)> {
    let roles = |roles: &[&str]| {
        Value::from_iter(roles.iter().map(|role| (*role, json!({"replicas": 2, "template": pods("1")}))))
    };
    let component = json!({"template": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": pods("1")}}});
    let spark = json!({"driver": {"coreRequest": "1"}, "executor": {"instances": 3, "memory": "2g"}});
    vec![
        ("Job", json!({"parallelism": 2, "template": pods("1")}), "main=2"),
        ("JobSet", replicated_jobs(), "node=6"),
        ("JAXJob", json!({"jaxReplicaSpecs": roles(&["Worker"])}), "worker=2"),
        ("PaddleJob", json!({"paddleReplicaSpecs": roles(&["worker", "Master"])}), "master=2 worker=2"),
        ("PyTorchJob", json!({"pytorchReplicaSpecs": roles(&["Worker", "Master"])}), "master=2 worker=2"),
        ("TFJob", json!({"tfReplicaSpecs": roles(&["Evaluator", "PS", "Chief"])}), "chief=2 ps=2 evaluator=2"),
        ("XGBoostJob", json!({"xgbReplicaSpecs": roles(&["Master"])}), "master=2"),
        ("MPIJob", json!({"mpiReplicaSpecs": roles(&["Worker", "Launcher"])}), "launcher=2 worker=2"),
        ("TrainJob", json!({"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 4}}), "node=4"),
        ("RayCluster", ray_cluster(), "head=1 gpu=4"),
        ("RayJob", json!({"rayClusterSpec": ray_cluster()}), "head=1 gpu=4 submitter=1"),
        ("RayService", json!({"rayClusterConfig": ray_cluster()}), "head=1 gpu=4"),
        ("AppWrapper", json!({"components": [component, component]}), "train-0=1 train-1=1"),
        ("SparkApplication", spark, "driver=1 executor=3"),
    ]
}

fn catalog() -> Catalog {
    let frameworks = Vec::from_iter(JOB_KINDS.iter().map(|kind| kind.framework));
    let configuration =
        json!({"integrations": {"frameworks": frameworks}, "featureGates": {"SparkApplicationIntegration": true}});
    let mut catalog = Catalog::new(crate::config::from_value(configuration).unwrap().settings.into());
    let runtime = json!({"spec": {"template": {"spec": replicated_jobs()}}});
    catalog.training_runtimes.set(("", "torch"), Some(&runtime));
    catalog
}

const NAMESPACE_POLICY: NamespacePolicy = NamespacePolicy { is_managed: true, has_default_queue: true };

/// A job after the mutating webhook.
fn submitted(name: &str, spec: &Value, catalog: &Catalog) -> (&'static JobKind, Value) {
    let kind = JOB_KINDS.iter().find(|kind| kind.kind == name).unwrap();
    let mut job = json!({"kind": name, "metadata": {"name": "train", "namespace": "team", "uid": "1"}, "spec": spec});
    default_job(kind, (&mut job, None), (NAMESPACE_POLICY, false), &catalog.settings);
    (kind, job)
}

fn made(name: &str, spec: &Value) -> Result<Workload, String> {
    let catalog = &catalog();
    let (kind, job) = submitted(name, spec, catalog);
    workload_for(kind, (&job, 0), Priority::default(), catalog).map_err(|problems| problems.to_string())
}

#[test]
fn every_kind_has_its_pod_sets_in_a_fixed_order() {
    let suspendable = JOB_KINDS.iter().filter(|kind| kind.is_suspendable());
    assert_eq!(suspendable.count(), samples().len(), "a kind has no sample");
    for (name, spec, expected) in samples() {
        let pod_sets = made(name, &spec).unwrap().spec.pod_sets.into_iter();
        assert_eq!(
            Vec::from_iter(pod_sets.map(|pods| format!("{}={}", pods.name, pods.count))).join(" "),
            expected,
            "{name}"
        );
    }
}

#[test]
fn every_kind_is_suspended_started_and_restored_without_losing_a_field() {
    let (catalog, flavors) = (&catalog(), &from_value(json!({"east": {"nodeLabels": {"pool": "east"}}})).unwrap());
    for (name, original, _) in samples() {
        let (kind, mut job) = submitted(name, &original, catalog);
        let read = |job: &Value| JobDigest::read(kind, job, catalog);
        assert!(read(&job).is_suspended, "{name}");
        let spec = &SpecDigest::read(&made(name, &original).unwrap().spec);
        let given =
            Value::from_iter(spec.pod_sets.iter().map(|pods| json!({"name": pods.name, "flavors": {"cpu": "east"}})));
        let admission = &from_value(json!({"clusterQueue": "lab", "podSetAssignments": given})).unwrap();
        let admitted = AdmittedWorkload { workload: "train", first_slice: None, spec, admission, checks: &[], flavors };
        while read(&job).is_suspended {
            let (StartStep::Inject(operations) | StartStep::Resume(operations)) = read(&job).start(&admitted).unwrap();
            apply(&mut job, operations);
        }
        assert_eq!(job.to_string().matches(r#""pool":"east""#).count(), spec.pod_sets.len(), "{name}");
        assert!(read(&job).matches(spec, Some(admission)), "{name}");
        while let Some(StopStep::Suspend(operations) | StopStep::Restore(operations)) = read(&job).stop(Some(spec)) {
            apply(&mut job, operations);
        }
        assert!(
            read(&job).is_suspended && read(&job).matches(spec, None) && !job.to_string().contains("east"),
            "{name}"
        );
        let unknown = |value: &Value| value.to_string().matches("fromTheFuture").count();
        assert_eq!(unknown(&job), unknown(&original), "{name}");
    }
}

/// A JSON pointer to every value.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (escape_key(key), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(step, value)| pointers(value, &format!("{at}/{step}")))
        .chain([at.to_owned()])
        .collect()
}

#[test]
fn a_malformed_job_is_suspended_and_gets_a_workload_or_a_reason() {
    let catalog = &catalog();
    for (name, spec, _) in samples() {
        for pointer in pointers(&spec, "") {
            for odd in [json!(null), json!("many"), json!(-1), json!(4e9), json!([[]]), json!({})] {
                let mut spec = spec.clone();
                *spec.pointer_mut(&pointer).unwrap() = odd;
                let (kind, job) = submitted(name, &spec, catalog);
                drop(validate_job(kind, &job, None, NAMESPACE_POLICY, &catalog.settings));
                let digest = JobDigest::read(kind, &job, catalog);
                assert!(digest.is_suspended, "{job}");
                if let (None, Ok(workload)) =
                    (&digest.fault, workload_for(kind, (&job, 0), Priority::default(), catalog))
                {
                    assert!(digest.matches(&SpecDigest::read(&workload.spec), None), "{job}");
                }
            }
        }
    }
}

#[test]
fn a_role_that_the_kind_does_not_have_is_named() {
    let refusal = made("JAXJob", &json!({"jaxReplicaSpecs": {"Master": {"template": pods("1")}}})).unwrap_err();
    assert!(refusal.contains(r#"spec.jaxReplicaSpecs: "Master" is not a role"#), "{refusal}");
}

#[test]
fn a_ray_head_is_charged_for_what_kuberay_adds() {
    let head = |change: Value| {
        let spec = patched(&ray_cluster(), patched(&json!({"headGroupSpec": {"template": pods("100m")}}), change));
        let containers =
            made("RayCluster", &spec).unwrap().spec.pod_sets.remove(0).template["spec"]["containers"].take();
        Value::from_iter(items(&containers).map(|container| container["resources"]["requests"]["cpu"].clone()))
    };
    assert_eq!(head(json!({"enableInTreeAutoscaling": true})), json!(["100m", "500m"]));
    assert_eq!(head(json!({"gcsFaultToleranceOptions": {}})), json!(["200m"]));
}

#[test]
fn sparks_memory_is_in_powers_of_two() {
    let workload = made("SparkApplication", &json!({"driver": {"memory": "512MB"}, "executor": {}})).unwrap();
    assert_eq!(workload.spec.pod_sets[0].template["spec"]["containers"][0]["resources"]["requests"]["memory"], "512Mi");
}

#[test]
fn pods_share_a_role_if_they_can_run_in_the_same_places() {
    let role = |change| crate::jobs::pods::role_hash(&patched(&pods("1")["spec"], change));
    let renamed = json!([{"name": "other", "image": "other", "resources": {"requests": {"cpu": "1"}}}]);
    assert_eq!(role(json!({"containers": renamed, "hostname": "x"})), role(json!({})));
    assert_ne!(role(pods("2")["spec"].take()), role(json!({})));
    assert_ne!(role(json!({"nodeSelector": {"pool": "east"}})), role(json!({})));
}

#[test]
fn every_kind_has_an_example() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/kinds")).unwrap();
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let examples = Vec::from_iter(texts.flat_map(|text| berth_api::documents::read(&text).unwrap()));
    for kind in JOB_KINDS {
        let has_example = examples.iter().any(|example| example.value["kind"] == kind.kind);
        assert!(has_example, "examples/kinds/ has no {}", kind.kind);
    }
}
