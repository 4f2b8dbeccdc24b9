//! The pending Workloads of one ClusterQueue, in groups. Most ClusterQueues have a single group.
//!
//! The Workloads of a group have the same scores, and ask the same of their user's limits. So scores order whole groups,
//! and a user who reaches a limit costs no work for each pending Workload: whole groups are hidden.

use std::sync::Arc;

use smallvec::SmallVec;

use super::queue::PendingQueue;
use super::scores::{Scores, Standing};
use super::{Pending, RequestClass, SortKey};
use crate::sorted_map::SortedMap;
use crate::tree::quota::layout::QueueLayout;
use crate::{Amount, ClusterQueue, Name, Time, User, Workload, WorkloadId};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    user: Option<Arc<User>>,
    /// None unless the ClusterQueue admits by usage.
    account: Option<Name>,
    /// For each resource of the user's limits, the least that a Workload asks for.
    demand: Vec<Amount>,
}

/// No group is empty.
#[derive(Clone)]
struct Group {
    key: GroupKey,
    queue: PendingQueue,
    /// The Workloads that have a limit, and have not been told yet that they are over it.
    unannounced: SortedMap<WorkloadId, WorkloadId>,
}

#[derive(Clone)]
pub(crate) struct PendingQueues {
    spec: Arc<ClusterQueue>,
    is_by_account: bool,
    /// Sorted by key, like `over_limit`.
    groups: Vec<Group>,
    /// The groups whose Workloads would take their user past a limit. Only lookups by id see them.
    over_limit: Vec<Group>,
}

fn position(groups: &[Group], key: &GroupKey) -> Result<usize, usize> {
    groups.binary_search_by(|group| group.key.cmp(key))
}

/// Moves the groups of one user that `must_move`, and returns whether any of those has Workloads to announce.
fn move_groups(user: &Name, [from, to]: [&mut Vec<Group>; 2], must_move: impl Fn(&Workload) -> bool) -> bool {
    let name = |group: &Group| group.key.user.as_ref().map(|user| &*user.name).cmp(&Some(user));
    let range = from.partition_point(|group| name(group).is_lt())..from.partition_point(|group| name(group).is_le());
    let mut has_unannounced = false;
    for mut group in from.extract_if(range, |group| group.queue.first().is_some_and(|first| must_move(&first.workload)))
    {
        group.queue.wake();
        has_unannounced |= !group.unannounced.is_empty();
        to.insert(position(to, &group.key).unwrap_or_else(|index| index), group);
    }
    has_unannounced
}

impl PendingQueues {
    pub(crate) fn new(queue: &QueueLayout) -> Self {
        let is_by_account = queue.resource_weights.is_some();
        Self { spec: queue.spec.clone(), is_by_account, groups: Vec::new(), over_limit: Vec::new() }
    }

    fn key_of(&self, workload: &Workload) -> GroupKey {
        let account = self.is_by_account.then(|| workload.account.clone());
        let Some(user) = &workload.user else { return GroupKey { account, ..GroupKey::default() } };
        let demand = workload.caps(&self.spec).map(|cap| workload.demand(cap.resource, workload.min_counts()));
        GroupKey { user: Some(user.clone()), account, demand: demand.collect() }
    }

    fn group(&self, workload: &Workload) -> Option<&Group> {
        let key = self.key_of(workload);
        [&self.groups, &self.over_limit].into_iter().find_map(|groups| Some(&groups[position(groups, &key).ok()?]))
    }

    /// None if the Workload is over its user's limit.
    pub(crate) fn of(&mut self, workload: &Workload) -> Option<&mut PendingQueue> {
        position(&self.groups, &self.key_of(workload)).ok().map(|index| self.at(index))
    }

