//! What a pod made from a template will request, in the order in which Kubernetes works it out.

use berth_api::json::items_mut;
use berth_api::problem::{FieldPath, Problems};
use berth_api::quantity::ExactQuantity;
use serde_json::Value;

use super::limit_range::LimitRangeDigest;
use super::{Amounts, amounts, field};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodResources {
    /// Init containers first.
    pub(super) containers: Vec<Container>,
    pub(super) pod_level: Requirements,
    overhead: Amounts,
    pub(crate) runtime_class: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Container {
    pub(super) name: String,
    role: Role,
    pub(super) needs: Requirements,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// Runs to completion before the next container starts.
    Init,
    /// An init container with `restartPolicy: Always`, which keeps running.
    Sidecar,
    Main,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Requirements {
    pub(super) requests: Amounts,
    pub(super) limits: Amounts,
}

impl Requirements {
    fn read(owner: &Value, path: &FieldPath, problems: &mut Problems) -> Self {
        let Some(resources) = owner.get("resources") else { return Self::default() };
        let path = path.field("resources");
        Self {
            requests: amounts(resources, "requests", &path, problems),
            limits: amounts(resources, "limits", &path, problems),
        }
    }
}

/// Adds the entries whose resource is not there yet.
pub(super) fn fill<'a>(amounts: &mut Amounts, defaults: impl IntoIterator<Item = (&'a String, &'a ExactQuantity)>) {
    for (resource, amount) in defaults {
        if !amounts.contains_key(resource) {
            amounts.insert(resource.clone(), *amount);
        }
    }
}

pub(super) fn add(sum: &mut Amounts, more: &Amounts) {
    for (resource, amount) in more {
        sum.entry(resource.clone()).and_modify(|sum| *sum = sum.saturating_add(*amount)).or_insert(*amount);
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (resource, amount) in other {
        peak.entry(resource).and_modify(|peak| *peak = amount.max(*peak)).or_insert(amount);
    }
}

fn can_be_overcommitted(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory")
}

fn is_pod_level(resource: &str) -> bool {
    can_be_overcommitted(resource) || resource.starts_with("hugepages-")
}

impl PodResources {
    pub(super) fn read(spec: &Value, path: &FieldPath, problems: &mut Problems) -> Self {
        let mut containers = Vec::new();
        for (list, role) in [("initContainers", Role::Init), ("containers", Role::Main)] {
            for (index, container) in spec[list].as_array().into_iter().flatten().enumerate() {
                let is_sidecar = role == Role::Init && container["restartPolicy"] == "Always";
                containers.push(Container {
                    name: container["name"].as_str().unwrap_or_default().to_owned(),
                    role: if is_sidecar { Role::Sidecar } else { role },
                    needs: Requirements::read(container, &path.field(list).at(index), problems),
                });
            }
        }
        containers.shrink_to_fit();
        let mut pod = Self {
            containers,
            pod_level: Requirements::read(spec, path, problems),
            overhead: amounts(spec, "overhead", path, problems),
            runtime_class: field(spec, "runtimeClassName", path, problems),
        };
        pod.default_requests();
        pod
    }

    /// Defaults requests to limits. The API server does this before it applies any LimitRange.
    fn default_requests(&mut self) {
        for Container { needs, .. } in &mut self.containers {
            fill(&mut needs.requests, &needs.limits);
        }
        if !self.pod_level.limits.is_empty() {
            let of_containers = self.peak(|needs| &needs.requests);
            let Requirements { requests, limits } = &mut self.pod_level;
            fill(requests, of_containers.iter().filter(|(resource, _)| can_be_overcommitted(resource)));
            fill(requests, &*limits);
        }
    }

    /// The most that the containers need at any one time.
    fn peak(&self, side: impl Fn(&Requirements) -> &Amounts) -> Amounts {
        let (mut long_running, mut peak) = (Amounts::new(), Amounts::new());
        for container in &self.containers {
            if container.role == Role::Init {
                let mut while_it_runs = long_running.clone();
                add(&mut while_it_runs, side(&container.needs));
                raise(&mut peak, while_it_runs);
            } else {
                add(&mut long_running, side(&container.needs));
            }
        }
        raise(&mut long_running, peak);
        long_running
    }

    /// The requests or limits of the whole pod, without overhead. Pod-level resources override those of the containers.
    pub(super) fn total(&self, side: impl Fn(&Requirements) -> &Amounts) -> Amounts {
        let mut total = self.peak(&side);
        let pod_level = side(&self.pod_level).iter().filter(|(resource, _)| is_pod_level(resource));
        total.extend(pod_level.map(|(resource, amount)| (resource.clone(), *amount)));
        total
    }

    /// The pod's requests in a namespace with these LimitRanges, or why Kubernetes would refuse the pod.
    pub(crate) fn requests(
        &self,
        ranges: &[&LimitRangeDigest],
        class_overhead: Option<&Amounts>,
    ) -> Result<Amounts, Vec<String>> {
        let defaulted = (!ranges.is_empty()).then(|| {
            let mut pod = self.clone();
            ranges.iter().for_each(|range| range.supply_defaults(&mut pod));
            pod
        });
        let pod = defaulted.as_ref().unwrap_or(self);
        let mut violations: Vec<_> = ranges.iter().flat_map(|range| range.violations(pod)).collect();
        if violations.is_empty() {
            violations.extend(self.requests_above_limits(pod, ranges));
            violations.extend(self.defaults_above_pod_level(pod, ranges));
        }
        if violations.is_empty() { Ok(pod.with_overhead(class_overhead)) } else { Err(violations) }
    }

    pub(super) fn with_overhead(&self, of_class: Option<&Amounts>) -> Amounts {
        let mut requests = self.total(|needs| &needs.requests);
        add(&mut requests, self.overhead_or(of_class));
        requests
    }

    pub(super) fn overhead_or<'a>(&'a self, of_class: Option<&'a Amounts>) -> &'a Amounts {
        of_class.filter(|_| self.overhead.is_empty()).unwrap_or(&self.overhead)
    }

    pub(super) fn has_the_same_overhead_as(&self, other: &Self) -> bool {
        (&self.overhead, &self.runtime_class) == (&other.overhead, &other.runtime_class)
    }

    /// Whether both have the same pod-level `resources`.
    pub(crate) fn has_the_same_pod_level_as(&self, other: &Self) -> bool {
        self.pod_level == other.pod_level
    }

    /// Raises a container's requests to what its status reports. A container that is being resized down keeps its old
    /// resources until the kubelet has applied the change.
    pub(super) fn raise(&mut self, container: &str, held: Amounts) {
        if let Some(container) = self.containers.iter_mut().find(|known| known.name == container) {
            raise(&mut container.needs.requests, held);
        }
    }

    /// The names of the resources that its containers request.
    pub(crate) fn named(&self) -> impl Iterator<Item = &String> {
        self.containers.iter().flat_map(|container| container.needs.requests.keys())
    }

    /// Finds LimitRange defaults that exceed the pod-level resources. The API server checks a template's containers
    /// against those, but the defaults are added only when a pod is created.
    fn defaults_above_pod_level(&self, defaulted: &Self, ranges: &[&LimitRangeDigest]) -> Vec<String> {
        let mut found = Vec::new();
        let mut check = |side: &str,
                         resource: &str,
                         needed: Option<&ExactQuantity>,
                         written: Option<&ExactQuantity>,
                         pod_level: &ExactQuantity| {
            if let Some(needed) = needed.filter(|needed| *needed > pod_level && Some(*needed) != written)
                && let Some(range) = ranges.iter().find(|range| range.has_default_request(resource))
            {
                found.push(format!(
                    "the defaults of LimitRange {} give its containers a {side} of {needed} {resource}, above the \
                     pod's own {pod_level}",
                    range.name
                ));
            }
        };
        for (resource, pod_level) in &self.pod_level.requests {
            let [needed, written] = [defaulted, self].map(|pod| pod.peak(|needs| &needs.requests));
            check("request", resource, needed.get(resource), written.get(resource), pod_level);
        }
        for (resource, pod_level) in &self.pod_level.limits {
            for (needed, written) in defaulted.containers.iter().zip(&self.containers) {
                if written.role == Role::Main {
                    check(
                        "limit",
                        resource,
                        needed.needs.limits.get(resource),
                        written.needs.limits.get(resource),
                        pod_level,
                    );
                }
            }
        }
        found
    }

    fn requests_above_limits(&self, defaulted: &Self, ranges: &[&LimitRangeDigest]) -> Vec<String> {
        let containers = self.containers.iter().zip(&defaulted.containers);
        let all = containers.map(|(written, defaulted)| (Some(&written.name), &written.needs, &defaulted.needs));
        let mut found = Vec::new();
        for (container, written, needs) in all.chain([(None, &self.pod_level, &self.pod_level)]) {
            for (resource, request) in &needs.requests {
                let Some(limit) = needs.limits.get(resource).filter(|limit| request > limit) else { continue };
                let supplier = ranges.iter().find(|range| range.has_default_limit(resource));
                let origin = supplier.filter(|_| !written.limits.contains_key(resource));
                let origin =
                    origin.map(|range| format!(", the default of LimitRange {}", range.name)).unwrap_or_default();
                let subject = container.map_or_else(|| "the pod".to_owned(), |name| format!("container {name}"));
                found.push(format!("{subject} requests {request} {resource}, above its limit of {limit}{origin}"));
            }
        }
        found
    }
}

/// In a container or a pod spec, gives each resource that has a limit and no request a request equal to the limit.
pub(crate) fn default_requests_to_limits(owner: &mut Value) {
    let Some(resources) = owner.get_mut("resources").filter(|resources| resources["limits"].is_object()) else {
        return;
    };
    let lists = ["limits", "requests"].into_iter().filter_map(|list| resources[list].as_object().cloned());
    resources["requests"] = lists.flatten().collect();
}

/// Defaults the requests of all containers of a pod or a template, as the API server does when it creates a pod.
pub fn default_container_requests(pod: &mut Value) {
    for list in ["/spec/containers", "/spec/initContainers"] {
        items_mut(pod, list).for_each(default_requests_to_limits);
    }
}
