//! The statuses of queues, cohorts and admission checks.

use berth_api::resources::{
    AdmissionCheck, ClusterQueue, Cohort, FairSharingStatus, FlavorQuotas, FlavorUsage, LocalQueue,
    LocalQueueFlavorUsage, LocalQueueResourceUsage, ResourceQuota, ResourceUsage, StopPolicy,
};
use berth_model::amounts::{amount, quantity};
use berth_model::pending::PendingReason;
use berth_model::provisioning::{self, Provisioner};
use serde::Serialize;
use serde_json::{Value, json};

use super::State;
use super::feeds::Feed;
use super::tally::Tally;
use crate::lifecycle::conditions::{ACTIVE, ConditionSetter};
use crate::object::{Object, decode};
use crate::source::Source;

fn changed<T: Clone + PartialEq + Serialize>(stored: &T, change: impl FnOnce(&mut T)) -> Option<Value> {
    let mut status = stored.clone();
    change(&mut status);
    (status != *stored).then(|| json!(status))
}

impl State {
    /// None if the stored status is right.
    pub(super) fn new_status(&self, source: Source, Object { meta, json }: &Object) -> Option<Value> {
        let setter = ConditionSetter { now: self.now, generation: meta.generation };
        let idle = Tally::default();
        let tally = self.tallies.get(source, &(meta.namespace.clone(), meta.name.clone())).unwrap_or(&idle);
        match source {
            Source::ClusterQueue => self.cluster_queue_status(&meta.name, &decode(json).0, tally, setter),
            Source::LocalQueue => self.local_queue_status(&meta.name, &decode(json).0, tally, setter),
            Source::Cohort => changed(&decode::<Cohort>(json).0.status, |status| {
                status.fair_sharing = self.share_status(self.engine.cohort_share(&meta.name));
            }),
            Source::AdmissionCheck => {
                let AdmissionCheck { spec, status, .. } = decode(json).0;
                let (reason, message) = self.check_activity(&meta.name, &spec.controller_name)?;
                changed(&status, |status| {
                    setter.set(&mut status.conditions, (ACTIVE, reason == ACTIVE), reason, message)
                })
            }
            _ => None,
        }
    }

    /// None for a check that Kueue would leave to another controller, or while it is too early to say.
    fn check_activity(&self, name: &str, controller: &str) -> Option<(&'static str, &'static str)> {
        let provisioner = self.catalog.provisioning(name).map(|(provisioner, _)| provisioner);
        Some(match (controller, provisioner, self.feeds.of(Source::ProvisioningRequest)) {
            (AdmissionCheck::MULTIKUEUE, ..) => {
                ("NotSupported", "Berth does not support checks by kueue.x-k8s.io/multikueue yet")
            }
            (provisioning::CONTROLLER, None, _) => (
                "BadParametersRef",
                "spec.parameters must name a ProvisioningRequestConfig that exists, with the apiGroup kueue.x-k8s.io",
            ),
            (_, Some(Provisioner::Berth), _) => (ACTIVE, "Berth answers it from the room on the nodes"),
            (_, Some(Provisioner::Autoscaler), Feed::Listed) => (ACTIVE, "Berth asks the autoscaler"),
            (_, Some(Provisioner::Autoscaler), Feed::Unserved) => (
                "NoProvisioningRequests",
                "The cluster has no ProvisioningRequest of autoscaling.x-k8s.io/v1; install an autoscaler that serves it",
            ),
            _ => return None,
        })
    }

    fn share_status(&self, share: Option<f64>) -> Option<FairSharingStatus> {
        // The cast saturates, which is how the API spells an infinite share.
        self.catalog
            .settings
            .fair_sharing
            .as_ref()
            .and(share)
            .map(|share| FairSharingStatus { weighted_share: share.ceil() as i64 })
    }

    /// The flavors of a ClusterQueue that makes sense.
    fn flavors_of(&self, queue: &str) -> impl Iterator<Item = &FlavorQuotas> {
        let sound = self.catalog.cluster_queues.get(queue).filter(|queue| queue.fault.is_none());
        sound.into_iter().flat_map(|queue| &queue.spec.resource_groups).flat_map(|group| &group.flavors)
    }

