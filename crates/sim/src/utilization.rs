//! Measures the peak and the mean utilization of each ClusterQueue's quotas.

use berth_engine::{Admission, Amount, Cluster, Name, Time};
use berth_model::amounts::quantity;
use rustc_hash::FxHashMap;

use crate::{QueueReport, ResourceReport, Size};

struct QuotaMeter {
    flavor: Name,
    resource: Name,
    nominal: Amount,
    used: Amount,
    peak: Amount,
    since: Time,
    /// The integral of `used` over time in milliseconds, up to `since`.
    integral: f64,
}

pub(crate) struct QuotaMeters(FxHashMap<Name, Vec<QuotaMeter>>);

impl QuotaMeters {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let queues = cluster.queues.iter().map(|(name, queue)| {
            let offers = queue.groups.iter().flat_map(|group| group.flavors.iter().map(move |offer| (group, offer)));
            let meters = offers.flat_map(|(group, offer)| {
                group.resources.iter().zip(&offer.quotas).map(|(resource, quota)| QuotaMeter {
                    flavor: offer.flavor.name.clone(),
                    resource: resource.clone(),
                    nominal: quota.nominal,
                    used: 0,
                    peak: 0,
                    since: 0,
                    integral: 0.0,
                })
            });
            (name.clone(), meters.collect())
        });
        Self(queues.collect())
    }

    pub(crate) fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// `sign` is 1 when the admission is given, and -1 when it ends.
    pub(crate) fn record(&mut self, queue: &Name, admission: &Admission, sign: Amount, now: Time) {
        let Some(meters) = self.0.get_mut(queue) else { return };
        for assigned in admission.resources() {
            let Some(meter) =
                meters.iter_mut().find(|meter| meter.flavor == assigned.flavor && meter.resource == assigned.resource)
            else {
                continue;
            };
            meter.integral += meter.used as f64 * (now - meter.since) as f64;
            meter.used += sign * assigned.amount;
            (meter.since, meter.peak) = (now, meter.peak.max(meter.used));
        }
    }

    /// `span` is the time from the first arrival until everything has ended.
    pub(crate) fn report(self, span: Time) -> Vec<QueueReport> {
        let resource = |meter: QuotaMeter| ResourceReport {
            nominal_quota: quantity(&meter.resource, meter.nominal).to_string(),
            peak: quantity(&meter.resource, meter.peak).to_string(),
            utilization: (meter.nominal > 0).then(|| meter.integral / meter.nominal as f64 / span.max(1) as f64),
            flavor: meter.flavor,
            resource: meter.resource,
        };
        let queue = |(name, meters): (Name, Vec<QuotaMeter>)| QueueReport {
            name,
            nominal: Size::of(meters.iter().map(|meter| (&meter.resource, meter.nominal))),
            resources: meters.into_iter().map(resource).collect(),
        };
        let mut queues: Vec<_> = self.0.into_iter().map(queue).collect();
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        queues
    }
}
