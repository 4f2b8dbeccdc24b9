//! Resolves a job's priority from its priority classes.

use berth_api::resources::PriorityClassRef;
use berth_api::spelling::nearest;

use super::Catalog;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Priority {
    pub class: Option<PriorityClassRef>,
    pub value: i32,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("There is no {kind} {name}; {advice}")]
pub struct MissingClass {
    kind: &'static str,
    name: String,
    advice: String,
}

impl Catalog {
    /// Uses the job's WorkloadPriorityClass, or else its pods' PriorityClass, or else the cluster's default
    /// PriorityClass.
    pub fn priority(&self, workload_class: Option<&str>, pod_class: Option<&str>) -> Result<Priority, MissingClass> {
        let missing = |kind, name: &str, known: &mut dyn Iterator<Item = &String>| {
            let meant = nearest(name, known.map(String::as_str)).map(|meant| format!(" (did you mean {meant}?)"));
            let advice = format!("create it, or name another{}", meant.unwrap_or_default());
            MissingClass { kind, name: name.to_owned(), advice }
        };
        if let Some(name) = workload_class {
            let value = *self
                .workload_priorities
                .get(name)
                .ok_or_else(|| missing("WorkloadPriorityClass", name, &mut self.workload_priorities.keys()))?;
            return Ok(Priority { class: Some(PriorityClassRef::workload_priority_class(name)), value });
        }
        let class = match pod_class {
            Some(name) => Some(
                self.pod_priorities
                    .get_key_value(name)
                    .ok_or_else(|| missing("PriorityClass", name, &mut self.pod_priorities.keys()))?,
            ),
            None => {
                self.pod_priorities.iter().filter(|(_, (_, is_default))| *is_default).min_by_key(|(_, class)| class.0)
            }
        };
        let of_class =
            |(name, &(value, _))| Priority { class: Some(PriorityClassRef::pod_priority_class(name)), value };
        Ok(class.map(of_class).unwrap_or_default())
    }
}
