//! Builds pod profiles: a Workload's pods as kube-scheduler will see them, which the engine needs to fit them onto
//! nodes.

use std::sync::Arc;

use berth_api::config::Gate;
use berth_api::keys;
use berth_api::resources::{AdmissionCheckState, PodSetTopologyRequest};
use berth_engine::{Footprint, Name, PodProfile, PodSet, TopologyRequest};
use berth_engine::{NODE_NAME, Operator, Requirement};

use super::Catalog;
use crate::digest::{PodSetDigest, SpecDigest, wants_topology};
use crate::pod::{self, LimitRangeDigest, PodResources, PodSetInfo, QuotaUsage};

const JOB_UID: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
/// Pods get these labels, though a Workload's template may lack them.
const LATER_LABELS: [&str; 5] =
    [JOB_UID[0], JOB_UID[1], keys::JOB_INDEX, keys::POD_LOCAL_QUEUE, keys::POD_CLUSTER_QUEUE];

/// What a Workload's pods get in addition to their templates.
#[derive(Clone, Copy, Default)]
pub struct PodAdditions<'a> {
    /// The UID of the Workload's owner, which the Job controller puts into labels.
    pub uid: Option<&'a str>,
    pub checks: &'a [AdmissionCheckState],
}

impl Catalog {
    /// Whether the engine needs pod profiles to schedule the Workload in this ClusterQueue.
    pub(crate) fn needs_profiles(&self, queue: &str, spec: &SpecDigest) -> bool {
        let checks_sizes = || self.cluster.queues.get(queue).is_some_and(|queue| queue.admits_provisionally());
        self.checks_nodes(queue)
            || (self.has_nodes && checks_sizes())
            || spec.pod_sets.iter().any(|pods| self.topology_request(pods).is_some())
    }

    /// Adds a profile to each pod set.
    pub fn with_profiles(
        &self,
        (namespace, spec): (&str, &SpecDigest),
        additions: PodAdditions,
        pod_sets: &[PodSet],
    ) -> Arc<[PodSet]> {
        let profiled = |(charged, pods): (&PodSet, &PodSetDigest)| PodSet {
            profile: self.profile(namespace, pods, additions).map(Arc::new),
            ..charged.clone()
        };
        pod_sets.iter().zip(spec.pod_sets.iter()).map(profiled).collect()
    }

    pub(super) fn ranges(&self, namespace: &str) -> Vec<&LimitRangeDigest> {
        self.limit_ranges.get(namespace).into_iter().flat_map(|ranges| ranges.values()).collect()
    }

    pub(crate) fn quota_usage(&self, namespace: &str, resources: &PodResources) -> QuotaUsage {
        let runtime = resources.runtime_class.as_ref().and_then(|class| self.runtimes.get(class));
        resources.quota_usage(&self.ranges(namespace), runtime.map(|runtime| &runtime.overhead))
    }

    /// None if Kubernetes would refuse the pods.
    pub fn profile(&self, namespace: &str, pods: &PodSetDigest, additions: PodAdditions) -> Option<PodProfile> {
        let template = &pods.template;
        let runtime = template.resources.runtime_class.as_ref().and_then(|class| self.runtimes.get(class));
        let requests = template.resources.requests(&self.ranges(namespace), runtime.map(|runtime| &runtime.overhead));
        let mut requests = pod::counted(requests.ok()?);
        let devices = self.pod_devices((namespace, &template.claims), &mut requests);

        let mut labels = template.info.labels.clone();
        labels.insert(keys::POD_SET.to_owned(), pods.name.to_string());
        if let Some(name) = labels.get(keys::JOB_NAME).cloned() {
            labels.insert("job-name".to_owned(), name);
            labels
                .extend(additions.uid.into_iter().flat_map(|uid| JOB_UID.map(|key| (key.to_owned(), uid.to_owned()))));
        }
        let mut constraints = template.constraints.clone();
        runtime.inspect(|runtime| pod::narrow(&mut constraints, &runtime.info));
        for node in &devices.nodes {
            let on_node = Requirement { key: NODE_NAME.to_owned(), operator: Operator::In(vec![node.to_string()]) };
            Arc::make_mut(&mut constraints).selector.push(on_node);
        }
        if let Some(pod_constraints) = &template.pod_constraints {
            self.narrow_to_volumes(&mut constraints, namespace, &pod_constraints.volume_claims);
            if !pod_constraints.preferences.is_empty() && self.settings.features().preferred_node_affinity {
                Arc::make_mut(&mut constraints).preferences.clone_from(&pod_constraints.preferences);
            }
        }
        for update in
            additions.checks.iter().flat_map(|check| &check.pod_set_updates).filter(|update| *update.name == *pods.name)
        {
            labels.extend(update.labels.clone());
            let (node_selector, tolerations) = (update.node_selector.clone(), update.tolerations.clone());
            pod::narrow(&mut constraints, &PodSetInfo { node_selector, tolerations, ..PodSetInfo::default() });
        }

        let known = labels.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        let later = LATER_LABELS.into_iter().filter(|key| !labels.contains_key(*key)).map(|key| (key, None));
        let ports_and_anti_affinity = template
            .pod_constraints
            .as_ref()
            .map(|pod_constraints| pod_constraints.ports_and_anti_affinity(namespace, &labels))
            .unwrap_or_default();
        let needs = Some(devices.needs).filter(|needs| !needs.per_pod.is_empty() || !needs.shared.is_empty());
        let footprint = Footprint::new(namespace, known.chain(later), &requests, ports_and_anti_affinity);
        // A Node need not list a resource that its devices provide.
        requests.retain(|(resource, _)| self.backer(resource).is_none());
        Some(PodProfile {
            footprint: Arc::new(footprint.with_devices(needs.map(Arc::new))),
            requests,
            constraints,
            is_modelled: !devices.has_unmodelled
                && template.pod_constraints.as_ref().is_none_or(|pod_constraints| !pod_constraints.has_unmodelled),
            topology_request: self
                .topology_request(pods)
                .map(|request| topology_request(request, self.settings.features().balanced_placement)),
        })
    }

    fn topology_request<'a>(&self, pods: &'a PodSetDigest) -> Option<&'a PodSetTopologyRequest> {
        let is_enabled = || self.settings.gates.enabled(Gate::TopologyAwareScheduling);
        pods.topology.as_deref().filter(|request| wants_topology(request) && is_enabled())
    }
}

fn topology_request(request: &PodSetTopologyRequest, balances: bool) -> TopologyRequest {
    let name = |text: &String| Name::from(text.as_str());
    let layers = request.podset_slice_required_topology_constraints.iter().map(|layer| (&layer.topology, layer.size));
    let single = request.pod_set_slice_required_topology.as_ref().zip(request.pod_set_slice_size);
    let slices = single.filter(|_| layers.len() == 0).into_iter().chain(layers);
    TopologyRequest {
        level: request.required.as_ref().or(request.preferred.as_ref()).map(name),
        is_required: request.required.is_some(),
        is_balanced: balances && request.preferred.is_some(),
        slices: slices.map(|(level, size)| (name(level), u32::try_from(size).unwrap_or(1))).collect(),
        group: request.pod_set_group_name.as_ref().map(name),
    }
}
