use berth_api::config::Settings;
use berth_api::json::{label, put, put_label};
use berth_api::keys::{PRIORITY_CLASS, QUEUE};
use serde_json::{Value, json};

use crate::openshift::children;
use crate::openshift::enforcement::{DEFAULT_QUEUE_ANNOTATION, IncomingObject, Project};
use crate::openshift::profile::NAME_ANNOTATION;

const RESOURCES: &str = "/spec/template/spec/containers/1/resources";
const GPU: &str = "nvidia.com/gpu";

fn project(queues: &[&str]) -> Project {
    let profile = json!({"metadata": {"name": "gpus"}, "spec": {
        "identifiers": [
            {"identifier": "cpu", "minCount": "500m", "defaultCount": 2},
            {"identifier": GPU, "minCount": 1, "defaultCount": 1, "maxCount": 4},
        ],
        "scheduling": {"type": "Queue", "kueue": {"localQueueName": "train", "priorityClass": "high"}},
    }});
    let local_queues = queues.iter().map(|name| json!({"metadata": {"name": name}})).collect();
    Project { namespace: "nlp".into(), local_queues, component: None, profile: Some(profile) }
}

fn object(api_version: &str, kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "lab"}, "spec": spec})
}

fn notebook() -> Value {
    let pod = json!({"containers": [{"name": "proxy"}, {"name": "lab"}]});
    object("kubeflow.org/v1", "Notebook", &json!({"template": {"spec": pod}}))
}

fn profiled(mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({NAME_ANNOTATION: "gpus"});
    object
}

fn with(mut object: Value, pointer: &str, value: Value) -> Value {
    put(&mut object, pointer, value);
    object
}

/// Runs the mutating webhook and then the validating webhook.
fn admit(object: &Value, old: Option<&Value>, project: &Project) -> Result<Value, String> {
    let profile = project.profile.clone().filter(|_| !object["metadata"]["annotations"][NAME_ANNOTATION].is_null());
    let (namespace, local_queues) = (project.namespace.clone(), project.local_queues.clone());
    let project = &Project { namespace, local_queues, component: None, profile };
    let (settings, mut completed) = (&Settings::default(), object.clone());
    if let Some(incoming) = Some(IncomingObject { object, old, settings }).filter(IncomingObject::needs_enforcement) {
        incoming.apply_defaults(&mut completed, project);
    }
    let incoming = Some(IncomingObject { object: &completed, old, settings }).filter(IncomingObject::needs_enforcement);
    incoming
        .map(|incoming| incoming.check(project))
        .unwrap_or_default()
        .or(completed.clone())
        .map_err(|why| why.to_string())
}

#[test]
fn without_a_queue_the_refusal_lists_those_that_exist() {
    let error = admit(&notebook(), None, &project(&["serve", "train"])).unwrap_err();
    assert!(error.contains(QUEUE) && error.ends_with("serve, train"), "{error}");
}

#[test]
fn the_marked_queue_goes_before_the_one_named_default() {
    let mut project = project(&["default", "train"]);
    assert_eq!(label(&admit(&notebook(), None, &project).unwrap(), QUEUE), Some("default"));
    project.local_queues[1]["metadata"]["annotations"] = json!({DEFAULT_QUEUE_ANNOTATION: "true"});
    assert_eq!(label(&admit(&notebook(), None, &project).unwrap(), QUEUE), Some("train"));
}

#[test]
fn an_unqueued_workbench_can_be_updated_but_a_queued_one_cannot_drop_its_label() {
    let (before, project) = (notebook(), project(&["train"]));
    let edited = with(before.clone(), RESOURCES, json!({"requests": {"cpu": 1}}));
    assert_eq!(admit(&edited, Some(&before), &project), Ok(edited));
    let mut queued = before.clone();
    put_label(&mut queued, "", QUEUE, "train");
    assert!(admit(&before, Some(&queued), &project).is_err());
}

