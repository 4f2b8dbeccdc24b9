//! Reads Nodes from YAML and from tables, and fills in what a kubelet would report but people leave out.

use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::quantity::ExactQuantity;
use berth_engine::{Amount, HOSTNAME, PODS};
use berth_model::devices::made_up;
use berth_model::node::{NodeDigest, PartialNode};
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

use super::limits::MAX_BOUND_PODS;
use super::trace::{GPU, MODEL, NodeList};
use super::{InputError, Origin, Reader, Scenario, object_key};

/// The kubelet's default.
const MAX_PODS: &str = "110";
const MAX_MIG_GPUS: u32 = 16;

pub(super) fn read(object: &Value, name: &str) -> Result<NodeDigest, Problems> {
    let (mut node, mut problems) = (berth_schema::read::<Node>(object)?, Problems::default());
    let status = node.status.get_or_insert_default();
    for (field, amounts) in [("status.capacity", &status.capacity), ("status.allocatable", &status.allocatable)] {
        for (resource, quantity) in amounts.iter().flatten() {
            if let Err(why) = quantity.0.parse::<ExactQuantity>() {
                problems.invalid(FieldPath::new(field).at(resource), quantity, why);
            }
        }
    }
    problems.or(digest(node, name))
}

fn digest(mut node: Node, name: &str) -> NodeDigest {
    let status = node.status.get_or_insert_default();
    let allocatable = status.allocatable.get_or_insert_with(|| status.capacity.clone().unwrap_or_default());
    allocatable.entry(PODS.into()).or_insert_with(|| Quantity(MAX_PODS.into()));
    let ready = NodeCondition { type_: "Ready".into(), status: "True".into(), ..NodeCondition::default() };
    status.conditions.get_or_insert_default().push(ready);
    node.metadata.labels.get_or_insert_default().entry(HOSTNAME.into()).or_insert_with(|| name.into());
    serde_json::from_value::<PartialNode>(json!(node)).unwrap_or_default().digest()
}

impl Reader<'_> {
    pub(super) fn add_listed_nodes(&mut self, list: &NodeList) {
        for listed in &list.nodes {
            if let Some(Origin { file, line }) = self.defined.get(&object_key("Node", ("", &listed.name))) {
                let (here, there) = (format!("{}:{}", list.name, listed.line), &self.files[*file].name);
                return self
                    .problems
                    .push(format!("{here}: sn: {:?} is also at {there}:{line}; keep one", listed.name));
            }
            let amounts = [
                ("cpu", format!("{}m", listed.cpu_milli)),
                ("memory", format!("{}Mi", listed.memory_mib)),
                (GPU, listed.gpus.to_string()),
            ];
            let allocatable = Some(amounts.map(|(resource, amount)| (resource.to_owned(), Quantity(amount))).into());
            let mut node =
                Node { status: Some(NodeStatus { allocatable, ..NodeStatus::default() }), ..Node::default() };
            node.metadata.name = Some(listed.name.clone());
            node.metadata.labels = Some([(MODEL.to_owned(), listed.model.clone())].into());
            self.scenario.nodes.push(digest(node, &listed.name));
        }
    }
}

impl Scenario {
    pub(super) fn add_mig_gpus(&mut self, node: &Value, name: &str, problems: &mut Problems) {
        let Some(text) = node["metadata"]["annotations"][keys::SIMULATE_MIG_GPUS].as_str() else { return };
        let Some(gpus) = text.trim().parse().ok().filter(|gpus| *gpus <= MAX_MIG_GPUS) else {
            let path = FieldPath::new("metadata.annotations").at(keys::SIMULATE_MIG_GPUS);
            return problems.invalid(path, text, format_args!("must be a number of GPUs from 0 to {MAX_MIG_GPUS}"));
        };
        for slice in made_up::resource_slices(name, gpus) {
            let spec = serde_json::from_value(slice["spec"].clone()).ok();
            self.slices.set(slice["metadata"]["name"].as_str().unwrap_or_default(), spec);
        }
        self.has_made_up_gpus = true;
    }

    /// Each pod on a node takes memory, and one line of YAML can ask for billions.
    pub(super) fn check_number_of_pods(&self) -> Result<(), InputError> {
        let room = self.nodes.iter().map(|digest| digest.node.allocatable(PODS)).sum::<Amount>();
        let pod_sets = self.submissions.iter().flat_map(|submission| submission.pod_sets.iter());
        if room <= MAX_BOUND_PODS.into() || pod_sets.map(|pods| u64::from(pods.count)).sum::<u64>() <= MAX_BOUND_PODS {
            return Ok(());
        }
        Err(InputError(vec![format!(
            "both the pods of the jobs and the room for pods on the nodes ({room}) are over the limit of \
             {MAX_BOUND_PODS}; lower either, or leave the nodes out"
        )]))
    }
}
