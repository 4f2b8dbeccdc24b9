//! Works out the Workload and the admission of each pod, without changing anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use berth_api::config::Settings;
use berth_api::json::{annotation_or_label, controller_of, label, name_of, namespace_of, put_label, text};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::{Admission, Workload};

use berth_model::catalog::Catalog;
use berth_model::digest::SpecDigest;
use berth_model::intake::workload_for;
use berth_model::jobs::{POD, QueuedPod, import_patch, waits_for_admission, workload_of_pod};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::client::ApiClient;
use crate::cluster::resource::{CLUSTER_QUEUE, FLAVOR, LOCAL_QUEUE, cluster_scoped, kueue, namespaced};

/// What is written for one pod.
pub(super) struct Import {
    pub(super) workload: Workload,
    pub(super) admission: Admission,
    pub(super) required_checks: Vec<String>,
    /// Such as `2 cpu, 1 nvidia.com/gpu (h100)`.
    pub(super) charge: String,
    pub(super) pod_patch: Value,
}

pub(super) struct Planner {
    catalog: Catalog,
    /// By node name.
    node_labels: BTreeMap<String, Value>,
}

impl Planner {
    pub(super) fn read(client: &ApiClient, settings: Settings, namespaces: &[String]) -> anyhow::Result<Self> {
        let (mut catalog, ignored) = (Catalog::new(Arc::new(settings)), &mut Problems::default());
        let list = |path: String| client.list_if_served(&path, &[]);
        for resource in [
            FLAVOR,
            CLUSTER_QUEUE,
            LOCAL_QUEUE,
            kueue("Cohort", "cohorts", false),
            kueue("Topology", "topologies", false),
            kueue("AdmissionCheck", "admissionchecks", false),
            kueue("WorkloadPriorityClass", "workloadpriorityclasses", false),
        ] {
            for mut object in list(resource.collection_path(None))? {
                resource.set_type(&mut object);
                // An invalid object matters only to the pods that need it, and those report it as missing.
                _ = catalog.enter(resource.kind, (namespace_of(&object), name_of(&object)), object.clone());
            }
        }
        for class in
            list(cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses").collection_path(None))?
        {
            catalog.set_priority_class(name_of(&class), Some(&Deserialize::deserialize(&class)?));
        }
        for class in list(cluster_scoped("node.k8s.io/v1", "RuntimeClass", "runtimeclasses").collection_path(None))? {
            catalog.set_runtime_class(name_of(&class), Some(&Deserialize::deserialize(&class)?), ignored);
        }
        for class in list(cluster_scoped("resource.k8s.io/v1", "DeviceClass", "deviceclasses").collection_path(None))? {
            catalog.set_device_class(name_of(&class), Some(&Deserialize::deserialize(&class)?));
        }
        for name in namespaces {
            let namespace: Value =
                client.get(&cluster_scoped("v1", "Namespace", "namespaces").object_path("", name)?)?;
            catalog.namespaces.insert(name.clone(), Deserialize::deserialize(&namespace["metadata"]["labels"])?);
            let templates = namespaced("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates");
            for template in list(templates.collection_path(Some(name)))? {
                catalog.set_claim_template((name, name_of(&template)), Some(&Deserialize::deserialize(&template)?));
            }
        }
        catalog.resolve();
        let mut node_labels = BTreeMap::new();
        client.visit("/api/v1/nodes", &[], |node| {
            node_labels.insert(name_of(node).to_owned(), node["metadata"]["labels"].take());
        })?;
        Ok(Self { catalog, node_labels })
    }

    /// Why the pod is not one to import, whatever the rules say.
    pub(super) fn reason_to_skip(&self, pod: &Value) -> Option<&'static str> {
        if matches!(text(&pod["status"]["phase"]), Some("Succeeded" | "Failed"))
            || !pod["metadata"]["deletionTimestamp"].is_null()
        {
            Some("it has ended, or is being deleted")
        } else if workload_of_pod(pod).is_some()
            || waits_for_admission(pod)
            || QueuedPod::read(pod, &self.catalog).is_some()
        {
            Some("it is queued already")
        } else if controller_of(pod).is_some_and(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node") {
            Some("it belongs to its node")
        } else {
            None
        }
    }

    pub(super) fn plan(&self, pod: &Value, local: &str) -> anyhow::Result<Import> {
        let (catalog, namespace) = (&self.catalog, namespace_of(pod));
        if let Some(named) = label(pod, keys::QUEUE).filter(|named| *named != local) {
            bail!("its label {} names {named}, not {local}; change the rule", keys::QUEUE);
        }
        ensure!(
            catalog.namespace_policy(namespace).is_some_and(|policy| policy.is_managed),
            "Berth does not manage namespace {namespace}; see managedJobsNamespaceSelector in the Configuration"
        );
        ensure!(
            annotation_or_label(pod, keys::GROUP_NAME).is_none(),
            "it is in a pod group, which cannot be imported; skip it with a rule"
        );
        let queue = catalog.route(namespace, local).map_err(|why| anyhow!("{why}"))?;
        ensure!(
            catalog.cluster().queues.get(&*queue).is_none_or(|it| it.default_limit.is_none()),
            "ClusterQueue {queue} has {}, and the pod would be deleted when that time is up; import it into another queue",
            keys::DEFAULT_TIME_LIMIT
        );
        let priority = catalog.priority(label(pod, keys::PRIORITY_CLASS), text(&pod["spec"]["priorityClassName"]))?;
        let mut labelled = pod.clone();
        put_label(&mut labelled, "", keys::QUEUE, local);
        let workload =
            workload_for(POD, (&labelled, 0), priority, catalog).map_err(|problems| anyhow!("{problems}"))?;
        let node = text(&pod["spec"]["nodeName"]).and_then(|name| self.node_labels.get(name));
        let admission = catalog
            .admission_of_running_pod((namespace, &queue), &SpecDigest::of(&workload), node)
            .map_err(|why| anyhow!("{why}"))?;
        let charges =
            admission.pod_set_assignments.iter().flat_map(|pods| pods.resource_usage.iter().zip(pods.flavors.values()));
        let charge =
            Vec::from_iter(charges.map(|((resource, amount), flavor)| format!("{amount} {resource} ({flavor})")))
                .join(", ");
        let required_checks =
            catalog.required_checks(&queue, Some(&admission)).into_iter().flatten().cloned().collect();
        let name = workload.metadata.name.as_deref().context("it has no name")?;
        Ok(Import { pod_patch: import_patch(pod, name, (local, &queue)), workload, admission, required_checks, charge })
    }
}
