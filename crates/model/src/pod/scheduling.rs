//! The scheduling constraints of a pod other than its size and its node selectors: host ports, volumes and pod
//! anti-affinity.

use berth_api::json::{items, text};
use berth_engine::{AntiAffinity, HOSTNAME, HostPort, Labels, Operator, Requirement};
use k8s_openapi::api::core::v1::PodAffinityTerm;
use k8s_openapi::api::core::v1::PreferredSchedulingTerm;
use serde::Deserialize;
use serde_json::Value;

use super::constraints::operator;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// Volume sources that no filter of kube-scheduler looks at.
const PLAIN_VOLUMES: [&str; 10] =
    ["name", "configMap", "secret", "emptyDir", "projected", "downwardAPI", "hostPath", "nfs", "image", "csi"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodConstraints {
    ports: Vec<HostPort>,
    anti_affinity: Vec<PodAffinityTerm>,
    /// The names of the PersistentVolumeClaims that it mounts.
    pub(crate) volume_claims: Vec<String>,
    /// Whether kube-scheduler may reject a node for a reason that Berth does not model.
    pub(crate) has_unmodelled: bool,
    /// The terms of its preferred node affinity, each with its weight.
    pub(crate) preferences: Vec<(u32, Vec<Requirement>)>,
}

impl PodConstraints {
    /// None for a pod without any such constraint, as most are.
    pub(super) fn read(spec: &Value) -> Option<Box<Self>> {
        let sidecars = items(&spec["initContainers"]).filter(|container| container["restartPolicy"] == "Always");
        let ports = items(&spec["containers"]).chain(sidecars).flat_map(|container| items(&container["ports"]));
        let host_port = |port: &Value| {
            let number = |field: &str| i32::try_from(port[field].as_i64()?).ok().filter(|number| *number > 0);
            // With `hostNetwork`, a pod's `hostPort` defaults to its `containerPort`, but a template's does not.
            let number = number("hostPort").or(number("containerPort").filter(|_| spec["hostNetwork"] == true))?;
            let address = text(&port["hostIP"]).filter(|address| *address != "0.0.0.0");
            Some(HostPort::new(number, text(&port["protocol"]).unwrap_or("TCP"), address))
        };
        let terms = &spec["affinity"]["podAntiAffinity"][REQUIRED];
        let anti_affinity: Vec<_> = items(terms).filter_map(|term| PodAffinityTerm::deserialize(term).ok()).collect();
        let volumes = items(&spec["volumes"]).filter_map(Value::as_object).flatten();
        let has_unmodelled = items(terms).any(|term| term["topologyKey"] != HOSTNAME)
            || items(&spec["affinity"]["podAffinity"][REQUIRED]).next().is_some()
            || items(&spec["topologySpreadConstraints"]).any(|rule| rule["whenUnsatisfiable"] != "ScheduleAnyway")
            || volumes.into_iter().any(|(kind, source)| !source.is_null() && !PLAIN_VOLUMES.contains(&kind.as_str()))
            || text(&spec["schedulerName"]).is_some_and(|name| name != "default-scheduler")
            || text(&spec["nodeName"]).is_some();
        let claims = items(&spec["volumes"]).filter_map(|volume| text(&volume["persistentVolumeClaim"]["claimName"]));
        let volume_claims = claims.map(str::to_owned).collect();
        let preferred = items(&spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]);
        let preferred = preferred.filter_map(|term| PreferredSchedulingTerm::deserialize(term).ok());
        let preferences =
            preferred.map(|it| (it.weight.max(0).unsigned_abs(), super::constraints::term(it.preference))).collect();
        let constraints = Self {
            ports: ports.filter_map(host_port).collect(),
            anti_affinity,
            volume_claims,
            has_unmodelled,
            preferences,
        };
        (constraints != Self::default()).then(|| Box::new(constraints))
    }

    /// The host ports and anti-affinity terms of a pod with these labels. A `namespaceSelector` is assumed to match
    /// every namespace.
    pub(crate) fn ports_and_anti_affinity(
        &self,
        namespace: &str,
        labels: &Labels,
    ) -> (Vec<HostPort>, Vec<AntiAffinity>) {
        let convert = |term: &PodAffinityTerm| {
            let selector = term.label_selector.as_ref()?;
            let pod_labels = |keys: &Option<Vec<String>>| {
                Vec::from_iter(keys.iter().flatten().filter_map(|key| labels.get_key_value(key)))
            };
            let requirement = |(key, value): (&String, &String), operator: fn(_) -> _| Requirement {
                key: key.clone(),
                operator: operator(vec![value.clone()]),
            };
            let equal = selector.match_labels.iter().flatten().chain(pod_labels(&term.match_label_keys));
            let requirements = equal.map(|label| requirement(label, Operator::In));
            let requirements = requirements.chain(
                pod_labels(&term.mismatch_label_keys).into_iter().map(|label| requirement(label, Operator::NotIn)),
            );
            let requirements =
                requirements.chain(selector.match_expressions.iter().flatten().map(|expression| Requirement {
                    key: expression.key.clone(),
                    operator: operator(&expression.operator, expression.values.clone().unwrap_or_default()),
                }));
            let mut namespaces: Vec<_> = term.namespaces.iter().flatten().map(String::as_str).collect();
            namespaces.extend(namespaces.is_empty().then_some(namespace));
            let namespaces = term.namespace_selector.is_none().then_some(&namespaces[..]);
            Some(AntiAffinity::new(namespaces, &Vec::from_iter(requirements), &term.topology_key))
        };
        (self.ports.clone(), self.anti_affinity.iter().filter_map(convert).collect())
    }
}