    pub(crate) fn at(&mut self, index: usize) -> &mut PendingQueue {
        &mut self.groups[index].queue
    }

    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &PendingQueue> {
        self.groups.iter().map(|group| &group.queue)
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut PendingQueue> {
        self.groups.iter_mut().map(|group| &mut group.queue)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.over_limit.is_empty()
    }

    pub(crate) fn shared_class(&self, workload: &Workload, class: RequestClass) -> Arc<RequestClass> {
        match self.group(workload) {
            Some(group) => group.queue.shared_class(class),
            None => Arc::new(class),
        }
    }

    /// Call [`Self::review`] afterwards.
    pub(crate) fn insert(&mut self, pending: Arc<Pending>) {
        let key = self.key_of(&pending.workload);
        if let Ok(index) = position(&self.over_limit, &key) {
            return self.over_limit[index].queue.insert(pending);
        }
        let index = position(&self.groups, &key).unwrap_or_else(|index| {
            self.groups.insert(index, Group { key, queue: PendingQueue::default(), unannounced: SortedMap::default() });
            index
        });
        let group = &mut self.groups[index];
        if !group.key.demand.is_empty() {
            group.unannounced.insert(pending.id(), pending.id());
        }
        group.queue.insert(pending);
    }

    pub(crate) fn remove(&mut self, id: WorkloadId, workload: &Workload) {
        let key = self.key_of(workload);
        for groups in [&mut self.groups, &mut self.over_limit] {
            let Ok(index) = position(groups, &key) else { continue };
            groups[index].queue.remove(&SortKey::of(id, workload, &self.spec));
            groups[index].unannounced.remove(&id);
            if groups[index].queue.is_empty() {
                groups.remove(index);
            }
        }
    }

    /// Hides the user's groups for which there is no room within the limits, and shows the others. Returns whether
    /// [`Self::take_unannounced`] may have something new.
    pub(crate) fn review(&mut self, user: &Name, has_room: impl Fn(&Workload) -> bool) -> bool {
        move_groups(user, [&mut self.over_limit, &mut self.groups], &has_room);
        move_groups(user, [&mut self.groups, &mut self.over_limit], |workload| !has_room(workload))
    }

    /// The Workloads that are over their users' limits, and have not been returned before.
    pub(crate) fn take_unannounced(&mut self) -> Vec<WorkloadId> {
        let mut ids = Vec::new();
        for group in &mut self.over_limit {
            ids.extend(std::mem::take(&mut group.unannounced).iter_from(&WorkloadId(0)));
        }
        ids
    }

    pub(crate) fn get(&self, id: WorkloadId, workload: &Workload) -> Option<&Arc<Pending>> {
        self.group(workload)?.queue.get(&SortKey::of(id, workload, &self.spec))
    }

    pub(crate) fn first(&self, scores: &Scores) -> Option<&Arc<Pending>> {
        match &self.groups[..] {
            [only] => only.queue.first(),
            _ => scores.first(self.all().filter_map(PendingQueue::first)),
        }
    }

    /// A quicker [`Self::in_reservation_order`] for queues in which neither groups nor time limits set the order. None
    /// for other queues.
    pub(crate) fn in_plain_order(&self) -> Option<impl Iterator<Item = &Arc<Pending>>> {
        let (queue, mut from) = (self.all().next(), SortKey::FRONT);
        let next = move || queue?.first_from(&from).inspect(|pending| from = pending.key.next());
        (self.groups.len() < 2 && !self.spec.is_shortest_first()).then(|| std::iter::from_fn(next))
    }

    /// All Workloads, in the order in which they are offered the reservation. The account and the user of the
    /// `preferred` Workload go before any score.
    pub(crate) fn in_reservation_order<'a>(
        &'a self,
        scores: &Scores,
        preferred: Option<&Workload>,
        now: Time,
    ) -> impl Iterator<Item = &'a Arc<Pending>> + use<'a> {
        let cutoff = self.spec.overdue_cutoff(now);
        let mut groups = Vec::from_iter(self.all().filter_map(|queue| {
            Some((scores.standing(&queue.first()?.workload, preferred), queue.in_reservation_order(cutoff).peekable()))
        }));
        std::iter::from_fn(move || {
            let fronts = groups.iter_mut().filter_map(|(standing, queue)| {
                Some((*standing, queue.peek()?.key.in_reservation_order(cutoff), queue))
            });
            Standing::first(fronts)?.next()
        })
    }

    pub(crate) fn wake(&mut self) {
        self.all_mut().for_each(PendingQueue::wake);
    }

    /// The index of each group that may have a candidate, by levels. A level has one account score, and the lowest
    /// comes first. Within a level, the groups of a LocalQueue that ranks its users are together, and in that order.
    pub(crate) fn awake(&self, scores: &Scores) -> SmallVec<[(Turn, usize); 4]> {
        let awake = self.all().enumerate().filter(|(_, queue)| !queue.is_exhausted());
        let mut awake: SmallVec<[_; 4]> = SmallVec::from_iter(awake.filter_map(|(index, queue)| {
            let Standing { account, user } = scores.standing(&queue.first()?.workload, None);
            let (local_queue, user) = user.map(|(local_queue, user)| (local_queue.clone(), user)).unzip();
            Some((Turn { account, local_queue, user }, index))
        }));
        awake.sort_unstable();
        awake
    }
}

/// A [`Standing`] that does not borrow from its Workload.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub(crate) account: u64,
    pub(crate) local_queue: Option<Name>,
    pub(crate) user: Option<u64>,
}
