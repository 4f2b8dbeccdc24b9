//! The lists of pods and nodes of Alibaba's cluster-trace-gpu-v2023, as the objects that they stand for.

use berth_api::amounts::quantity;
use berth_api::keys;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

use super::table::{self, Row};
use super::{Extras, File, Identity, MAX_PROBLEMS, Origin, Reader};

const GPU: &str = "nvidia.com/gpu";
const MODEL: &str = "nvidia.com/gpu.product";
/// Of the flavor and the queues that are made if the input has none.
const NAME: &str = "trace";

fn amounts(row: &Row, gpus: &str) -> Result<Value, String> {
    let (cpu, memory) = (row.number("cpu_milli")?, row.number("memory_mib")?);
    Ok(json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi"), GPU: row.number(gpus)?.to_string()}))
}

fn node(row: &Row) -> Result<Value, String> {
    let metadata = json!({"name": row.text("sn"), "labels": {MODEL: row.text("model")}});
    Ok(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": amounts(row, "gpu")?}}),
    )
}

/// A share of a GPU counts as a whole one.
fn workload(row: &Row, (namespace, queue): (&str, &str), all_at_once: bool) -> Result<Value, String> {
    let created = row.number("creation_time")?;
    let (start, end) = (row.optional("scheduled_time")?.unwrap_or(created), row.number("deletion_time")?);
    let run =
        end.checked_sub(start).ok_or_else(|| format!("deletion_time: {end} is before the pod's start, {start}"))?;
    let mut spec = json!({"containers": [{"name": "main", "resources": {"requests": amounts(row, "num_gpu")?}}]});
    if !row.text("gpu_spec").is_empty() {
        let models = json!({"key": MODEL, "operator": "In", "values": Vec::from_iter(row.text("gpu_spec").split('|'))});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [models]}]});
        spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    }
    let times = json!({keys::SIMULATE_AT: format!("{}s", if all_at_once { 0 } else { created }), keys::SIMULATE_RUN: format!("{run}s")});
    Ok(json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": {"name": row.text("name"), "namespace": namespace, "annotations": times},
        "spec": {"queueName": queue, "podSets": [{"name": "main", "count": 1, "template": {"spec": spec}}]},
    }))
}

impl<'a> Reader<'a> {
    pub(super) fn read_tables(&mut self, extras: &'a Extras) {
        if let Some(nodes) = &extras.nodes {
            self.read_table(nodes, &["sn", "cpu_milli", "memory_mib", "gpu"], node);
        }
        let Some(pods) = extras.trace.as_ref().filter(|_| self.problems.is_empty()) else { return };
        let columns = ["name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time"];
        match self.trace_queue(extras.queue.as_deref()) {
            Ok((namespace, queue)) => {
                self.read_table(pods, &columns, |row| workload(row, (&namespace, &queue), extras.all_at_once))
            }
            Err(why) => self.problems.push(format!("{}: {why}", pods.name)),
        }
    }

    fn read_table(&mut self, file: &'a File, columns: &[&str], object: impl Fn(&Row) -> Result<Value, String>) {
        self.files.push(file);
        let index = self.files.len() - 1;
        let outcome = table::read(file, columns, |row| {
            let entered =
                object(&row).and_then(|object| self.enter_made(object, Origin { file: index, line: row.line }));
            self.problems.extend(entered.err().map(|why| format!("{}:{}: {why}", file.name, row.line)));
            self.problems.len() < MAX_PROBLEMS
        });
        self.problems.extend(outcome.err());
    }

    fn enter_made(&mut self, object: Value, origin: Origin) -> Result<(), String> {
        self.enter(&Identity::of(&object), object, origin).map_err(|problems| problems.to_string())
    }

    /// The namespace and the name of the LocalQueue that takes the trace.
    fn trace_queue(&mut self, named: Option<&str>) -> Result<(String, String), String> {
        if self.scenario.catalog.cluster_queues.is_empty() && self.scenario.catalog.local_queues.is_empty() {
            self.make_queues()?;
        }
        let queues = self.scenario.catalog.local_queues.iter();
        let queues: Vec<_> =
            queues.flat_map(|(namespace, own)| own.keys().map(move |name| (namespace, name))).collect();
        let full = |(namespace, name): &(&String, &String)| format!("{namespace}/{name}");
        let mut fitting =
            queues.iter().filter(|queue| named.is_none_or(|named| named == queue.1 || named == full(queue)));
        match (fitting.next(), fitting.next()) {
            (Some((namespace, name)), None) => Ok(((*namespace).clone(), (*name).clone())),
            _ if queues.is_empty() => Err("there is no LocalQueue to submit it to; add one to the YAML".to_owned()),
            _ => Err(format!(
                "name its LocalQueue with --queue, one of {}",
                Vec::from_iter(queues.iter().map(full)).join(", ")
            )),
        }
    }

    /// One queue, whose quota is what the nodes have.
    fn make_queues(&mut self) -> Result<(), String> {
        if self.scenario.nodes.is_empty() {
            return Err("there is nothing to run it on; give --nodes, or YAML with queues".to_owned());
        }
        let resources = ["cpu", "memory", GPU];
        let quotas = resources.map(|resource| {
            let present = self.scenario.nodes.iter().map(|digest| digest.node.allocatable(resource)).sum();
            json!({"name": resource, "nominalQuota": quantity(resource, present)})
        });
        let group = json!({"coveredResources": resources, "flavors": [{"name": NAME, "resources": quotas}]});
        let objects = [
            ("ResourceFlavor", json!({})),
            ("ClusterQueue", json!({"namespaceSelector": {}, "resourceGroups": [group]})),
            ("LocalQueue", json!({"clusterQueue": NAME})),
        ];
        objects.into_iter().try_for_each(|(kind, spec)| {
            let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}, "spec": spec});
            self.enter_made(object, Origin { file: 0, line: 1 })
        })
    }
}
