//! Finds the queue that takes a trace, and makes one if the input has none.

use berth_api::resources::API_VERSION;
use berth_model::amounts::quantity;
use serde_json::{Value, json};

use super::Reader;
use super::trace::GPU;

/// The name of the generated flavor and queues.
const NAME: &str = "trace";
const NAMESPACE: &str = "default";

impl Reader<'_> {
    /// The namespace and the name of the LocalQueue that takes the trace.
    pub(super) fn trace_queue(&mut self, named: Option<&str>) -> Result<(String, String), String> {
        let catalog = &self.scenario.catalog;
        if catalog.cluster_queues.keys().all(|name| self.is_added_by_comparison("ClusterQueue", ("", name)))
            && self.local_queues().all(|queue| self.is_added_by_comparison("LocalQueue", queue))
        {
            self.make_queues()?;
        }
        let queues = Vec::from_iter(self.local_queues());
        let full = |(namespace, name): &(&str, &str)| format!("{namespace}/{name}");
        let matching = queues.iter().filter(|queue| named.is_none_or(|named| named == queue.1 || named == full(queue)));
        // The files of `--compare` may bring a LocalQueue of their own, which is then preferred.
        let is_new = |queue: &(&str, &str)| self.is_added_by_comparison("LocalQueue", *queue);
        let has_new = matching.clone().any(is_new);
        let mut matching = matching.filter(|queue| !has_new || is_new(queue));
        match (matching.next(), matching.next()) {
            (Some(&(namespace, name)), None) => Ok((namespace.to_owned(), name.to_owned())),
            _ if queues.is_empty() => Err("there is no LocalQueue to submit it to; add one to the YAML".to_owned()),
            _ => Err(format!(
                "name its LocalQueue with --queue, one of {}",
                Vec::from_iter(queues.iter().map(full)).join(", ")
            )),
        }
    }

    fn local_queues(&self) -> impl Iterator<Item = (&str, &str)> {
        let namespaces = self.scenario.catalog.local_queues.iter();
        namespaces.flat_map(|(namespace, queues)| queues.keys().map(move |name| (namespace.as_str(), name.as_str())))
    }

    /// Generates a LocalQueue, a ClusterQueue whose quota is what the nodes have, and a flavor. Each is generated only
    /// if it is needed and the input lacks it, so `--compare` can replace any of them.
    fn make_queues(&mut self) -> Result<(), String> {
        if self.local_queues().next().is_none() {
            self.make("LocalQueue", json!({"clusterQueue": NAME}))?;
        }
        let catalog = &self.scenario.catalog;
        let mut local_queues = catalog.local_queues.values().flat_map(|queues| queues.values());
        if local_queues.any(|queue| queue.spec.cluster_queue == NAME) && !catalog.cluster_queues.contains_key(NAME) {
            if self.scenario.nodes.is_empty() {
                return Err("there is nothing to run it on; give --nodes, or YAML with queues".to_owned());
            }
            let resources = ["cpu", "memory", GPU];
            let quotas = resources.map(|resource| {
                let present = self.scenario.nodes.iter().map(|digest| digest.node.allocatable(resource)).sum();
                json!({"name": resource, "nominalQuota": quantity(resource, present)})
            });
            let group = json!({"coveredResources": resources, "flavors": [{"name": NAME, "resources": quotas}]});
            self.make("ClusterQueue", json!({"namespaceSelector": {}, "resourceGroups": [group]}))?;
        }
        if !self.scenario.catalog.flavors.contains_key(NAME) {
            self.make("ResourceFlavor", json!({}))?;
        }
        Ok(())
    }

    fn make(&mut self, kind: &str, spec: Value) -> Result<(), String> {
        let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}, "spec": spec});
        self.scenario.catalog.enter(kind, (NAMESPACE, NAME), object).map_err(|problems| problems.to_string())
    }
}
