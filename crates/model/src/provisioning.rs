//! The ProvisioningRequest admission check: who answers it, and the objects that ask an autoscaler for nodes.

use std::collections::BTreeMap;

use berth_api::keys;
use berth_api::names::short_hash;
use berth_api::resources::{
    API_VERSION, Admission, Condition, PodSet, PodSetUpdate, ProvisioningRequestConfigPodSetMergePolicy as MergePolicy,
    ProvisioningRequestConfigSpec as Config, Resource, Workload,
};
use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::digest::SpecDigest;
use crate::pod::{PodSetInfo, default_container_requests, default_requests_to_limits};

pub const REQUEST_API: &str = "autoscaling.x-k8s.io/v1";
pub(crate) const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub(crate) const CLASS: &str = "autoscaling.x-k8s.io/provisioning-class-name";
/// Longer names are truncated to this length, and get a hash as a suffix.
const MAX_PLAIN_NAME: usize = 247;

fn shortened(name: String) -> String {
    if name.len() <= MAX_PLAIN_NAME {
        return name;
    }
    format!("{}-{}", &name[..name.floor_char_boundary(MAX_PLAIN_NAME)], short_hash(&name))
}

/// Attempts count from 1.
pub fn request_name(workload: &str, check: &str, attempt: i32) -> String {
    shortened(format!("{workload}-{check}-{attempt}"))
}

/// The index and the pod count of each pod set that the config asks nodes for.
pub fn managed(config: &Config, spec: &SpecDigest, admission: &Admission) -> Vec<(usize, u32)> {
    let is_managed = |resource: &String| config.managed_resources.contains(resource);
    let pod_sets = spec
        .pod_sets
        .iter()
        .enumerate()
        .filter(|(_, pods)| config.managed_resources.is_empty() || pods.template.resources.named().any(is_managed));
    let counted = pod_sets.map(|(index, pods)| {
        let assignment = admission.pod_set_assignments.iter().find(|assignment| *assignment.name == *pods.name);
        (index, assignment.and_then(|assignment| u32::try_from(assignment.count?).ok()).unwrap_or(pods.count))
    });
    counted.filter(|(_, count)| *count > 0).collect()
}

