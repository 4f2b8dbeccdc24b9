//! The defaults and bounds that a LimitRange puts on pods.

use std::collections::BTreeMap;

use berth_api::problem::{FieldPath, Problems};
use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::Amounts;
use super::requests::{PodResources, Requirements, fill};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LimitRangeDigest {
    pub(super) name: String,
    containers: Vec<Item>,
    pods: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
struct Item {
    min: Amounts,
    max: Amounts,
    max_ratio: Amounts,
    defaults: Requirements,
}

impl LimitRangeDigest {
    /// What cannot be read is left out, and named in `problems`.
    pub(crate) fn read(range: &LimitRange, problems: &mut Problems) -> Self {
        let mut bounds = Self { name: range.metadata.name.clone().unwrap_or_default(), ..Self::default() };
        for (index, item) in range.spec.iter().flat_map(|spec| &spec.limits).enumerate() {
            let read = Item::read(item, &FieldPath::new("spec.limits").at(index), problems);
            match item.type_.as_str() {
                "Container" => bounds.containers.push(read),
                "Pod" => bounds.pods.push(read),
                _ => {}
            }
        }
        bounds
    }

    pub(super) fn supply_defaults(&self, pod: &mut PodResources) {
        for container in &mut pod.containers {
            // Within one LimitRange, the last item that has a default wins.
            for item in self.containers.iter().rev() {
                fill(&mut container.needs.limits, &item.defaults.limits);
                fill(&mut container.needs.requests, &item.defaults.requests);
            }
        }
    }

    pub(super) fn has_default_limit(&self, resource: &str) -> bool {
        self.containers.iter().any(|item| item.defaults.limits.contains_key(resource))
    }

    pub(super) fn has_default_request(&self, resource: &str) -> bool {
        self.containers.iter().any(|item| item.defaults.requests.contains_key(resource))
    }

    pub(super) fn violations(&self, pod: &PodResources) -> Vec<String> {
        let mut found = Vec::new();
        let mut check = |subject: &str, item: &Item, needs| {
            found.extend(
                item.violations(needs)
                    .iter()
                    .map(|violation| format!("{subject} {violation} in LimitRange {}", self.name)),
            );
        };
        for item in &self.containers {
            pod.containers.iter().for_each(|c| check(&format!("container {}", c.name), item, c.needs.clone()));
        }
        for item in &self.pods {
            check(
                "the pod",
                item,
                Requirements { requests: pod.total(|n| &n.requests), limits: pod.total(|n| &n.limits) },
            );
        }
        found
    }
}

impl Item {
    fn read(item: &LimitRangeItem, path: &FieldPath, problems: &mut Problems) -> Self {
        let mut read = |name, written: &Option<BTreeMap<String, Quantity>>| -> Amounts {
            let parsed = written.iter().flatten().filter_map(|(resource, quantity)| {
                let exact =
                    quantity.0.parse().map_err(|why| problems.invalid(path.field(name).at(resource), quantity, why));
                Some((resource.clone(), exact.ok()?))
            });
            parsed.collect()
        };
        let (min, max) = (read("min", &item.min), read("max", &item.max));
        let mut defaults = Requirements {
            limits: read("default", &item.default),
            requests: read("defaultRequest", &item.default_request),
        };
        // The API server fills in these defaults. A LimitRange that was read from a file still lacks them.
        fill(&mut defaults.limits, &max);
        fill(&mut defaults.requests, defaults.limits.iter().chain(&min));
        Self { min, max, max_ratio: read("maxLimitRequestRatio", &item.max_limit_request_ratio), defaults }
    }

    fn violations(&self, Requirements { requests, limits }: Requirements) -> Vec<String> {
        let mut found = Vec::new();
        for (resource, min) in &self.min {
            found.extend(match (requests.get(resource), limits.get(resource)) {
                (None, _) => Some(format!("requests no {resource}, though there is a minimum of {min}")),
                (Some(request), _) if request < min => {
                    Some(format!("requests {request} {resource}, below the minimum of {min}"))
                }
                (_, Some(limit)) if limit < min => {
                    Some(format!("limits {resource} to {limit}, below the minimum of {min}"))
                }
                _ => None,
            });
        }
        for (resource, max) in &self.max {
            found.extend(match (requests.get(resource), limits.get(resource)) {
                (Some(request), _) if request > max => {
                    Some(format!("requests {request} {resource}, above the maximum of {max}"))
                }
                (_, Some(limit)) if limit > max => {
                    Some(format!("limits {resource} to {limit}, above the maximum of {max}"))
                }
                (_, None) => Some(format!("sets no limit for {resource}, though there is a maximum of {max}")),
                _ => None,
            });
        }
        for (resource, ratio) in &self.max_ratio {
            let given = |amounts: &Amounts| amounts.get(resource).copied().filter(|amount| !amount.is_zero());
            if given(&requests)
                .zip(given(&limits))
                .is_none_or(|(request, limit)| limit > request.saturating_mul(*ratio))
            {
                found.push(format!("needs a request and a limit for {resource} within the maximum ratio of {ratio}"));
            }
        }
        found
    }
}
