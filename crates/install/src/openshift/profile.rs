//! Hardware profiles: the queue, the priority and the amounts that one stands for.

use berth_api::json::{amount, annotation, at, escape_key, field_path, items, name_of, put, text};
use berth_api::problem::Problems;
use serde_json::Value;

/// On what uses a profile.
pub const NAME_ANNOTATION: &str = "opendatahub.io/hardware-profile-name";
pub(crate) const NAMESPACE_ANNOTATION: &str = "opendatahub.io/hardware-profile-namespace";

#[derive(Clone, Copy)]
pub struct HardwareProfile<'a>(pub &'a Value);

/// The namespace, unless it is the object's own, and the name of the profile that an object uses.
pub fn referenced_by(object: &Value) -> Option<(Option<&str>, &str)> {
    let given = |key| annotation(object, key).filter(|name| !name.is_empty());
    Some((given(NAMESPACE_ANNOTATION), given(NAME_ANNOTATION)?))
}

impl<'a> HardwareProfile<'a> {
    pub fn name(self) -> &'a str {
        name_of(self.0)
    }

    /// Whether it picks nodes by itself.
    pub fn is_for_nodes(self) -> bool {
        self.0["spec"]["scheduling"]["type"] == "Node"
    }

    pub fn is_disabled(self) -> bool {
        annotation(self.0, "opendatahub.io/disabled").is_some_and(|flag| flag != "false")
    }

    pub fn queue(self) -> Option<&'a str> {
        self.of_queueing("localQueueName")
    }

    /// The dashboard writes `None` for none.
    pub(super) fn priority_class(self) -> Option<&'a str> {
        self.of_queueing("priorityClass").filter(|name| *name != "None")
    }

    fn of_queueing(self, field: &str) -> Option<&'a str> {
        let scheduling = &self.0["spec"]["scheduling"];
        text(&scheduling["kueue"][field]).filter(|_| scheduling["type"] == "Queue")
    }

    fn identifiers(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        items(&self.0["spec"]["identifiers"]).filter_map(|own| Some((text(&own["identifier"])?, own)))
    }

    /// Gives the container at this pointer the requests and limits that it lacks.
    pub(super) fn fill(self, object: &mut Value, container: &str) {
        for (resource, counts) in self.identifiers() {
            let [request, limit] = places(container, resource);
            let (default, most) = (amount(&counts["defaultCount"]), amount(at(object, &limit)));
            // Kubernetes wants a device's request and limit to be equal, and no request above its limit.
            let fitting = if resource.contains('/') { most.or(default) } else { default.into_iter().chain(most).min() };
            if let Some(fitting) = fitting.filter(|_| at(object, &request).is_null()) {
                put(object, &request, fitting.to_string());
            }
            let requested = at(object, &request).clone();
            if at(object, &limit).is_null() && !requested.is_null() {
                put(object, &limit, requested);
            }
        }
    }

    pub(super) fn check(self, object: &Value, container: &str, problems: &mut Problems) {
        let name = self.name();
        for (resource, counts) in self.identifiers() {
            let (least, most) = (amount(&counts["minCount"]), amount(&counts["maxCount"]));
            for (part, place) in ["requests", "limits"].into_iter().zip(places(container, resource)) {
                let (path, written) =
                    (field_path(container).field("resources").field(part).at(resource), at(object, &place));
                let why = match (amount(written), least, most) {
                    (None, ..) if written.is_null() => continue,
                    (None, ..) => berth_api::quantity::QuantityError.to_string(),
                    (Some(own), Some(least), _) if own < least => {
                        format!(
                            "is below the minimum of {least} in hardware profile {name}; ask for more, or pick another profile"
                        )
                    }
                    (Some(own), _, Some(most)) if own > most => {
                        format!(
                            "is above the maximum of {most} in hardware profile {name}; ask for less, or pick another profile"
                        )
                    }
                    _ => continue,
                };
                problems.invalid(path, written, why);
            }
        }
    }

    /// The first of its counts that is no quantity, in words.
    pub(super) fn flaw(self) -> Option<String> {
        self.identifiers().find_map(|(resource, counts)| {
            let mut fields = ["minCount", "defaultCount", "maxCount"].into_iter();
            let field = fields.find(|field| !counts[field].is_null() && amount(&counts[field]).is_none())?;
            Some(format!("{field} of {resource:?} is {}, which is no quantity", counts[field]))
        })
    }
}

fn places(container: &str, resource: &str) -> [String; 2] {
    ["requests", "limits"].map(|part| format!("{container}/resources/{part}/{}", escape_key(resource)))
}