/// The fields of a ProvisioningRequest that Berth uses.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RequestDigest {
    spec: RequestSpec,
    status: RequestStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestSpec {
    provisioning_class_name: String,
    parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestStatus {
    conditions: Vec<Condition>,
    provisioning_class_details: BTreeMap<String, String>,
}

impl RequestDigest {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the request still matches the config. `is_overridden` says which parameters the Workload sets itself.
    pub fn follows(&self, config: &Config, is_overridden: impl Fn(&String) -> bool) -> bool {
        let mut parameters = config.parameters.iter().filter(|(key, _)| !is_overridden(key));
        self.spec.provisioning_class_name == config.provisioning_class_name
            && parameters.all(|(key, value)| self.spec.parameters.get(key) == Some(value))
    }

    /// The update that sends a pod set to the nodes that were provisioned for it.
    pub fn update(&self, name: &str, config: &Config, pod_set: &str) -> PodSetUpdate {
        let rules = config.pod_set_updates.iter().flat_map(|updates| &updates.node_selector);
        let details = &self.status.provisioning_class_details;
        let selector =
            rules.filter_map(|rule| Some((&rule.key, details.get(&rule.value_from_provisioning_class_detail)?)));
        PodSetUpdate {
            name: pod_set.to_owned(),
            annotations: [(CONSUMES.into(), name.into()), (CLASS.into(), self.spec.provisioning_class_name.clone())]
                .into(),
            node_selector: selector.map(|(key, value)| (key.clone(), value.clone())).collect(),
            ..PodSetUpdate::default()
        }
    }
}

/// The PodTemplates and the ProvisioningRequest of this name, all owned by the Workload.
pub fn objects(
    catalog: &Catalog,
    workload: &Workload,
    config: &Config,
    name: &str,
) -> Result<(Vec<Value>, Value), String> {
    let admission = workload.status.admission.as_ref().ok_or("it holds no quota")?;
    let owner = json!({
        "apiVersion": API_VERSION, "kind": Workload::KIND, "name": workload.name(), "uid": workload.metadata.uid,
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = |name: &str| {
        let labels = json!({keys::MANAGED: "true"});
        json!({"name": name, "namespace": workload.metadata.namespace, "labels": labels, "ownerReferences": [owner]})
    };
    let mut groups = Vec::<(&PodSet, Value, u32)>::new();
    for (index, count) in managed(config, &SpecDigest::read(&workload.spec), admission) {
        let pods = &workload.spec.pod_sets[index];
        let template = template_on_flavors(catalog, pods, admission)?;
        let merge_key = |template| config.pod_set_merge_policy.map(|policy| merge_key(template, policy));
        match groups
            .iter()
            .position(|group| merge_key(&template).is_some() && merge_key(&group.1) == merge_key(&template))
        {
            Some(index) => groups[index].2 = groups[index].2.saturating_add(count),
            None => groups.push((pods, template, count)),
        }
    }
    let (mut templates, mut pod_sets) = (Vec::new(), Vec::new());
    for (pods, template, count) in groups {
        let name = shortened(format!("ppt-{name}-{}", pods.name));
        templates.push(
            json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata(&name), "template": template}),
        );
        pod_sets.push(json!({"podTemplateRef": {"name": name}, "count": count}));
    }
    let annotations = workload.metadata.annotations.iter().flatten();
    let overrides = annotations.filter_map(|(key, value)| Some((key.strip_prefix(keys::PROVISIONING_PREFIX)?, value)));
    let parameters: BTreeMap<_, _> =
        config.parameters.iter().map(|(key, value)| (key.as_str(), value)).chain(overrides).collect();
    let spec =
        json!({"provisioningClassName": config.provisioning_class_name, "parameters": parameters, "podSets": pod_sets});
    Ok((
        templates,
        json!({"apiVersion": REQUEST_API, "kind": "ProvisioningRequest", "metadata": metadata(name), "spec": spec}),
    ))
}

/// The pod template with its flavors' node labels and tolerations, and with requests defaulted to limits.
fn template_on_flavors(catalog: &Catalog, pods: &PodSet, admission: &Admission) -> Result<Value, String> {
    let mut template = pods.template.clone();
    let spec = template.get_mut("spec").filter(|spec| spec.is_object()).ok_or("a pod template has no spec")?;
    let mut info = PodSetInfo {
        node_selector: Deserialize::deserialize(&spec["nodeSelector"]).unwrap_or_default(),
        tolerations: Vec::<Toleration>::deserialize(&spec["tolerations"]).unwrap_or_default(),
        ..Default::default()
    };
    let assignment = admission.pod_set_assignments.iter().find(|assignment| assignment.name == pods.name);
    assignment
        .map_or(Ok(()), |assignment| info.add_assignment(assignment, &[], &catalog.flavors))
        .map_err(|error| error.to_string())?;
    (spec["nodeSelector"], spec["tolerations"]) = (json!(info.node_selector), json!(info.tolerations));
    default_requests_to_limits(spec);
    default_container_requests(&mut template);
    Ok(template)
}

/// Two pod sets are merged into one entry of the request if this is equal for both.
fn merge_key(template: &Value, policy: MergePolicy) -> Value {
    if policy == MergePolicy::IdenticalPodTemplates {
        return template.clone();
    }
    let spec = &template["spec"];
    let requests = |list: &str| {
        Value::from_iter(
            spec[list].as_array().into_iter().flatten().map(|container| container["resources"]["requests"].clone()),
        )
    };
    let of_pod = ["resources", "nodeSelector", "tolerations", "affinity", "resourceClaims"].map(|field| &spec[field]);
    json!([requests("containers"), requests("initContainers"), of_pod])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(config: Value) -> (Vec<Value>, Value) {
        let pod_set = |name: &str, limits: Value| {
            let containers = json!([{"name": name, "image": name, "resources": {"limits": limits}}]);
            json!({"name": name, "count": 2, "template": {"spec": {"containers": containers}}})
        };
        let pod_sets = [("head", json!({"cpu": "1"})), ("one", json!({"a/gpu": "8"})), ("two", json!({"a/gpu": "8"}))];
        let assignment = pod_sets.each_ref().map(|(name, _)| json!({"name": name, "flavors": {"cpu": "spot"}}));
        let workload = json!({
            "metadata": {"name": "w", "annotations": {"provreq.kueue.x-k8s.io/zone": "b"}},
            "spec": {"podSets": pod_sets.map(|(name, limits)| pod_set(name, limits))},
            "status": {"admission": {"clusterQueue": "q", "podSetAssignments": assignment}},
        });
        let mut catalog = Catalog::default();
        catalog
            .flavors
            .insert("spot".into(), Deserialize::deserialize(json!({"nodeLabels": {"kind": "spot"}})).unwrap());
        let (workload, config) = (Workload::deserialize(workload).unwrap(), Config::deserialize(config).unwrap());
        objects(&catalog, &workload, &config, &request_name("w", "nodes", 1)).unwrap()
    }

    #[test]
    fn only_managed_pod_sets_are_asked_for_on_their_flavors_nodes() {
        let (templates, request) =
            request(json!({"managedResources": ["a/gpu"], "parameters": {"zone": "a", "ttl": "1"}}));
        let asked = |name: &str| json!({"podTemplateRef": {"name": name}, "count": 2});
        assert_eq!(request["spec"]["podSets"], json!([asked("ppt-w-nodes-1-one"), asked("ppt-w-nodes-1-two")]));
        assert_eq!(request["spec"]["parameters"], json!({"zone": "b", "ttl": "1"}));
        let spec = &templates[0]["template"]["spec"];
        assert_eq!(spec["nodeSelector"], json!({"kind": "spot"}));
        assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"a/gpu": "8"}));
    }

    #[test]
    fn pod_sets_are_merged_as_far_as_the_policy_says() {
        let counts = |policy: &str| {
            let pod_sets = request(json!({"podSetMergePolicy": policy})).1["spec"]["podSets"].take();
            Vec::from_iter(pod_sets.as_array().unwrap().iter().map(|pods| pods["count"].as_u64().unwrap()))
        };
        assert_eq!(counts("IdenticalPodTemplates"), [2, 2, 2]);
        assert_eq!(counts("IdenticalWorkloadSchedulingRequirements"), [2, 4]);
    }

    #[test]
    fn a_long_name_is_cut_and_stays_unique() {
        let [one, two] = [1, 2].map(|attempt| request_name(&"w".repeat(250), "nodes", attempt));
        assert!(one.len() == 253 && one != two);
    }
}
