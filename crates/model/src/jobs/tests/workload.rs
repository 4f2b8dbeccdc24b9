use super::*;

#[test]
fn a_workload_is_named_after_a_hash_of_kind_group_name_and_uid() {
    assert_eq!(workload(&job(json!({}))).metadata.name.unwrap(), "job-train-199b9");
}

#[test]
fn a_long_name_is_cut_to_fit() {
    assert_eq!(workload(&job(json!({"metadata": {"name": "n".repeat(253)}}))).metadata.name.unwrap().len(), 253);
}

#[test]
fn a_workload_asks_for_no_more_pods_than_completions() {
    assert_eq!(workload(&job(json!({"spec": {"completions": 2}}))).spec.pod_sets[0].count, 2);
    assert_eq!(workload(&job(json!({"spec": {"completions": null}}))).spec.pod_sets[0].count, 4);
}

#[test]
fn a_workload_keeps_only_the_job_controllers_label_that_kueue_keeps() {
    let labels = &workload(&job(json!({}))).spec.pod_sets[0].template["metadata"]["labels"];
    assert_eq!(*labels, json!({"batch.kubernetes.io/job-name": "train"}));
}

#[test]
fn only_chosen_labels_and_annotations_are_copied() {
    let settings = crate::config::from_value(json!({"integrations": {"labelKeysToCopy": ["cost"]}})).unwrap().settings;
    let annotations = json!({"provreq.kueue.x-k8s.io/ttl": "60", "note": "private"});
    let job = job(json!({"metadata": {"labels": {"cost": "lab", "app": "x"}, "annotations": annotations}}));
    let metadata =
        workload_for(&KIND, (&job, 0), Priority::default(), &Catalog::new(settings.into())).unwrap().metadata;
    assert_eq!(json!(metadata.labels), json!({"cost": "lab", keys::JOB_UID: "1234"}));
    assert_eq!(json!(metadata.annotations), json!({"provreq.kueue.x-k8s.io/ttl": "60"}));
}

#[test]
fn a_waiting_job_outgrows_its_workload_by_what_affects_admission() {
    let matches = |changes| digest(&job(changes)).matches(&spec(&job(json!({}))), None);
    assert!(matches(annotated("note", "harmless")));
    assert!(!matches(json!({"spec": {"parallelism": 3}})));
    assert!(!matches(labelled(keys::TIME_LIMIT, "60")));
    assert!(!matches(in_pod(json!({"containers": [{"name": "other"}]}))));
    assert!(!matches(in_pod(json!({"nodeSelector": {"pool": "east"}}))));
    assert!(!matches(in_pod(json!({"tolerations": [{"operator": "Exists"}]}))));
}