    fn cluster_queue_status(
        &self,
        name: &str,
        queue: &ClusterQueue,
        tally: &Tally,
        setter: ConditionSetter,
    ) -> Option<Value> {
        let usage = |side: usize| {
            let of_flavor = |flavor: &FlavorQuotas| {
                let of_resource = |quota: &ResourceQuota| {
                    let total = tally.usage(&flavor.name, &quota.name)[side];
                    let nominal = quota.nominal_quota.parse().map_or(0, |nominal| amount(&quota.name, nominal));
                    let borrowed =
                        if queue.spec.cohort_name.is_some() { total.saturating_sub(nominal).max(0) } else { 0 };
                    ResourceUsage {
                        name: quota.name.clone(),
                        total: quantity(&quota.name, total),
                        borrowed: quantity(&quota.name, borrowed),
                    }
                };
                FlavorUsage { name: flavor.name.clone(), resources: flavor.resources.iter().map(of_resource).collect() }
            };
            self.flavors_of(name).map(of_flavor).collect()
        };
        changed(&queue.status, |status| {
            match self.catalog.why_inactive(name) {
                Some(why) => setter.set(
                    &mut status.conditions,
                    (ACTIVE, false),
                    why.code(),
                    &format!("It admits nothing: {why}"),
                ),
                None => setter.set(&mut status.conditions, (ACTIVE, true), "Ready", "It admits Workloads"),
            }
            (status.flavors_reservation, status.flavors_usage) = (usage(0), usage(1));
            (status.pending_workloads, status.reserving_workloads) = (tally.pending, tally.reserving);
            status.admitted_workloads = tally.admitted;
            status.fair_sharing = self.share_status(self.engine.queue_share(name));
        })
    }

    fn local_queue_status(
        &self,
        local: &str,
        queue: &LocalQueue,
        tally: &Tally,
        setter: ConditionSetter,
    ) -> Option<Value> {
        let name = &queue.spec.cluster_queue;
        let usage = |side: usize| {
            let of_flavor = |flavor: &FlavorQuotas| {
                let of_resource = |quota: &ResourceQuota| LocalQueueResourceUsage {
                    name: quota.name.clone(),
                    total: quantity(&quota.name, tally.usage(&flavor.name, &quota.name)[side]),
                };
                LocalQueueFlavorUsage {
                    name: flavor.name.clone(),
                    resources: flavor.resources.iter().map(of_resource).collect(),
                }
            };
            self.flavors_of(name).map(of_flavor).collect()
        };
        let hindrance = if queue.spec.stop_policy != StopPolicy::None {
            Some(("Stopped", PendingReason::LocalQueueStopped(local.to_owned())))
        } else if !self.catalog.cluster_queues.contains_key(name) {
            Some((
                "ClusterQueueDoesNotExist",
                PendingReason::NoClusterQueue { name: name.clone(), local: local.to_owned() },
            ))
        } else {
            let why = self.catalog.why_inactive(name).cloned();
            why.map(|why| ("ClusterQueueIsInactive", PendingReason::ClusterQueueInactive { name: name.clone(), why }))
        };
        changed(&queue.status, |status| {
            match hindrance {
                Some((reason, why)) => setter.set(&mut status.conditions, (ACTIVE, false), reason, &why.to_string()),
                None => setter.set(&mut status.conditions, (ACTIVE, true), "Ready", "It takes Workloads"),
            }
            (status.flavors_reservation, status.flavors_usage) = (usage(0), usage(1));
            (status.pending_workloads, status.reserving_workloads) = (tally.pending, tally.reserving);
            status.admitted_workloads = tally.admitted;
            if let Some(sample) = self.sample(queue).filter(|sample| sample.is_due || *status != queue.status) {
                status.fair_sharing.get_or_insert_default().admission_fair_sharing_status = Some(sample.status);
            }
        })
    }
}
