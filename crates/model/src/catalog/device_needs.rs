//! Whether the cluster has the devices that a pod claims, and what the pod needs of its node.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_engine::{Amount, DeviceConstraint, DeviceNeeds, DeviceOption, DeviceRequest, MAX_DEVICES_OF_CLAIM, Name};

use super::Catalog;
use crate::devices::{ClaimSpec, Filter, Matches, RequestOption};
use crate::digest::SpecDigest;
use crate::pending::{DeviceError, PendingReason};
use crate::pod::Claim;

/// Kubernetes' limit on the constraints of one claim.
const MAX_CONSTRAINTS: u32 = 32;

/// What the devices of a pod mean for its placement.
#[derive(Default)]
pub(super) struct PodDevices {
    pub(super) needs: DeviceNeeds,
    /// The nodes that have the devices of its shared claims.
    pub(super) nodes: Vec<Name>,
    /// Whether kube-scheduler may refuse a node for devices that `needs` does not tell of.
    pub(super) has_unmodelled: bool,
}

impl Catalog {
    /// Refuses a Workload whose selectors match too few devices in the whole cluster, since its pods could never run.
    pub fn check_selectors(&self, namespace: &str, spec: &SpecDigest) -> Result<(), PendingReason> {
        for pods in spec.pod_sets.iter() {
            let check = |claim: &Claim| match self.claim(namespace, claim)? {
                stored if stored.is_allocated => Ok(()),
                stored => self.check_claim(&stored.spec),
            };
            match self.counted_claims(&pods.template.claims).and_then(|claims| claims.iter().try_for_each(check)) {
                Err(DeviceError::TooFew { .. }) if self.may_get_new_nodes(namespace, &spec.queue) => {}
                Err(why) => return Err(PendingReason::Devices { pod_set: pods.name.clone(), why }),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Whether the LocalQueue has a flavor whose nodes, with their devices, are made only once pods wait for them.
    fn may_get_new_nodes(&self, namespace: &str, local: &str) -> bool {
        let queue =
            self.local_queue(namespace, local).and_then(|local| self.cluster.queues.get(&*local.spec.cluster_queue));
        queue.is_some_and(|queue| queue.flavors().any(|flavor| flavor.awaits_nodes || !flavor.shapes.is_empty()))
    }

    /// No device serves two requests of a claim. The requests with the fewest devices choose first.
    fn check_claim(&self, claim: &ClaimSpec) -> Result<(), DeviceError> {
        let fewest = |options: &[RequestOption]| options.iter().map(|it| it.count.unwrap_or(1)).min().unwrap_or(0);
        let asked = claim.requests.iter().map(|options| fewest(options)).fold(0, i64::saturating_add);
        if asked > MAX_DEVICES_OF_CLAIM as i64 {
            return Err(DeviceError::TooMany(asked));
        }
        let mut exact = Vec::new();
        for options in &claim.requests {
            let mut is_met = false;
            for option in options {
                let matches = self.matches(&option.filter)?.filter(|_| !option.filter.selectors.is_empty());
                is_met |= matches.is_none_or(|matches| matches.has(option.count));
                exact.extend(
                    matches.filter(|it| options.len() == 1 && it.count <= Matches::MAX_LISTED).map(|it| (option, it)),
                );
            }
            if let Some(option) = options.first().filter(|_| !is_met) {
                return Err(self.too_few(&option.filter, option.count));
            }
        }
        exact.sort_by_key(|(_, matches)| matches.count);
        let mut taken = BTreeSet::new();
        for (option, matches) in exact {
            let count = option.count.map_or(matches.count, |count| count as usize);
            if matches
                .listed
                .iter()
                .filter(|device| device.is_none_or(|device| taken.insert(device)))
                .take(count)
                .count()
                < count
            {
                return Err(self.too_few(&option.filter, option.count));
            }
        }
        Ok(())
    }

    /// `requests` has the pod's extended resources. Those that only kube-scheduler can find room for are taken out.
    pub(super) fn pod_devices(
        &self,
        (namespace, claims): (&str, &[Claim]),
        requests: &mut Vec<(Name, Amount)>,
    ) -> PodDevices {
        let mut devices = PodDevices::default();
        for (claim, number) in claims.iter().zip(0..) {
            let Ok(stored) = self.claim(namespace, claim) else {
                devices.has_unmodelled = true;
                continue;
            };
            let of_claim = stored.spec.requests.iter().filter(|_| !stored.is_allocated);
            let of_claim = Vec::from_iter(of_claim.map(|options| self.device_request(options, number)));
            devices.has_unmodelled |= of_claim.contains(&None);
            let Claim::Shared(name) = claim else {
                devices.needs.per_pod.extend(of_claim.into_iter().flatten());
                continue;
            };
            // Whichever pod is scheduled first decides the node for all.
            devices.has_unmodelled = true;
            devices.nodes.extend(stored.node.clone());
            devices.needs.shared_claims.extend((!of_claim.is_empty()).then(|| name.as_str().into()));
            devices.needs.shared.extend(of_claim.into_iter().flatten());
        }
        requests.retain(|(resource, count)| {
            let Some(class) = self.backer(resource).filter(|_| *count > 0) else { return true };
            let count = Some(i64::try_from(*count).unwrap_or(i64::MAX));
            let option = RequestOption { filter: Arc::new(Filter::of_class(class)), count, constraints: Vec::new() };
            let request =
                self.device_request(&[option], 0).map(|it| DeviceRequest { resource: Some(resource.clone()), ..it });
            devices.has_unmodelled |= request.is_none();
            request.map(|request| devices.needs.per_pod.push(request)).is_some()
        });
        devices
    }

    /// None if the devices are not known, or some can be used from several nodes. `claim` numbers the pod's claims.
    fn device_request(&self, options: &[RequestOption], claim: u32) -> Option<DeviceRequest> {
        let option = |RequestOption { filter, count, constraints }: &RequestOption| {
            let matches = self.matches(filter).ok()??;
            let numbered =
                constraints.iter().map(|it| DeviceConstraint { number: claim * MAX_CONSTRAINTS + it.number, ..*it });
            (matches.are_local && self.knows_allocations).then(|| DeviceOption {
                query: self.query_id(filter),
                count: count.map(|count| u32::try_from(count).unwrap_or(u32::MAX)),
                constraints: numbered.collect(),
                label: matches.label.clone(),
            })
        };
        Some(DeviceRequest { options: options.iter().map(option).collect::<Option<_>>()?, resource: None })
    }
}
