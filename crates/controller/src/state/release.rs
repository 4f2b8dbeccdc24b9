//! Lifts the topology gate from the pods of admitted Workloads, and sends each to its domain.

use std::sync::Arc;

use berth_api::json::patch::{remove, set};
use berth_engine::{Labels, Name, NodeConstraints, Placement, PodSetKey};
use berth_model::jobs::POD;
use berth_model::pod::UnboundPod;
use berth_model::ranks;
use rustc_hash::FxHashMap;

use super::events::ObjectEvent;
use super::exchange::Move;
use super::lanes::Lane;
use super::pods::PodRecord;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::Event;
use crate::lifecycle::conditions::{ADMITTED, EVICTED};
use crate::object::Meta;
use crate::request::Request;
use crate::source::Source;

impl State {
    pub(super) fn release_pods(&mut self, id: Id) {
        let Some(record) = self.workloads.get(&id).filter(|record| record.stored.is(ADMITTED)) else { return };
        let is_any_waiting = self.pods.of(&record.key()).any(|(_, pod)| pod.is_waiting());
        let Some(allocation) = self.engine.allocation(id).filter(|_| is_any_waiting) else { return };
        let placed = allocation.admission.pod_sets.iter().enumerate();
        let released = placed
            .filter_map(|(pod_set, given)| Some(self.destinations(record, (id, pod_set), given.placement.as_ref()?)));
        for (pod, selector) in released.flatten().collect::<Vec<_>>() {
            self.pods.records.entry(pod).and_modify(|record| record.destination = Some(selector));
            self.lodge(pod);
            self.lanes.push(Lane::Urgent, pod, self.now);
        }
    }

    /// The waiting pods of one set for which there is a place, each with its new node selector.
    fn destinations(&self, record: &WorkloadRecord, owner: PodSetKey, placement: &Placement) -> Vec<(Id, Labels)> {
        let spec = &record.stored.spec;
        let is_of_set = |pod: &PodRecord| {
            pod.digest.member_of.as_ref().is_some_and(|(_, pod_set)| spec.pod_set_index(pod_set) == Some(owner.1))
        };
        let key = record.key();
        let members: Vec<_> = self.pods.of(&key).filter(|(_, pod)| is_of_set(pod)).collect();
        let waiting = members.iter().filter(|(_, pod)| pod.is_waiting());
        let waiting: Vec<_> =
            waiting.filter_map(|(id, pod)| Some((*id, *pod, pod.digest.unbound.as_deref()?))).collect();
        let admitted = placement.domains.iter().fold(0_u32, |sum, (_, pods)| sum.saturating_add(*pods));
        let ranks: Vec<_> = waiting.iter().map(|(.., pod)| spec.rank(owner.1, admitted, pod)).collect();
        let mut vacancies = self.vacancies(owner, placement, members.iter().map(|(_, pod)| *pod));
        let domains = ranks::assign(placement, &mut vacancies, &ranks);
        let destination = |((id, pod, unbound), domain): ((Id, &PodRecord, &UnboundPod), Option<usize>)| {
            let (values, mut selector) = (&placement.domains[domain?].0, unbound.selector.clone());
            let hostname = values.last().filter(|_| placement.pins());
            if self.may_pin(owner, pod, unbound, hostname) {
                for (level, value) in placement.levels.iter().zip(values) {
                    selector.entry(level.to_string()).or_insert_with(|| value.to_string());
                }
            }
            Some((id, selector))
        };
        waiting.into_iter().zip(domains).filter_map(destination).collect()
    }

