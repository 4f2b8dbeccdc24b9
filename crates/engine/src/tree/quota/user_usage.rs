//! What each user holds in one ClusterQueue, and whether a Workload would take its user past a limit.
//!
//! Provisional admissions count too, since they become ordinary ones when a node appears.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::sorted_map::SortedMap;
use crate::user::Cap;
use crate::{Admission, Amount, ClusterQueue, ExceededLimit, JOBS, MAX_REQUEST, Name, PODS, Workload, WorkloadId};

/// A user, a LocalQueue or None for the whole ClusterQueue, and a resource.
type Key = (Name, Option<Name>, Name);

/// What one Workload adds to each limit that applies to it.
type Charge = Arc<[(Key, Amount)]>;

#[derive(Clone, Default)]
pub(crate) struct UserUsage {
    held: SortedMap<WorkloadId, Charge>,
    /// What preemptors will hold once their victims have stopped.
    nominated: Vec<(WorkloadId, Charge)>,
    /// The sums of `held`.
    totals: Arc<FxHashMap<Key, Amount>>,
}

fn key_of(Cap { user, local_queue, resource, .. }: Cap) -> Key {
    (user.clone(), local_queue.cloned(), resource.clone())
}

/// None if no limit applies to the Workload.
fn charge(queue: &ClusterQueue, workload: &Workload, admission: &Admission) -> Option<Charge> {
    let amount = |resource: &str| match resource {
        JOBS => Amount::from(!workload.is_part_of_job),
        PODS => Amount::from(admission.pods()),
        _ => {
            let assigned = admission.resources().filter(|assigned| assigned.resource.eq_ignore_ascii_case(resource));
            assigned.map(|assigned| assigned.amount.clamp(0, MAX_REQUEST)).sum()
        }
    };
    workload.caps(queue).next()?;
    Some(workload.caps(queue).map(|cap| (key_of(cap), amount(cap.resource))).collect())
}

fn amount_in(charge: &Charge, key: &Key) -> Amount {
    charge.iter().find(|(known, _)| known == key).map_or(0, |(_, amount)| *amount)
}

impl UserUsage {
    /// Returns the Workload's user, if a limit applies to the Workload.
    pub(crate) fn hold(&mut self, queue: &ClusterQueue, id: WorkloadId, held: (&Workload, &Admission)) -> Option<Name> {
        let charge = charge(queue, held.0, held.1)?;
        self.held.insert(id, charge.clone());
        self.add(&charge, 1)
    }

    /// Returns the Workload's user, if a limit applied to the Workload.
    pub(crate) fn release(&mut self, id: WorkloadId) -> Option<Name> {
        let charge = self.held.remove(&id)?;
        self.add(&charge, -1)
    }

    fn add(&mut self, charge: &Charge, sign: Amount) -> Option<Name> {
        let totals = Arc::make_mut(&mut self.totals);
        for (key, amount) in charge.iter() {
            let total = totals.remove(key).unwrap_or(0) + sign * amount;
            totals.extend((total != 0).then(|| (key.clone(), total)));
        }
        charge.first().map(|((user, ..), _)| user.clone())
    }

    pub(crate) fn nominate(&mut self, queue: &ClusterQueue, id: WorkloadId, held: (&Workload, &Admission)) {
        self.nominated.extend(charge(queue, held.0, held.1).map(|charge| (id, charge)));
    }

    /// Returns whether a limit applied to the preemptor.
    pub(crate) fn drop_nomination(&mut self, id: WorkloadId) -> bool {
        self.nominated.extract_if(.., |(preemptor, _)| *preemptor == id).count() > 0
    }

    /// Whether the pending Workload, with its fewest pods, fits its limits beside what its user holds now.
    pub(crate) fn has_room_for(&self, queue: &ClusterQueue, workload: &Workload) -> bool {
        workload.caps(queue).all(|cap| {
            let asked = workload.demand(cap.resource, workload.min_counts());
            asked == 0 || asked + self.totals.get(&key_of(cap)).unwrap_or(&0) <= cap.most
        })
    }

    /// A limit that the Workload would exceed with so many pods in each pod set, once its user's other preemptors have
    /// started too. A limit that it exceeds all by itself is preferred.
    pub(crate) fn exceeded(
        &self,
        queue: &ClusterQueue,
        (id, workload): (WorkloadId, &Workload),
        counts: impl Iterator<Item = u32> + Clone,
    ) -> Option<ExceededLimit> {
        workload.user.as_ref()?;
        let exceeded = workload.caps(queue).filter_map(|cap| {
            let (key, asked) = (key_of(cap), workload.demand(cap.resource, counts.clone()));
            // A provisional Workload holds quota while it is evaluated, or nominated, for another flavor.
            let own = self.held.get(&id).map_or(0, |charge| amount_in(charge, &key));
            let others = self.nominated.iter().filter(|(other, _)| *other != id && self.held.get(other).is_none());
            let nominated: Amount = others.map(|(_, charge)| amount_in(charge, &key)).sum();
            let held = self.totals.get(&key).unwrap_or(&0) - own + nominated;
            let (user, local_queue, resource) = key;
            (asked > 0 && held + asked > cap.most).then_some(ExceededLimit {
                user,
                local_queue,
                resource,
                most: cap.most,
                held,
                asked,
            })
        });
        exceeded.min_by_key(|limit| !limit.is_too_large())
    }
}
