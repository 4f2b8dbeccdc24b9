//! Quota for devices that pods get through dynamic resource allocation.

use std::collections::BTreeMap;

use berth_api::config::{DeviceClassMapping, Gate};
use berth_engine::{Amount, Name};
use k8s_openapi::api::resource::v1::{DeviceClass, DeviceRequest, ResourceClaimTemplate};

use super::{Catalog, set, set_in};
use crate::pod::{self, Amounts, Claim};

pub const DEVICE_API: &str = "resource.k8s.io/v1";
/// Each DeviceClass can be requested as an extended resource under this prefix.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Why the devices of a pod cannot be counted. All but the first two name the object at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceError {
    GateOff,
    NoMappings,
    SharedClaim(String),
    NoTemplate(String),
    /// With the field that makes it so.
    Template(String, &'static str),
    UnmappedClass(String),
    PartitionedClass(String),
}

/// How many of each class a template asks for, or the field that leaves it open.
type Wants = Result<Vec<(String, i64)>, &'static str>;

#[derive(Clone, Default)]
pub(super) struct Devices {
    /// By namespace, then name.
    templates: BTreeMap<String, BTreeMap<String, Wants>>,
    /// For the classes that back an extended resource: its name, and when the class was made.
    backers: BTreeMap<String, (String, jiff::Timestamp)>,
}

fn wanted(request: &DeviceRequest) -> Result<(String, i64), &'static str> {
    let exactly = request.exactly.as_ref().ok_or("firstAvailable")?;
    match exactly.allocation_mode.as_deref() {
        _ if exactly.admin_access == Some(true) => Err("adminAccess"),
        None | Some("" | "ExactCount") => Ok((exactly.device_class_name.clone(), exactly.count.unwrap_or(1).max(1))),
        Some(_) => Err("an allocationMode other than ExactCount"),
    }
}

impl Catalog {
    pub fn set_claim_template(&mut self, key: (&str, &str), template: Option<&ResourceClaimTemplate>) -> bool {
        let wants = |template: &ResourceClaimTemplate| {
            template.spec.spec.devices.iter().flat_map(|devices| &devices.requests).flatten().map(wanted).collect()
        };
        set_in(&mut self.devices.templates, key, template.map(wants))
    }

    pub fn set_device_class(&mut self, name: &str, class: Option<&DeviceClass>) -> bool {
        let backed = class.and_then(|class| {
            let made_at = class.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
            Some((class.spec.extended_resource_name.clone()?, made_at))
        });
        set(&mut self.devices.backers, name, backed)
    }

    /// The DeviceClass behind an extended resource. As for kube-scheduler, the newest wins, then the first by name.
    pub(super) fn backer<'a>(&'a self, resource: &'a str) -> Option<&'a str> {
        let backers = self.devices.backers.iter().rev().filter(|(_, (backed, _))| backed == resource);
        let named = || backers.max_by_key(|(_, (_, made_at))| *made_at).map(|(class, _)| class.as_str());
        let is_enabled = || {
            let gates = [Gate::KueueDRAIntegration, Gate::KueueDRAIntegrationExtendedResource];
            gates.into_iter().all(|gate| self.settings.gates.enabled(gate))
        };
        resource.strip_prefix(IMPLICIT_PREFIX).or_else(named).filter(|_| is_enabled())
    }

    /// The resource that the class counts as, if it is mapped.
    fn mapped(&self, class: &str) -> Result<Option<&str>, DeviceError> {
        let mut mappings = self.settings.resources.device_class_mappings.iter();
        match mappings.find(|mapping| mapping.device_class_names.iter().any(|name| name == class)) {
            Some(DeviceClassMapping { has_sources: true, .. }) => Err(DeviceError::PartitionedClass(class.to_owned())),
            mapping => Ok(mapping.map(|mapping| mapping.name.as_str())),
        }
    }

    /// What one pod is charged. Devices are neither excluded nor transformed.
    pub(super) fn charged(
        &self,
        namespace: &str,
        claims: &[Claim],
        requests: Amounts,
    ) -> Result<Vec<(Name, Amount)>, DeviceError> {
        let mut devices = self.claimed(namespace, claims)?;
        for (resource, count) in requests.iter().filter(|(_, count)| !count.is_zero()) {
            let Some(class) = self.backer(resource) else { continue };
            devices.push((self.mapped(class)?.unwrap_or(resource).into(), count.units()));
        }
        let mut charged = pod::charged(requests, &self.settings.resources);
        if devices.is_empty() {
            return Ok(charged);
        }
        charged.retain(|(resource, _)| self.backer(resource).is_none());
        let mut sums = BTreeMap::from_iter(charged);
        for (resource, count) in devices {
            sums.entry(resource).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
        }
        Ok(sums.into_iter().collect())
    }

