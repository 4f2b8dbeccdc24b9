//! OpenShift AI's hardware profiles. Each names a queue and a priority class, and gives defaults and bounds for
//! resources.

use berth_api::json::{amount, annotation, at, escape_key, field_path, items, name_of, put, text};
use berth_api::problem::Problems;
use serde_json::Value;

/// On an object that uses a hardware profile.
pub const NAME_ANNOTATION: &str = "opendatahub.io/hardware-profile-name";
const NAMESPACE_ANNOTATION: &str = "opendatahub.io/hardware-profile-namespace";

#[derive(Clone, Copy)]
pub struct HardwareProfile<'a>(pub &'a Value);

/// The namespace and the name of the profile that an object uses. The namespace is None if the object names none.
pub fn referenced_by(object: &Value) -> Option<(Option<&str>, &str)> {
    let given = |key| annotation(object, key).filter(|name| !name.is_empty());
    Some((given(NAMESPACE_ANNOTATION), given(NAME_ANNOTATION)?))
}

impl<'a> HardwareProfile<'a> {
    pub fn name(self) -> &'a str {
        name_of(self.0)
    }

    /// Whether the profile selects nodes directly instead of naming a queue.
    pub fn is_for_nodes(self) -> bool {
        self.0["spec"]["scheduling"]["type"] == "Node"
    }

    pub fn is_disabled(self) -> bool {
        annotation(self.0, "opendatahub.io/disabled").is_some_and(|flag| flag != "false")
    }

    pub fn queue(self) -> Option<&'a str> {
        self.kueue_field("localQueueName")
    }

    /// OpenShift AI's dashboard writes the string `None` for no priority class.
    pub(super) fn priority_class(self) -> Option<&'a str> {
        self.kueue_field("priorityClass").filter(|name| *name != "None")
    }

    fn kueue_field(self, field: &str) -> Option<&'a str> {
        let scheduling = &self.0["spec"]["scheduling"];
        text(&scheduling["kueue"][field]).filter(|_| scheduling["type"] == "Queue")
    }

    fn identifiers(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        items(&self.0["spec"]["identifiers"]).filter_map(|entry| Some((text(&entry["identifier"])?, entry)))
    }

    /// Gives the container at this pointer the requests and limits that it lacks.
    pub(super) fn fill(self, object: &mut Value, container: &str) {
        for (resource, counts) in self.identifiers() {
            let [request, limit] = resource_pointers(container, resource);
            let (default, max) = (amount(&counts["defaultCount"]), amount(at(object, &limit)));
            // Kubernetes wants a device's request and limit to be equal, and no request above its limit.
            let fitting = if resource.contains('/') { max.or(default) } else { default.into_iter().chain(max).min() };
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
            let (min, max) = (amount(&counts["minCount"]), amount(&counts["maxCount"]));
            for (part, pointer) in ["requests", "limits"].into_iter().zip(resource_pointers(container, resource)) {
                let (path, written) =
                    (field_path(container).field("resources").field(part).at(resource), at(object, &pointer));
                let why = match (amount(written), min, max) {
                    (None, ..) if written.is_null() => continue,
                    (None, ..) => berth_api::quantity::QuantityError.to_string(),
                    (Some(given), Some(min), _) if given < min => {
                        format!(
                            "is below the minimum of {min} in hardware profile {name}; ask for more, or pick another profile"
                        )
                    }
                    (Some(given), _, Some(max)) if given > max => {
                        format!(
                            "is above the maximum of {max} in hardware profile {name}; ask for less, or pick another profile"
                        )
                    }
                    _ => continue,
                };
                problems.invalid(path, written, why);
            }
        }
    }

    /// Describes the profile's first count that is not a quantity, if there is one.
    pub(super) fn invalid_count(self) -> Option<String> {
        self.identifiers().find_map(|(resource, counts)| {
            let mut fields = ["minCount", "defaultCount", "maxCount"].into_iter();
            let field = fields.find(|field| !counts[field].is_null() && amount(&counts[field]).is_none())?;
            Some(format!("{field} of {resource:?} is {}, which is not a quantity", counts[field]))
        })
    }
}

fn resource_pointers(container: &str, resource: &str) -> [String; 2] {
    ["requests", "limits"].map(|part| format!("{container}/resources/{part}/{}", escape_key(resource)))
}
