//! The pending Workloads of one ClusterQueue: in one pending queue or, if it admits by usage, in one for each account.

use std::sync::Arc;

use smallvec::SmallVec;

use super::queue::PendingQueue;
use super::scores::Scores;
use super::{Pending, RequestClass, SortKey};
use crate::tree::quota::layout::QueueLayout;
use crate::{ClusterQueue, Name, Time, Workload, WorkloadId};

#[derive(Clone)]
pub(crate) struct PendingQueues {
    spec: Arc<ClusterQueue>,
    is_by_account: bool,
    /// Sorted by account. No queue in it is empty.
    by_account: Vec<(Name, PendingQueue)>,
}

impl PendingQueues {
    pub(crate) fn new(queue: &QueueLayout) -> Self {
        Self { spec: queue.spec.clone(), is_by_account: queue.resource_weights.is_some(), by_account: Vec::new() }
    }

    fn find(&self, workload: &Workload) -> Result<usize, usize> {
        match self.by_account[..] {
            [_] if !self.is_by_account => Ok(0),
            _ => self.by_account.binary_search_by(|(account, _)| account.cmp(&workload.account)),
        }
    }

    pub(crate) fn of(&mut self, workload: &Workload) -> Option<&mut PendingQueue> {
        self.find(workload).ok().map(|index| self.at(index))
    }

    pub(crate) fn at(&mut self, index: usize) -> &mut PendingQueue {
        &mut self.by_account[index].1
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &PendingQueue> {
        self.by_account.iter().map(|(_, queue)| queue)
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut PendingQueue> {
        self.by_account.iter_mut().map(|(_, queue)| queue)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_account.is_empty()
    }

    pub(crate) fn shared_class(&self, workload: &Workload, class: RequestClass) -> Arc<RequestClass> {
        match self.find(workload) {
            Ok(index) => self.by_account[index].1.shared_class(class),
            Err(_) => Arc::new(class),
        }
    }

    pub(crate) fn insert(&mut self, pending: Arc<Pending>) {
        let index = self.find(&pending.workload).unwrap_or_else(|index| {
            self.by_account.insert(index, (pending.workload.account.clone(), PendingQueue::default()));
            index
        });
        self.at(index).insert(pending);
    }

    pub(crate) fn remove(&mut self, id: WorkloadId, workload: &Workload) {
        let Ok(index) = self.find(workload) else { return };
        self.by_account[index].1.remove(&SortKey::of(id, workload, &self.spec));
        if self.at(index).is_empty() {
            self.by_account.remove(index);
        }
    }

    pub(crate) fn get(&self, id: WorkloadId, workload: &Workload) -> Option<&Arc<Pending>> {
        self.by_account[self.find(workload).ok()?].1.get(&SortKey::of(id, workload, &self.spec))
    }

    pub(crate) fn first(&self, scores: &Scores) -> Option<&Arc<Pending>> {
        self.all().filter_map(PendingQueue::first).min_by(|a, b| scores.compare(a, b))
    }

    /// A quicker [`Self::in_reservation_order`] for queues in which neither scores nor time limits set the order. None
    /// for other queues.
    pub(crate) fn in_plain_order(&self) -> Option<impl Iterator<Item = &Arc<Pending>>> {
        let (queue, mut from) = (self.all().next(), SortKey::FRONT);
        let next = move || queue?.first_from(&from).inspect(|pending| from = pending.key.next());
        (!self.is_by_account && !self.spec.is_shortest_first()).then(|| std::iter::from_fn(next))
    }

    /// All Workloads, in the order in which they are offered the reservation. The `preferred` account goes before any
    /// score.
    pub(crate) fn in_reservation_order(
        &self,
        scores: &Scores,
        preferred: Option<&Name>,
        now: Time,
    ) -> impl Iterator<Item = &Arc<Pending>> {
        let cutoff = self.spec.overdue_cutoff(now);
        let mut by_account = Vec::from_iter(self.by_account.iter().map(|(account, queue)| {
            // Floats that are not negative sort as their bits do.
            ((Some(account) != preferred, scores.of(account).to_bits()), queue.in_reservation_order(cutoff).peekable())
        }));
        std::iter::from_fn(move || {
            let fronts = by_account
                .iter_mut()
                .filter_map(|(rank, queue)| Some(((*rank, queue.peek()?.key.in_reservation_order(cutoff)), queue)));
            fronts.min_by_key(|(turn, _)| *turn)?.1.next()
        })
    }

    pub(crate) fn wake(&mut self) {
        self.by_account.iter_mut().for_each(|(_, queue)| queue.wake());
    }

    /// The score and the index of each pending queue that may have a candidate, the lowest score first.
    pub(crate) fn awake(&self, scores: &Scores) -> SmallVec<[(f64, usize); 4]> {
        let awake = self.by_account.iter().enumerate().filter(|(_, (_, queue))| !queue.is_exhausted());
        let mut awake: SmallVec<[_; 4]> =
            SmallVec::from_iter(awake.map(|(index, (account, _))| (scores.of(account), index)));
        awake.sort_by(|a, b| a.0.total_cmp(&b.0));
        awake
    }
}