    fn claimed(&self, namespace: &str, claims: &[Claim]) -> Result<Vec<(Name, Amount)>, DeviceError> {
        let (gates, mut devices) = (&self.settings.gates, Vec::new());
        for claim in claims {
            let name = match claim {
                _ if !gates.enabled(Gate::KueueDRAIntegration) => {
                    let is_refused = gates.enabled(Gate::KueueDRARejectWorkloadsWhenDRADisabled);
                    return if is_refused { Err(DeviceError::GateOff) } else { Ok(devices) };
                }
                Claim::Shared(name) => return Err(DeviceError::SharedClaim(name.clone())),
                _ if self.settings.resources.device_class_mappings.is_empty() => return Err(DeviceError::NoMappings),
                Claim::FromTemplate(name) => name,
            };
            let wants = self.devices.templates.get(namespace).and_then(|templates| templates.get(name));
            let wants = wants.ok_or_else(|| DeviceError::NoTemplate(name.clone()))?;
            for (class, count) in wants.as_ref().map_err(|field| DeviceError::Template(name.clone(), field))? {
                let resource = self.mapped(class)?.ok_or_else(|| DeviceError::UnmappedClass(class.clone()))?;
                devices.push((resource.into(), Amount::from(*count)));
            }
        }
        Ok(devices)
    }
}

#[cfg(test)]
mod tests {
    use berth_api::config::Settings;
    use serde_json::{Value, json};

    use super::*;
    use crate::catalog::tests::{four_pods, parsed};

    /// Template `gpus` makes this request, and class `gpu.example.com` backs `example.com/gpu`.
    fn charged(request: Value, pod: Value) -> Result<Vec<(Name, Amount)>, String> {
        let selector = json!({"cel": {"expression": "true"}});
        let counter = json!({"counter": {"name": "memory", "driver": "example.com", "deviceSelector": selector}});
        let mappings = json!([
            {"name": "nvidia-gpus", "deviceClassNames": ["gpu.example.com"]},
            {"name": "slices", "deviceClassNames": ["mig.example.com"], "sources": [counter]},
        ]);
        let loaded = Settings::from_value(json!({"resources": {"deviceClassMappings": mappings}}), None).unwrap();
        let mut catalog = Catalog::new(loaded.settings.into());
        let template = json!({"metadata": {}, "spec": {"spec": {"devices": {"requests": [request]}}}});
        catalog.set_claim_template(("team", "gpus"), Some(&parsed(template)));
        let class = json!({"metadata": {}, "spec": {"extendedResourceName": "example.com/gpu"}});
        catalog.set_device_class("gpu.example.com", Some(&parsed(class)));
        let pod_sets = catalog.pod_sets("team", &four_pods(pod), &[]).map_err(|why| why.to_string())?;
        Ok(pod_sets[0].requests.clone())
    }

    fn exactly(class: &str) -> Value {
        json!({"name": "gpu", "exactly": {"deviceClassName": class, "count": 2}})
    }

    fn claiming(template: &str) -> Value {
        json!({"resourceClaims": [{"name": "own", "resourceClaimTemplateName": template}]})
    }

    #[test]
    fn claims_and_extended_resources_add_up_under_the_mapped_name() {
        let limits = json!({"example.com/gpu": 3, "deviceclass.resource.kubernetes.io/gpu.example.com": 4});
        let mut pod = claiming("gpus");
        pod["containers"] = json!([{"name": "main", "resources": {"limits": limits}}]);
        assert_eq!(charged(exactly("gpu.example.com"), pod).unwrap(), [("nvidia-gpus".into(), 9)]);
    }

    #[test]
    fn what_cannot_be_counted_is_held_with_the_reason() {
        let all = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", "allocationMode": "All"}});
        let shared = json!({"resourceClaims": [{"name": "own", "resourceClaimName": "ours"}]});
        let cases = [
            (exactly("gpu.example.com"), claiming("gups"), "no ResourceClaimTemplate gups"),
            (exactly("gpu.example.com"), shared, "ResourceClaim ours may be shared"),
            (exactly("tpu.example.com"), claiming("gpus"), "DeviceClass tpu.example.com has no quota"),
            (exactly("mig.example.com"), claiming("gpus"), "partitioned devices"),
            (json!({"name": "gpu", "firstAvailable": []}), claiming("gpus"), "firstAvailable"),
            (all, claiming("gpus"), "allocationMode"),
        ];
        for (request, pod, words) in cases {
            let why = charged(request, pod).unwrap_err();
            assert!(why.contains(words), "{why}");
        }
    }
}
