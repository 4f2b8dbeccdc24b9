//! Pod, alone or in a group.

use berth_api::json::{
    annotation, annotation_or_label, annotation_path, label, label_path, parse_positive, put_annotation, put_gate,
    put_item, put_label,
};
use berth_api::problem::Problems;
use berth_api::resources::DEFAULT_POD_SET_NAME;
use berth_api::validation::ValidationRules;
use berth_api::{keys, names};
use serde_json::Value;

use crate::jobs::pods::{GROUP_NAME, GROUP_SIZE, INDEX_SOURCE, RETRIABLE, ROLE, role_hash};
use crate::jobs::{ACTIVE_DEADLINE, JobChange, JobKind, JobReader, PodSetSource, SuspendMode};

const INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";

pub(in crate::jobs) const KIND: JobKind = JobKind {
    framework: "pod",
    kind: "Pod",
    plural: "pods",
    suspend_mode: SuspendMode::SchedulingGate,
    deadline: ACTIVE_DEADLINE,
    pod_sets,
    prepare,
    validate,
    short_name: Some("po"),
    needs_status_patches: true,
    ..JobKind::DEFAULTS
};

fn pod_sets<'a>(reader: &mut JobReader<'a>) -> Vec<PodSetSource<'a>> {
    let pod = reader.job;
    let role = annotation_or_label(pod, GROUP_NAME)
        .map(|_| annotation(pod, ROLE).map_or_else(|| role_hash(&pod["spec"]), str::to_owned));
    let pods = reader.pod_set(role.as_deref().unwrap_or(DEFAULT_POD_SET_NAME), String::new(), 1);
    vec![PodSetSource { omits_metadata: true, ..pods.indexed_by(INDEX) }]
}

fn prepare(pod: &mut Value, rules: ValidationRules) {
    if annotation(pod, keys::SUSPENDING_PARENT).is_none() {
        put_label(pod, "", keys::MANAGED, "true");
        put_item(pod, "/metadata/finalizers", keys::MANAGED.into());
    }
    put_gate(pod, "", keys::ADMISSION_GATE);
    // A gate cannot be added later, once it is known whether the pod gets a topology assignment. So every pod gets the
    // gate now.
    if rules.topology_aware_scheduling {
        put_gate(pod, "", keys::TOPOLOGY_GATE);
        if let Some(index) = annotation(pod, INDEX_SOURCE).map(|key| label(pod, key).unwrap_or_default().to_owned()) {
            put_label(pod, "", INDEX, &index);
        }
    }
    if annotation(pod, ROLE).is_none() {
        put_annotation(pod, "", ROLE, &role_hash(&pod["spec"]));
    }
}

fn validate(&JobChange { job: pod, old, .. }: &JobChange, problems: &mut Problems) {
    if let Some(managed) = label(pod, keys::MANAGED).filter(|managed| *managed != "true") {
        problems.invalid(label_path(keys::MANAGED), managed, "can only be \"true\"; leave this label to Berth");
    }
    let (group, size) =
        (annotation_or_label(pod, GROUP_NAME).filter(|(_, name)| !name.is_empty()), annotation(pod, GROUP_SIZE));
    if let Some(size) = size.filter(|size| parse_positive(size).is_none()) {
        problems.invalid(annotation_path(GROUP_SIZE), size, "must be a whole number above 0");
    }
    let old_group = old.and_then(|old| annotation_or_label(old, GROUP_NAME)).filter(|(_, name)| !name.is_empty());
    if let Some((path, _)) = old_group.filter(|(_, before)| group.as_ref().is_none_or(|(_, name)| name != before)) {
        problems.add(path, "cannot change; make a new pod");
    }
    let Some((path, name)) = group else {
        size.inspect(|_| problems.add(label_path(GROUP_NAME), format_args!("is required together with {GROUP_SIZE}")));
        return;
    };
    if let Err(why) = names::dns_subdomain(name) {
        problems.invalid(path, name, why);
    }
    if size.is_none() {
        problems.add(annotation_path(GROUP_SIZE), "is required in a group; give the number of its pods");
    }
    if let Some((path, prebuilt)) =
        annotation_or_label(pod, keys::PREBUILT_WORKLOAD).filter(|(_, prebuilt)| *prebuilt != name)
    {
        problems.invalid(path, prebuilt, format_args!("must be the name of the group, {name}"));
    }
    let is_final = |pod| annotation(pod, RETRIABLE) == Some("false");
    if old.is_some_and(is_final) && !is_final(pod) {
        problems.add(annotation_path(RETRIABLE), "cannot change once it is \"false\"");
    }
}
