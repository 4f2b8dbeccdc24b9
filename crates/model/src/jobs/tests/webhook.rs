use super::*;

const MANAGED: NamespacePolicy = NamespacePolicy { is_managed: true, has_default_queue: false };
const WITH_DEFAULT: NamespacePolicy = NamespacePolicy { has_default_queue: true, ..MANAGED };
const NOTHING: [&str; 0] = [];

fn running(changes: Value) -> Value {
    patched(&job(changes), json!({"spec": {"suspend": false}}))
}

/// The queue label and the suspend flag of a new Job.
fn defaulted(queue: Option<&str>, namespace_policy: NamespacePolicy, settings: &Settings) -> Value {
    let mut job = running(labelled(keys::QUEUE, queue));
    default_job(&KIND, (&mut job, None), (namespace_policy, false), settings);
    json!([label(&job, keys::QUEUE), job["spec"]["suspend"]])
}

fn refused(job: &Value, old: Option<&Value>, namespace_policy: NamespacePolicy) -> Vec<String> {
    let problems = validate_job(&KIND, job, old, namespace_policy, &Settings::default());
    problems.iter().map(|problem| problem.path.to_string()).collect()
}

fn create(changes: Value) -> Vec<String> {
    refused(&job(changes), None, MANAGED)
}

fn update(old: &Value, changes: Value) -> Vec<String> {
    refused(&patched(old, changes), Some(old), MANAGED)
}

#[test]
fn a_job_is_suspended_if_it_names_a_queue_or_there_is_a_default_one() {
    let settings = Settings::default();
    assert_eq!(defaulted(Some("main"), WITH_DEFAULT, &settings), json!(["main", true]));
    assert_eq!(defaulted(None, WITH_DEFAULT, &settings), json!(["default", true]));
    assert_eq!(defaulted(None, MANAGED, &settings), json!([null, false]));
}

#[test]
fn jobs_without_a_queue_can_be_held_but_only_in_managed_namespaces() {
    let settings = Settings { manage_jobs_without_queue_name: true, ..Settings::default() };
    assert_eq!(defaulted(None, MANAGED, &settings), json!([null, true]));
    assert_eq!(defaulted(None, NamespacePolicy { is_managed: false, ..WITH_DEFAULT }, &settings), json!([null, false]));
}

#[test]
fn the_minimum_parallelism_must_be_below_the_number_of_pods() {
    assert_eq!(create(annotated(MIN_PARALLELISM, "3")), NOTHING);
    for bad in ["0", "4", "half", "4294967297"] {
        assert_eq!(create(annotated(MIN_PARALLELISM, bad)), [format!("metadata.annotations[{MIN_PARALLELISM}]")]);
    }
}

#[test]
fn completions_follow_parallelism_only_in_an_indexed_job_where_they_are_equal() {
    let follows = |spec| create(patched(&annotated(COMPLETIONS_FOLLOW, "true"), json!({"spec": spec})));
    assert_eq!(follows(json!({"completionMode": "Indexed"})), NOTHING);
    assert_eq!(follows(json!({"completionMode": "Indexed", "completions": 5})), ["spec.completions"]);
    assert_eq!(follows(json!({})), [format!("metadata.annotations[{COMPLETIONS_FOLLOW}]")]);
}

#[test]
fn queue_time_limit_and_a_first_priority_class_are_fixed_while_a_job_runs() {
    for key in [keys::QUEUE, keys::TIME_LIMIT, keys::PRIORITY_CLASS] {
        assert_eq!(update(&job(json!({})), labelled(key, "7")), NOTHING);
        assert_eq!(update(&running(json!({})), labelled(key, "7")), [format!("metadata.labels[{key}]")]);
    }
}

#[test]
fn a_priority_class_can_be_replaced_but_not_removed() {
    let old = running(labelled(keys::PRIORITY_CLASS, "low"));
    assert_eq!(update(&old, labelled(keys::PRIORITY_CLASS, "high")), NOTHING);
    assert_eq!(update(&old, labelled(keys::PRIORITY_CLASS, Value::Null)).len(), 1);
}

#[test]
fn a_job_cannot_leave_the_queues_where_there_is_a_default_one() {
    let (old, new) = (job(json!({})), job(labelled(keys::QUEUE, Value::Null)));
    assert_eq!(refused(&new, Some(&old), MANAGED), NOTHING);
    assert_eq!(refused(&new, Some(&old), WITH_DEFAULT).len(), 1);
}

#[test]
fn a_job_that_may_shrink_is_resized_only_while_suspended() {
    let shrink = json!({"spec": {"parallelism": 2, "suspend": false}});
    assert_eq!(update(&job(annotated(MIN_PARALLELISM, "2")), shrink.clone()), NOTHING);
    assert_eq!(update(&running(annotated(MIN_PARALLELISM, "2")), shrink), ["spec.parallelism"]);
}

#[test]
fn an_old_problem_does_not_block_other_changes() {
    let old = job(labelled(keys::TIME_LIMIT, "2h"));
    assert_eq!(update(&old, annotated("note", "harmless")), NOTHING);
    assert_eq!(update(&old, labelled(keys::TIME_LIMIT, "3h")).len(), 1);
}
