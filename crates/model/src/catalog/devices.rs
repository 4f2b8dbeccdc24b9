//! Quota for devices that pods get through dynamic resource allocation.

use std::collections::BTreeMap;

use berth_api::config::{DeviceClassMapping, Gate};
use berth_engine::{Amount, Name};
use k8s_openapi::api::resource::v1::{DeviceClass, DeviceRequest, ResourceClaimTemplate};

use super::{Catalog, set, set_in};
use crate::pending::DeviceError;
use crate::pod::{self, Amounts, Claim};

pub const DEVICE_API: &str = "resource.k8s.io/v1";
/// Each DeviceClass can be requested as an extended resource under this prefix.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// How many devices of each class a ResourceClaimTemplate requests, or the field that makes the count unknown.
type DeviceCounts = Result<Vec<(String, i64)>, &'static str>;

#[derive(Clone, Default)]
pub(super) struct Devices {
    /// By namespace, then name.
    templates: BTreeMap<String, BTreeMap<String, DeviceCounts>>,
    /// For each DeviceClass with an `extendedResourceName`: that name, and the class's creation time.
    extended_resources: BTreeMap<String, (String, jiff::Timestamp)>,
}

fn device_count(request: &DeviceRequest) -> Result<(String, i64), &'static str> {
    let exactly = request.exactly.as_ref().ok_or("firstAvailable")?;
    match exactly.allocation_mode.as_deref() {
        _ if exactly.admin_access == Some(true) => Err("adminAccess"),
        None | Some("" | "ExactCount") => Ok((exactly.device_class_name.clone(), exactly.count.unwrap_or(1).max(1))),
        Some(_) => Err("an allocationMode other than ExactCount"),
    }
}

impl Catalog {
    pub fn set_claim_template(&mut self, key: (&str, &str), template: Option<&ResourceClaimTemplate>) -> bool {
        let counts = |template: &ResourceClaimTemplate| {
            template
                .spec
                .spec
                .devices
                .iter()
                .flat_map(|devices| &devices.requests)
                .flatten()
                .map(device_count)
                .collect()
        };
        set_in(&mut self.devices.templates, key, template.map(counts))
    }

    pub fn set_device_class(&mut self, name: &str, class: Option<&DeviceClass>) -> bool {
        let provided = class.and_then(|class| {
            let created_at = class.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
            Some((class.spec.extended_resource_name.clone()?, created_at))
        });
        set(&mut self.devices.extended_resources, name, provided)
    }

    /// The DeviceClass that provides an extended resource. As in kube-scheduler, the newest class wins, then the first
    /// by name.
    pub(super) fn backer<'a>(&'a self, resource: &'a str) -> Option<&'a str> {
        let extended_resources =
            self.devices.extended_resources.iter().rev().filter(|(_, (provided, _))| provided == resource);
        let named =
            || extended_resources.max_by_key(|(_, (_, created_at))| *created_at).map(|(class, _)| class.as_str());
        let is_enabled = || {
            let gates = [Gate::KueueDRAIntegration, Gate::KueueDRAIntegrationExtendedResource];
            gates.into_iter().all(|gate| self.settings.gates.enabled(gate))
        };
        resource.strip_prefix(IMPLICIT_PREFIX).or_else(named).filter(|_| is_enabled())
    }

    /// The resource that `deviceClassMappings` maps the class to, if any.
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
            let counts = self.devices.templates.get(namespace).and_then(|templates| templates.get(name));
            let counts = counts.ok_or_else(|| DeviceError::NoTemplate(name.clone()))?;
            for (class, count) in counts.as_ref().map_err(|field| DeviceError::Template(name.clone(), field))? {
                let resource = self.mapped(class)?.ok_or_else(|| DeviceError::UnmappedClass(class.clone()))?;
                devices.push((resource.into(), Amount::from(*count)));
            }
        }
        Ok(devices)
    }
}

#[cfg(test)]
mod tests {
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
        let loaded = crate::config::from_value(json!({"resources": {"deviceClassMappings": mappings}})).unwrap();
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
    fn devices_that_cannot_be_counted_give_an_error() {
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
