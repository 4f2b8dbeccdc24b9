//! The Workloads that wait in one queue, and which of them are worth judging.
//!
//! Workloads of one form share a lane. Within it, those of like sizes share a bin, which finds the first that is small
//! enough without visiting the others. One bin for all would not do: its smallest CPU request and its smallest memory
//! request would belong to different Workloads, and rule out little.

use std::cmp::Reverse;
use std::sync::Arc;

use super::demand::{Demand, Form, Place, Sizes};
use super::layout::{Layout, Member};
use super::reach::{Reach, lies_within};
use crate::sorted::{Sorted, Summary};
use crate::{Amount, Time};

/// After this many Workloads of a lane were judged in vain, those that are at least as large as one of them are not
/// judged until the line is woken. Victim searches are greedy, so in rare cases a larger one would have succeeded.
const PATIENCE: usize = 6;

/// A lane is divided into bins only past this length, so that short lines stay cheap.
const UNDIVIDED: usize = 32;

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

/// The binary orders of magnitude of the first few sizes. None for the bin that takes all sizes.
type Magnitudes = Option<[u8; 3]>;

fn magnitudes(sizes: &[Amount]) -> Magnitudes {
    Some(std::array::from_fn(|index| sizes.get(index).map_or(0, |size| size.leading_zeros() as u8)))
}

type Bin = Sorted<Place, Arc<Demand>, Smallest>;

#[derive(Clone)]
struct Lane {
    form: Arc<Form>,
    bins: Vec<(Magnitudes, Bin)>,
    length: usize,
    /// The sizes of those judged in vain since the line was woken.
    failed: Vec<Sizes>,
}

impl Lane {
    fn insert(&mut self, demand: Arc<Demand>) {
        self.length += 1;
        let wanted = magnitudes(&demand.least).filter(|_| self.length > UNDIVIDED);
        let bin = self.bins.binary_search_by_key(&wanted, |bin| bin.0).unwrap_or_else(|index| {
            self.bins.insert(index, (wanted, Sorted::default()));
            index
        });
        self.bins[bin].1.insert(demand.place, demand);
    }

    fn remove(&mut self, demand: &Demand) {
        for wanted in [None, magnitudes(&demand.least)] {
            if let Ok(bin) = self.bins.binary_search_by_key(&wanted, |bin| bin.0)
                && self.bins[bin].1.remove(&demand.place).is_some()
            {
                self.length -= 1;
                if self.bins[bin].1.is_empty() {
                    self.bins.remove(bin);
                }
                return;
            }
        }
    }

    fn is_hopeless(&self, sizes: &[Amount]) -> bool {
        self.failed.len() >= PATIENCE && self.failed.iter().rev().any(|failed| lies_within(failed, sizes))
    }
}

#[derive(Clone, Default)]
pub(super) struct Line {
    everyone: Sorted<Place, Arc<Demand>>,
    /// The same again if the shortest goes first.
    by_age: Sorted<Place, Arc<Demand>>,
    lanes: Vec<Lane>,
    /// Everyone before this place was judged in vain since the line was woken. None if everyone was.
    unjudged: Option<Place>,
    /// The exceptions: those who have joined ahead of that place.
    newcomers: Sorted<Place, Arc<Demand>>,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.everyone.is_empty()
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
        self.everyone.insert(demand.place, demand.clone());
        if demand.place != demand.place.by_age() {
            self.by_age.insert(demand.place.by_age(), demand.clone());
        }
        let lane = self.lanes.iter().position(|lane| lane.form == demand.form).unwrap_or_else(|| {
            self.lanes.push(Lane { form: demand.form.clone(), bins: Vec::new(), length: 0, failed: Vec::new() });
            self.lanes.len() - 1
        });
        self.lanes[lane].insert(demand);
    }

    pub(super) fn remove(&mut self, place: &Place) {
        let Some(demand) = self.everyone.remove(place) else { return };
        self.newcomers.remove(place);
        self.by_age.remove(&place.by_age());
        self.lanes.iter_mut().filter(|lane| lane.form == demand.form).for_each(|lane| lane.remove(&demand));
        self.lanes.retain(|lane| lane.length > 0);
    }

    pub(super) fn get(&self, place: &Place) -> Option<&Arc<Demand>> {
        self.everyone.get(place)
    }

    pub(super) fn first(&self) -> Option<&Arc<Demand>> {
        self.first_from(&Place::FRONT)
    }

    pub(super) fn first_from(&self, from: &Place) -> Option<&Arc<Demand>> {
        self.everyone.first_from(from).map(|(_, demand)| demand)
    }

    /// The front of each priority that somebody has.
    fn levels(&self) -> impl Iterator<Item = Place> {
        let level = |from: Place| Some(Place { priority: self.first_from(&from)?.place.priority, ..Place::FRONT });
        std::iter::successors(level(Place::FRONT), move |above| {
            level(Place { priority: Reverse(above.priority.0.checked_sub(1)?), ..Place::FRONT })
        })
    }

    /// Everyone, in the order of [`Place::in_turn`].
    pub(super) fn in_turn(&self, cutoff: Time) -> impl Iterator<Item = &Arc<Demand>> {
        self.levels().flat_map(move |level| {
            let is_level = move |demand: &&Arc<Demand>| demand.place.priority == level.priority;
            let has_moved_up = move |demand: &&Arc<Demand>| demand.place.in_turn(cutoff) != demand.place;
            let overdue = self.by_age.iter_from(&level).take_while(is_level).take_while(has_moved_up);
            overdue
                .chain(self.everyone.iter_from(&level).take_while(is_level).filter(move |other| !has_moved_up(other)))
        })
    }

    /// If the shortest goes first, when the oldest was queued who is not overdue yet.
    pub(super) fn next_to_be_overdue(&self, cutoff: Time) -> Option<Time> {
        let oldest = |level: Place| {
            let (place, _) = self.by_age.first_from(&Place { queued_at: cutoff.saturating_add(1), ..level })?;
            (place.priority == level.priority).then_some(place.queued_at)
        };
        self.levels().filter_map(oldest).min()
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
    pub(super) fn skip_to(&mut self, reach: &Reach, layout: &Layout, queue: Member) -> Option<Arc<Demand>> {
        let (from, mut found) = (self.unjudged?, None::<&Arc<Demand>>);
        for lane in self.lanes.iter().filter(|lane| lane.form.uncovered.is_none()) {
            let sieve = reach.sieve(layout, queue, &lane.form);
            let passes = |least: &Smallest| sieve.passes(&least.0) && !lane.is_hopeless(&least.0);
            for (_, bin) in &lane.bins {
                found = bin.find_between(&from, found.map(|demand| &demand.place), &passes).or(found);
            }
        }
        self.unjudged = found.map(|demand| demand.place);
        found.cloned()
    }

    /// Notes that the first worth judging was judged in vain. Unless it is special, so would larger ones be.
    pub(super) fn pass_over(&mut self, demand: &Demand, is_special: bool) {
        if self.newcomers.remove(&demand.place).is_none() {
            self.unjudged = Some(demand.place.next());
            if let Some(lane) = self.lanes.iter_mut().find(|lane| !is_special && lane.form == demand.form) {
                lane.failed.push(demand.least.clone());
            }
        }
    }
}