    /// For each domain, how many more pods it takes.
    fn vacancies<'a>(
        &self,
        owner: PodSetKey,
        placement: &Placement,
        members: impl Iterator<Item = &'a PodRecord>,
    ) -> Vec<u32> {
        let fleet = self.engine.node_cache();
        let mut occupants = FxHashMap::<Vec<&str>, u32>::default();
        for pod in members.filter(|pod| pod.digest.stops_by.is_none()) {
            let value = |level: &Name| match &pod.digest.node {
                Some(node) => Some(&**fleet.node(node)?.label(level)?),
                None => pod.selector()?.get(&**level).map(String::as_str),
            };
            if let Some(domain) = placement.levels.iter().map(value).collect() {
                *occupants.entry(domain).or_default() += 1;
            }
        }
        let seats = fleet.valid_assumed_pods(owner);
        let vacant = |(values, pods): &(Vec<Name>, u32)| {
            let seated = seats
                .as_ref()
                .map_or(*pods, |seats| values.last().and_then(|host| seats.get(host)).copied().unwrap_or(0));
            let taken = occupants.get(&Vec::from_iter(values.iter().map(|value| &**value)));
            seated.min(*pods).saturating_sub(taken.copied().unwrap_or(0))
        };
        placement.domains.iter().map(vacant).collect()
    }

    /// A pod may differ from its template: webhooks change it, and a StatefulSet adds volumes. Then the scheduler chooses
    /// its node, unless its job asked for a topology and the node can reach its volumes. There is no `hostname` if the domain is wider than one node.
    fn may_pin(&self, owner: PodSetKey, pod: &PodRecord, unbound: &UnboundPod, hostname: Option<&Name>) -> bool {
        let fleet = self.engine.node_cache();
        let accepts =
            |hostname: &Name| fleet.node_at(hostname).is_some_and(|node| unbound.constraints.accept(node, &[]));
        let is_accepted = hostname.is_none_or(accepts);
        let mut of_volumes = Arc::<NodeConstraints>::default();
        self.catalog.narrow_to_volumes(&mut of_volumes, &pod.key.0, &unbound.volume_claims);
        let reaches_volumes =
            hostname.and_then(|hostname| fleet.node_at(hostname)).is_none_or(|node| of_volumes.accept_labels(node));
        reaches_volumes
            && fleet
                .planned_without_topology(owner)
                .is_none_or(|planned| is_accepted && unbound.is_modelled && !pod.digest.footprint.exceeds(planned))
    }

    /// Whether the pod has the topology gate although its admission gives it no place to wait for. Its template then has
    /// the gate from an earlier admission. A pod that is queued as such loses that gate when it is started.
    pub(super) fn has_stale_topology_gate(&self, id: Id) -> bool {
        let pod = self.pods.records.get(&id).filter(|pod| pod.is_waiting() && !self.jobs.contains_key(&id));
        let assignment = pod.and_then(|pod| {
            let stored = &self.workloads.get(&self.owner_of(pod)?.0)?.stored;
            let (_, pod_set) = pod.digest.member_of.as_ref()?;
            let admission = stored.admission().filter(|_| stored.may_run())?;
            admission.pod_set_assignments.iter().find(|given| *given.name == **pod_set)
        });
        assignment.is_some_and(|given| given.topology_assignment.is_none() && given.delayed_topology_request.is_none())
    }

    /// The first cluster of a RayService keeps all its places until the second serves. So the scheduler chooses nodes for
    /// the second, unless the service asked for a topology.
    fn skips_placement(&self, id: Id, pod: &PodRecord) -> bool {
        self.owner_of(pod).is_some_and(|owner| self.engine.node_cache().planned_without_topology(owner).is_some())
            && pod.workload().is_some_and(|workload| self.is_of_second_cluster(&workload)(id))
    }

    pub(super) fn examine_pod(&mut self, id: Id) -> Move {
        let Some(pod) = self.pods.records.get(&id) else { return Move::Rest(None) };
        let meta = Meta::at(&pod.key, &pod.uid, &pod.version);
        let never_starts = pod.is_forsaken(self.now).then_some("its Workload holds no quota and it could never start");
        if let Some(why) = never_starts.or(self.pod_charges.reason_to_stop(id)) {
            let note = Event::new("Stopped", format!("Deleted, since {why}")).warning();
            let event = ObjectEvent::new((POD.api_version(), POD.kind), &meta, note);
            return Move::send(Request::delete(Source::Pod, &meta), &pod.version, vec![event]);
        }
        let workload = self.owner_of(pod).and_then(|(workload, _)| self.workloads.get(&workload));
        let lift = |gate: usize| remove(format!("/spec/schedulingGates/{gate}"));
        let gate = pod.digest.unbound.as_ref().and_then(|unbound| unbound.gate);
        let changes = match (pod.elastic_gate().filter(|_| pod.is_let_through), gate.zip(pod.destination.as_ref())) {
            _ if workload.is_none_or(|workload| workload.stored.is(EVICTED)) => return Move::Rest(None),
            (Some(elastic), _) => {
                let mut gates =
                    Vec::from_iter(gate.filter(|_| self.skips_placement(id, pod)).into_iter().chain([elastic]));
                gates.sort_unstable();
                gates.into_iter().rev().map(lift).collect()
            }
            (_, Some((gate, selector))) => vec![lift(gate), set("/spec/nodeSelector", selector)],
            _ if self.has_stale_topology_gate(id) => Vec::from_iter(gate.map(lift)),
            _ => return Move::Rest(None),
        };
        Move::send(Request::patch(Source::Pod, &meta, changes), &pod.version, Vec::new())
    }
}
