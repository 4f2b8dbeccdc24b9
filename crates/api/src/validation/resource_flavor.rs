//! Rules for a ResourceFlavor, and for taints and tolerations.

use super::{ValidationRules, check_text, duplicates};
use crate::capacity::FlavorAnnotations;
use crate::problem::{FieldPath, Problems};
use crate::resources::{ResourceFlavor, Taint, Toleration};
use crate::{names, selector};

pub(super) fn check(
    flavor: &ResourceFlavor,
    old: Option<&ResourceFlavor>,
    _: ValidationRules,
    problems: &mut Problems,
) {
    let (spec, path) = (&flavor.spec, FieldPath::new("spec"));
    FlavorAnnotations::read(&flavor.metadata, problems);
    problems.append(selector::validate_labels(&spec.node_labels, &path.field("nodeLabels")));
    check_taints(&spec.node_taints, &path.field("nodeTaints"), problems);
    check_tolerations(&spec.tolerations, &path.field("tolerations"), problems);
    if spec.topology_name.is_some() && spec.node_labels.is_empty() {
        problems.add(path.field("nodeLabels"), "needs at least one label, since topologyName is set");
    }
    let Some(old) = old.map(|old| &old.spec).filter(|old| old.topology_name.is_some()) else { return };
    let why = "cannot be changed once the flavor has a topology; make a new flavor";
    if spec.topology_name != old.topology_name {
        problems.invalid(path.field("topologyName"), &spec.topology_name, why);
    }
    if spec.node_labels != old.node_labels {
        problems.invalid(path.field("nodeLabels"), &spec.node_labels, why);
    }
    if spec.tolerations != old.tolerations {
        problems.invalid(path.field("tolerations"), &spec.tolerations, why);
    }
}

fn check_taints(taints: &[Taint], path: &FieldPath, problems: &mut Problems) {
    for (index, taint) in taints.iter().enumerate() {
        let path = path.at(index);
        check_text(names::qualified_name, &taint.key, path.field("key"), problems);
        check_text(names::label_value, taint.value.as_deref().unwrap_or_default(), path.field("value"), problems);
        check_text(effect, &taint.effect, path.field("effect"), problems);
    }
    for (index, (key, _)) in duplicates(taints.iter().map(|taint| (&taint.key, &taint.effect))) {
        problems.invalid(path.at(index).field("key"), key, "is listed more than once with the same effect");
    }
}

pub(super) fn check_tolerations(tolerations: &[Toleration], path: &FieldPath, problems: &mut Problems) {
    for (index, toleration) in tolerations.iter().enumerate() {
        let (path, operator) = (path.at(index), toleration.operator.as_deref());
        match toleration.key.as_deref() {
            None if operator != Some("Exists") => {
                problems.add(path.field("key"), "is required unless the operator is Exists")
            }
            None | Some("") => {}
            Some(key) => check_text(names::qualified_name, key, path.field("key"), problems),
        }
        match (operator, &toleration.value) {
            (None | Some("Equal"), _) | (Some("Exists"), None) => {}
            (Some("Exists"), Some(value)) => {
                problems.invalid(path.field("value"), value, "must be left out for the operator Exists");
            }
            (Some(other), _) => problems.invalid(path.field("operator"), other, "is not one of Equal, Exists"),
        }
        if let Some(name) = &toleration.effect {
            check_text(effect, name, path.field("effect"), problems);
        }
        if let Some(seconds) = &toleration.toleration_seconds
            && toleration.effect.as_deref() != Some("NoExecute")
        {
            problems.invalid(path.field("tolerationSeconds"), seconds, "needs the effect NoExecute");
        }
    }
}

fn effect(name: &str) -> Result<(), &'static str> {
    match name {
        "NoSchedule" | "PreferNoSchedule" | "NoExecute" => Ok(()),
        _ => Err("is not one of NoSchedule, PreferNoSchedule, NoExecute"),
    }
}
