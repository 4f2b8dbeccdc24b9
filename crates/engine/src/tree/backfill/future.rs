//! The tree as it will be after some of its Workloads have ended, if no other Workload starts.

use std::iter::Peekable;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::expected_end::{ExpectedEnd, UNKNOWN};
use crate::tree::Tree;
use crate::tree::quota::admitted::Admitted;
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::{Ledger, Usage};
use crate::{NodeCache, Time, WorkloadId};

struct Departure<'a> {
    id: WorkloadId,
    at: Time,
    /// None for a Workload of another tree, which leaves only room on nodes.
    quota: Option<(Member, &'a Usage)>,
    admitted: Option<&'a Arc<Admitted>>,
}

/// Which departures a holder can count on. Holders that count on the same departures share one [`Future`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Outlook {
    /// Whether Workloads of other trees count, since they leave room on nodes.
    pub(super) needs_nodes: bool,
    /// The holder's queue, if the reservation is by share.
    pub(super) by_share_of: Option<Member>,
}

/// It moves forwards and backwards through the departures.
pub(super) struct Future<'a> {
    tree: &'a Tree,
    pub(super) outlook: Outlook,
    /// The usage without the Workloads that are gone.
    pub(super) ledger: Ledger,
    /// The departures that have happened: a prefix of `seen`.
    pub(super) gone: Vec<WorkloadId>,
    /// The index of each departure in `seen`.
    pub(super) positions: FxHashMap<WorkloadId, usize>,
    seen: Vec<Departure<'a>>,
    unseen: Peekable<Box<dyn Iterator<Item = Departure<'a>> + 'a>>,
}

impl<'a> Future<'a> {
    pub(super) fn new(tree: &'a Tree, nodes: &'a NodeCache, outlook: Outlook) -> Self {
        let counts = move |departure: &Departure| match (outlook.by_share_of, departure.admitted) {
            (None, _) => true,
            (Some(queue), Some(admitted)) => !tree.may_never_free(queue, admitted),
            // A preemptor of this tree will end. So will a Workload of another tree, if it has a time limit.
            (Some(_), None) => departure.quota.is_some() || departure.at < UNKNOWN,
        };
        let unseen: Box<dyn Iterator<Item = _>> = Box::new(departures(tree, nodes, outlook.needs_nodes).filter(counts));
        let (seen, gone, positions) = Default::default();
        Self { tree, outlook, ledger: tree.claimed.clone(), gone, positions, seen, unseen: unseen.peekable() }
    }

    /// Moves to the state after this many departures, or after the last if there are fewer.
    pub(super) fn move_to(&mut self, departures: usize) {
        while self.seen.len() < departures && self.see_next(|_| true) {}
        let (layout, to) = (&*self.tree.layout, departures.min(self.seen.len()));
        let from = self.gone.len();
        for Departure { id, quota, .. } in &self.seen[from.min(to)..from.max(to)] {
            if from < to {
                self.gone.push(*id);
                quota.inspect(|(queue, usage)| self.ledger.remove(layout, *queue, usage));
            } else {
                quota.inspect(|(queue, usage)| self.ledger.add(layout, *queue, usage));
            }
        }
        self.gone.truncate(to);
    }

    /// The time of the last departure that has happened, or `Time::MIN` if none has.
    pub(super) fn time(&self) -> Time {
        self.seen[..self.gone.len()].last().map_or(Time::MIN, |last| last.at)
    }

    /// How many departures happen up to and including this time.
    pub(super) fn departures_by(&mut self, time: Time) -> usize {
        while self.seen.last().is_none_or(|last| last.at <= time) && self.see_next(|next| next.at <= time) {}
        self.seen.partition_point(|departure| departure.at <= time)
    }

    fn see_next(&mut self, is_wanted: impl FnOnce(&Departure) -> bool) -> bool {
        let Some(next) = self.unseen.next_if(is_wanted) else { return false };
        self.positions.entry(next.id).or_insert(self.seen.len());
        self.seen.push(next);
        true
    }
}

/// In the order of their ends. Preemptors that have yet to start come last.
fn departures<'a>(tree: &'a Tree, nodes: &'a NodeCache, needs_nodes: bool) -> impl Iterator<Item = Departure<'a>> {
    let mut in_tree = tree.expected_ends.iter_from(&ExpectedEnd::FIRST).peekable();
    let others = nodes.expected_ends().take_while(move |_| needs_nodes);
    let mut others = others.filter(|(_, queue)| !tree.layout.spec.queues.contains_key(queue)).peekable();
    let running = std::iter::from_fn(move || {
        if let Some((expected_end, _)) =
            others.next_if(|(other, _)| in_tree.peek().is_none_or(|next| *other < next.expected_end()))
        {
            return Some(Departure { id: expected_end.id, at: expected_end.at, quota: None, admitted: None });
        }
        let admitted = in_tree.next()?;
        let quota = Some((admitted.queue, &admitted.usage));
        Some(Departure { id: admitted.id(), at: admitted.expected_end().at, quota, admitted: Some(admitted) })
    });
    running.chain(tree.nominations.all.iter().map(|nomination| Departure {
        id: nomination.pending.id(),
        at: UNKNOWN,
        quota: Some((nomination.pending.queue, &nomination.usage)),
        admitted: None,
    }))
}
