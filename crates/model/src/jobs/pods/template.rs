//! Webhook helpers for the pod templates of pod parents.

use berth_api::json::{at, field_path, label, put_annotation, put_label};
use berth_api::keys;
use berth_api::problem::Problems;
use serde_json::Value;

use super::role::shape;
use crate::pod::PodTemplate;

/// Annotates a template, so that the pod webhook gates its pods when they are created.
pub(in crate::jobs) fn mark_template(job: &mut Value, template: &str, framework: &str) {
    put_annotation(job, template, keys::SUSPENDING_PARENT, framework);
}

pub(in crate::jobs) fn copy_labels_to_template(job: &mut Value, template: &str) {
    for key in [keys::QUEUE, keys::PRIORITY_CLASS] {
        if let Some(value) = label(job, key).filter(|value| !value.is_empty()).map(str::to_owned) {
            put_label(job, template, key, &value);
        }
    }
}

/// Refuses changes to a template's requests or scheduling constraints, because new pods run under the Workload that was
/// created for the first pods.
pub(in crate::jobs) fn check_shape_is_unchanged(versions: [&Value; 2], template: &str, problems: &mut Problems) {
    const WHY: &str =
        "cannot change in a queued set, since its quota was reserved for the present value; create a new set";
    let (path, templates) = (field_path(template).field("spec"), versions.map(|job| at(job, template)));
    let [before, after] = templates.map(|template| shape(&template["spec"]));
    let fields = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    let changed = std::collections::BTreeSet::from_iter(fields.filter(|field| before[*field] != after[*field]));
    for field in &changed {
        let part = if field.ends_with("ontainers") { "the requests and ports " } else { "" };
        problems.add(path.field(field), format_args!("{part}{WHY}"));
    }
    // A limit stands in for a missing request.
    if let [Ok(before), Ok(after)] = templates.map(|template| PodTemplate::read(template, &path))
        && changed.is_empty()
        && !before.asks_the_same_as(&after)
    {
        problems.add(path.field("containers"), format_args!("a limit without a request {WHY}"));
    }
}
