//! Those who wait in one queue: in one line or, if it admits by usage, in a line for each account.

use std::sync::Arc;

use smallvec::SmallVec;

use super::demand::{Demand, Form, Place};
use super::layout::QueueLayout;
use super::line::Line;
use super::scores::Scores;
use crate::{ClusterQueue, Name, Time, Workload, WorkloadId};

#[derive(Clone)]
pub(super) struct Lines {
    spec: Arc<ClusterQueue>,
    is_by_account: bool,
    /// In the order of their names. None is empty.
    lines: Vec<(Name, Line)>,
}

impl Lines {
    pub(super) fn new(queue: &QueueLayout) -> Self {
        Self { spec: queue.spec.clone(), is_by_account: queue.resource_weights.is_some(), lines: Vec::new() }
    }

    fn find(&self, workload: &Workload) -> Result<usize, usize> {
        match self.lines[..] {
            [_] if !self.is_by_account => Ok(0),
            _ => self.lines.binary_search_by(|(account, _)| account.cmp(&workload.account)),
        }
    }

    pub(super) fn of(&mut self, workload: &Workload) -> Option<&mut Line> {
        self.find(workload).ok().map(|index| self.at(index))
    }

    pub(super) fn at(&mut self, index: usize) -> &mut Line {
        &mut self.lines[index].1
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().map(|(_, line)| line)
    }

    pub(super) fn all_mut(&mut self) -> impl Iterator<Item = &mut Line> {
        self.lines.iter_mut().map(|(_, line)| line)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(super) fn shared_form(&self, workload: &Workload, form: Form) -> Arc<Form> {
        match self.find(workload) {
            Ok(index) => self.lines[index].1.shared_form(form),
            Err(_) => Arc::new(form),
        }
    }

    pub(super) fn insert(&mut self, demand: Arc<Demand>) {
        let index = self.find(&demand.workload).unwrap_or_else(|index| {
            self.lines.insert(index, (demand.workload.account.clone(), Line::default()));
            index
        });
        self.at(index).insert(demand);
    }

    pub(super) fn remove(&mut self, id: WorkloadId, workload: &Workload) {
        let Ok(index) = self.find(workload) else { return };
        self.lines[index].1.remove(&Place::of(id, workload, &self.spec));
        if self.at(index).is_empty() {
            self.lines.remove(index);
        }
    }

    pub(super) fn get(&self, id: WorkloadId, workload: &Workload) -> Option<&Arc<Demand>> {
        self.lines[self.find(workload).ok()?].1.get(&Place::of(id, workload, &self.spec))
    }

    pub(super) fn first(&self, scores: &Scores) -> Option<&Arc<Demand>> {
        self.all().filter_map(Line::first).min_by(|a, b| scores.compare(a, b))
    }

    /// Everyone, in the order in which they are offered the reservation. An account that has it goes before any score.
    pub(super) fn in_turn(
        &self,
        scores: &Scores,
        favoured: Option<&Name>,
        now: Time,
    ) -> impl Iterator<Item = &Arc<Demand>> {
        let cutoff = self.spec.overdue_cutoff(now);
        let mut lines = Vec::from_iter(self.lines.iter().map(|(account, line)| {
            // The bits of numbers that are not negative are in the order of the numbers.
            ((Some(account) != favoured, scores.of(account).to_bits()), line.in_turn(cutoff).peekable())
        }));
        std::iter::from_fn(move || {
            let fronts =
                lines.iter_mut().filter_map(|(rank, line)| Some(((*rank, line.peek()?.place.in_turn(cutoff)), line)));
            fronts.min_by_key(|(turn, _)| *turn)?.1.next()
        })
    }

    pub(super) fn wake(&mut self) {
        self.lines.iter_mut().for_each(|(_, line)| line.wake());
    }

    /// The lines in which somebody may be worth judging, each with its score, the lowest first.
    pub(super) fn awake(&self, scores: &Scores) -> SmallVec<[(f64, usize); 4]> {
        let awake = self.lines.iter().enumerate().filter(|(_, (_, line))| !line.rests());
        let mut awake: SmallVec<[_; 4]> =
            SmallVec::from_iter(awake.map(|(index, (account, _))| (scores.of(account), index)));
        awake.sort_by(|a, b| a.0.total_cmp(&b.0));
        awake
    }
}
