use serde_json::from_value;

use super::*;

/// A template with a toleration, a selector and a label of the user's.
fn template() -> Value {
    let spec =
        json!({"containers": [{"name": "main"}], "tolerations": [{"key": "mine"}], "nodeSelector": {"disk": "ssd"}});
    json!({"metadata": {"labels": {"team": "a"}}, "spec": spec})
}

fn ray_spec(worker: Value) -> Value {
    json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [{"groupName": "gpu", "template": worker}]})
}

struct Running {
    kind: &'static JobKind,
    job: Value,
    workload: SpecDigest,
}

impl Running {
    fn new(kind: &str, spec: &Value) -> Self {
        let (kind, catalog) = (JobKind::named(kind).unwrap(), Catalog::default());
        let mut job = json!({"metadata": {"name": "job", "namespace": "team", "uid": "1"}, "spec": spec});
        let made = workload_for(kind, (&job, 0), Priority::default(), &catalog).unwrap().spec;
        let assignments = made.pod_sets.iter().map(|pods| json!({"name": pods.name, "flavors": {"cpu": "east"}}));
        let admission =
            from_value(json!({"clusterQueue": "lab", "podSetAssignments": Vec::from_iter(assignments)})).unwrap();
        let east = json!({"nodeLabels": {"pool": "east"}, "tolerations": [{"key": "pool", "operator": "Exists"}]});
        let (workload, flavors) = (SpecDigest::read(&made), &from_value(json!({"east": east})).unwrap());
        let admitted = AdmittedWorkload {
            workload: "its-workload",
            first_slice: None,
            spec: &workload,
            admission: &admission,
            checks: &[],
            flavors,
        };
        let (StartStep::Resume(operations) | StartStep::Inject(operations)) =
            JobDigest::read(kind, &job, &catalog).start(&admitted).unwrap();
        apply(&mut job, operations);
        Self { kind, job, workload }
    }

    /// Like `kubectl apply`, this merges objects and replaces lists.
    fn after_applying(&self, spec: Value) -> Value {
        let mut job = patched(&self.job, json!({"spec": spec}));
        if let Some(update) = Reapplication::of(self.kind, &job, &self.job, &Catalog::default()) {
            assert_eq!(update.workload(), Some("its-workload"));
            update.mend(&mut job, Some(&self.workload));
        }
        job
    }
}

#[test]
fn applying_the_same_manifest_again_leaves_a_running_job_as_it_is() {
    let role = json!({"tolerations": [{"key": "mine"}]});
    for (kind, spec) in [
        ("RayCluster", ray_spec(template())),
        ("RayJob", json!({"rayClusterSpec": ray_spec(template())})),
        ("RayService", json!({"rayClusterConfig": ray_spec(template())})),
        ("PyTorchJob", json!({"pytorchReplicaSpecs": {"Worker": {"template": template()}}})),
        ("MPIJob", json!({"mpiReplicaSpecs": {"Launcher": {"template": template()}}})),
        ("SparkApplication", json!({"driver": role, "executor": role, "nodeSelector": {"disk": "ssd"}})),
    ] {
        let running = Running::new(kind, &spec);
        assert_ne!(patched(&running.job, json!({"spec": spec})), running.job, "{kind}");
        assert_eq!(running.after_applying(spec), running.job, "{kind}");
    }
}

#[test]
fn what_a_user_takes_out_of_the_manifest_stays_out() {
    let running = Running::new("RayCluster", &ray_spec(template()));
    let job = running.after_applying(ray_spec(json!({"spec": {"containers": [{"name": "main"}]}})));
    let worker = &job["spec"]["workerGroupSpecs"][0]["template"];
    assert_eq!(worker["spec"]["nodeSelector"], json!({"pool": "east"}));
    assert_eq!(worker["spec"]["tolerations"], json!([{"key": "pool", "operator": "Exists"}]));
    assert!(worker["metadata"]["labels"]["team"].is_null() && worker["metadata"]["labels"][keys::POD_SET] == "gpu");
}

#[test]
fn a_write_that_suspends_a_job_may_take_its_admission_out() {
    let running = Running::new("RayCluster", &ray_spec(template()));
    let job = running.after_applying(patched(&ray_spec(template()), json!({"suspend": true})));
    assert_eq!(job["spec"]["workerGroupSpecs"][0]["template"], template());
}
