//! The Workloads that wait in one queue, and which of them are worth judging.
//!
//! Workloads of one form share a lane, which finds the first one that is small enough without visiting the others.

use std::sync::Arc;

use super::demand::{Demand, Form, Place, Sizes};
use crate::Amount;
use crate::sorted::{Sorted, Summary};

/// After this many Workloads of a lane were judged in vain, those that are at least as large as one of them are not
/// judged until the line is woken. Victim searches are greedy, so in rare cases a larger one would have succeeded.
const PATIENCE: usize = 6;

#[derive(Clone)]
struct Smallest(Sizes);

impl Summary<Arc<Demand>> for Smallest {
    fn of(demand: &Arc<Demand>) -> Self {
        Self(Sizes::from_slice(&demand.least))
    }

    fn absorb(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).min(*other));
    }
}

#[derive(Clone)]
struct Lane {
    form: Arc<Form>,
    waiting: Sorted<Place, Arc<Demand>, Smallest>,
    /// The sizes of those judged in vain since the line was woken.
    failed: Vec<Sizes>,
}

impl Lane {
    fn is_hopeless(&self, sizes: &[Amount]) -> bool {
        let exceeds = |failed: &Sizes| sizes.iter().zip(failed).all(|(size, failed)| size >= failed);
        self.failed.len() >= PATIENCE && self.failed.iter().rev().any(exceeds)
    }
}

#[derive(Clone, Default)]
pub(super) struct Line {
    lanes: Vec<Lane>,
    /// Everyone before this place was judged in vain since the line was woken. None if everyone was.
    unjudged: Option<Place>,
    /// The exceptions: those who have joined ahead of that place.
    newcomers: Sorted<Place, Arc<Demand>>,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub(super) fn shared_form(&self, form: Form) -> Arc<Form> {
        self.lanes.iter().find(|lane| *lane.form == form).map_or_else(|| Arc::new(form), |lane| lane.form.clone())
    }

    pub(super) fn insert(&mut self, demand: Arc<Demand>) {
        if self.is_empty() {
            self.wake();
        }
        if self.unjudged.is_none_or(|from| demand.place < from) {
            self.newcomers.insert(demand.place, demand.clone());
        }
        let lane = self.lanes.iter().position(|lane| lane.form == demand.form).unwrap_or_else(|| {
            self.lanes.push(Lane { form: demand.form.clone(), waiting: Sorted::default(), failed: Vec::new() });
            self.lanes.len() - 1
        });
        self.lanes[lane].waiting.insert(demand.place, demand);
    }

    pub(super) fn remove(&mut self, place: &Place) {
        self.newcomers.remove(place);
        if self.lanes.iter_mut().any(|lane| lane.waiting.remove(place).is_some()) {
            self.lanes.retain(|lane| !lane.waiting.is_empty());
        }
    }

    pub(super) fn get(&self, place: &Place) -> Option<&Arc<Demand>> {
        self.lanes.iter().find_map(|lane| lane.waiting.get(place))
    }

    pub(super) fn first(&self) -> Option<&Arc<Demand>> {
        self.first_from(&Place::FRONT)
    }

    pub(super) fn first_from(&self, from: &Place) -> Option<&Arc<Demand>> {
        earliest(self.lanes.iter().filter_map(|lane| lane.waiting.first_from(from)))
    }

    /// Makes everyone worth judging again.
    pub(super) fn wake(&mut self) {
        self.unjudged = Some(Place::FRONT);
        self.newcomers = Sorted::default();
        self.lanes.iter_mut().for_each(|lane| lane.failed.clear());
    }

    /// Whether everyone has been judged in vain.
    pub(super) fn rests(&self) -> bool {
        self.unjudged.is_none() && self.newcomers.is_empty()
    }

    pub(super) fn newcomer(&self) -> Option<&Arc<Demand>> {
        self.newcomers.first_from(&Place::FRONT).map(|(_, demand)| demand)
    }

    /// The first who has not been judged, newcomers aside.
    pub(super) fn first_unjudged(&self) -> Option<&Arc<Demand>> {
        self.first_from(self.unjudged.as_ref()?)
    }

    /// Passes over everyone who is out of reach, newcomers aside, and returns the first who is not.
    pub(super) fn skip_to(&mut self, within_reach: impl Fn(&Form, &[Amount]) -> bool) -> Option<Arc<Demand>> {
        let from = self.unjudged?;
        let lanes = self.lanes.iter().filter(|lane| lane.form.uncovered.is_none());
        let found = earliest(lanes.filter_map(|lane| {
            lane.waiting.find_from(&from, &|least| within_reach(&lane.form, &least.0) && !lane.is_hopeless(&least.0))
        }));
        self.unjudged = found.map(|demand| demand.place);
        found.cloned()
    }

    /// Notes that the first worth judging was judged in vain.
    pub(super) fn pass_over(&mut self, demand: &Demand) {
        if self.newcomers.remove(&demand.place).is_none() {
            self.unjudged = Some(demand.place.next());
            if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.form == demand.form) {
                lane.failed.push(demand.least.clone());
            }
        }
    }
}

fn earliest<'a>(found: impl Iterator<Item = (Place, &'a Arc<Demand>)>) -> Option<&'a Arc<Demand>> {
    found.min_by_key(|(place, _)| *place).map(|(_, demand)| demand)
}