#[test]
fn a_profile_supplies_queue_priority_and_what_the_container_lacks() {
    let given = with(profiled(notebook()), RESOURCES, json!({"limits": {"cpu": "1", GPU: "2"}}));
    let made = admit(&given, None, &project(&[])).unwrap();
    assert_eq!(made["metadata"]["labels"], json!({QUEUE: "train", PRIORITY_CLASS: "high"}));
    assert_eq!(made.pointer(RESOURCES).unwrap()["requests"], json!({"cpu": "1", GPU: "2"}));
    assert_eq!(made["spec"]["template"]["spec"]["containers"][0], json!({"name": "proxy"}));
}

#[test]
fn a_new_label_does_not_get_round_the_profile() {
    let made = admit(&profiled(notebook()), None, &project(&[])).unwrap();
    let mut moved = made.clone();
    put_label(&mut moved, "", QUEUE, "serve");
    assert_eq!(admit(&moved, Some(&made), &project(&[])), Ok(made));
}

#[test]
fn a_profile_reaches_the_container_that_does_the_work() {
    let pod = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
    let ray = json!({"headGroupSpec": pod, "workerGroupSpecs": [pod]});
    let in_pod = |place: &str| format!("{place}/template/spec/containers/0");
    for (kind, spec, container) in [
        ("InferenceService", json!({"predictor": {"model": {}}}), "/predictor/model".to_owned()),
        ("LLMInferenceService", json!({}), "/template/containers/0".to_owned()),
        ("PyTorchJob", json!({"pytorchReplicaSpecs": {"Worker": pod}}), in_pod("/pytorchReplicaSpecs/Worker")),
        ("RayJob", json!({"rayClusterSpec": ray}), in_pod("/rayClusterSpec/workerGroupSpecs/0")),
        ("RayCluster", json!({"headGroupSpec": pod}), in_pod("/headGroupSpec")),
    ] {
        let made = admit(&profiled(object("example.com/v1", kind, &spec)), None, &project(&[])).unwrap();
        assert_eq!(made["spec"].pointer(&container).unwrap()["resources"]["limits"][GPU], "1", "{made}");
        assert_eq!(made.to_string().matches("limits").count(), 1, "{made}");
    }
}

#[test]
fn bounds_hold_for_what_is_new() {
    let sized = |cpus: &str, gpus: &str| {
        let amounts = json!({"cpu": cpus, GPU: gpus});
        with(profiled(notebook()), RESOURCES, json!({"requests": amounts, "limits": amounts}))
    };
    let project = project(&[]);
    assert!(admit(&sized("500m", "4"), None, &project).is_ok());
    assert!(admit(&sized("499m", "4"), None, &project).unwrap_err().contains("minimum of 500m"));
    assert!(admit(&sized("1", "5"), None, &project).unwrap_err().contains("maximum of 4"));
    assert!(admit(&sized("2", "5"), Some(&sized("1", "5")), &project).is_ok());
    assert!(admit(&sized("1", "6"), Some(&sized("1", "5")), &project).is_err());
}

#[test]
fn a_profile_that_is_absent_broken_or_for_nodes_is_refused_by_name() {
    let valid = project(&[]).profile.unwrap();
    let for_nodes = with(valid.clone(), "/spec/scheduling", json!({"type": "Node"}));
    let broken = with(valid, "/spec/identifiers/0/minCount", json!("few"));
    for (profile, cause) in [(None, "not a hardware profile"), (Some(for_nodes), "picks nodes"), (Some(broken), "few")]
    {
        let error = admit(&profiled(notebook()), None, &Project { profile, ..project(&["default"]) }).unwrap_err();
        assert!(error.contains("gpus") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_child_follows_its_workbench_only_while_no_pod_is_ready() {
    let bare = json!({"spec": {"template": {}}});
    let in_queue = |name: &str| json!({"metadata": {"labels": {QUEUE: name}}});
    let mut first = bare.clone();
    children::inherit_labels(&mut first, None, Some(&in_queue("train")));
    for (ready, queue) in [(1, "train"), (0, "serve")] {
        let (mut set, old) = (bare.clone(), with(first.clone(), "/status/readyReplicas", ready.into()));
        children::inherit_labels(&mut set, Some(&old), Some(&in_queue("serve")));
        assert_eq!([label(&set, QUEUE), label(&set["spec"]["template"], QUEUE)], [Some(queue); 2]);
    }
}
