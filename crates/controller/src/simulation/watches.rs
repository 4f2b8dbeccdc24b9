//! Lists and watches. The events of each kind keep their order, and each kind's watch lags and breaks on its own.

use std::collections::{BTreeMap, VecDeque};

use super::api_server::Revision;
use super::coverage::Milestone;
use super::network::Fault;
use super::process::{self, ProcessId};
use super::world::{Event, SECOND, World};
use crate::watched_kind::{Demand, Observation, WatchedKind, watched_kinds};

/// The watches of one process.
#[derive(Default)]
pub(super) struct Watches {
    by_kind: BTreeMap<WatchedKind, Watch>,
    demanded: Vec<Demand>,
}

#[derive(Default)]
struct Watch {
    /// None if the kind must be listed first.
    undelivered: Option<VecDeque<Observation>>,
    has_delivery_scheduled: bool,
}

fn watches_of(world: &mut World, id: ProcessId) -> &mut Watches {
    &mut world.processes.get_mut(&id).unwrap().watches
}

/// Lists every kind again, except most of the `resumable` kinds. For these, the events that the process has missed so far
/// take the place of the list.
pub(super) fn restart(world: &mut World, id: ProcessId, resumable: &[WatchedKind]) {
    let mut old = std::mem::take(watches_of(world, id));
    watched_kinds(&world.scenario.settings.clone()).for_each(|kind| start(world, id, kind));
    meet_demand(world, id);
    let demanded = watches_of(world, id).demanded.clone();
    let is_demanded_otherwise =
        |kind: &WatchedKind| demanded.iter().any(|new| new.0 == *kind && !old.demanded.contains(new));
    for kind in resumable.iter().filter(|kind| !is_demanded_otherwise(kind)) {
        let missed = old.by_kind.remove(kind).and_then(|watch| watch.undelivered).filter(|_| world.rng.percent(80));
        // A list that has been made, and is yet to be delivered, leaves the real watch without a position.
        let is_change =
            |observation: &Observation| matches!(observation, Observation::Present(_) | Observation::Deleted(_));
        let Some(mut missed) = missed.filter(|missed| missed.iter().all(is_change)) else { continue };
        world.coverage.extend((!missed.is_empty()).then_some(Milestone::ResumedBehind));
        missed.push_front(Observation::Resuming);
        missed.push_back(Observation::Listed);
        watches_of(world, id).by_kind.entry(*kind).and_modify(|watch| watch.undelivered = Some(missed));
    }
}

/// A watch that is no longer demanded goes on, since the buffered events of a real watch may still arrive.
pub(super) fn meet_demand(world: &mut World, id: ProcessId) {
    let demanded = world.processes[&id].driver.controller.demanded();
    let before = std::mem::replace(&mut watches_of(world, id).demanded, demanded.clone());
    demanded.into_iter().filter(|demand| !before.contains(demand)).for_each(|(kind, _)| start(world, id, kind));
}

fn start(world: &mut World, id: ProcessId, kind: WatchedKind) {
    watches_of(world, id).by_kind.entry(kind).or_default().undelivered = None;
    schedule_delivery(world, id, kind);
}

fn schedule_delivery(world: &mut World, id: ProcessId, kind: WatchedKind) {
    let watch = watches_of(world, id).by_kind.get_mut(&kind).unwrap();
    let is_listed = watch.undelivered.is_some();
    if !std::mem::replace(&mut watch.has_delivery_scheduled, true) {
        let max = if is_listed && world.injects(Fault::LateEvents) { 20 * SECOND } else { 20 };
        world.schedule_within(max, Event::Deliver(id, kind));
    }
}

pub(super) fn broadcast(world: &mut World, revision: &Revision) {
    let mut observation = None;
    for id in Vec::from_iter(world.processes.keys().copied()) {
        let watch = watches_of(world, id).by_kind.get_mut(&revision.kind);
        if let Some(undelivered) = watch.and_then(|watch| watch.undelivered.as_mut()) {
            undelivered.push_back(observation.get_or_insert_with(|| revision.observation()).clone());
            schedule_delivery(world, id, revision.kind);
        }
    }
}

pub(super) fn deliver(world: &mut World, id: ProcessId, kind: WatchedKind) {
    let Some(watch) = world.processes.get_mut(&id).and_then(|process| process.watches.by_kind.remove(&kind)) else {
        return;
    };
    if !world.scenario.can_read(kind) {
        return [Observation::Listing, Observation::Unreadable].into_iter().for_each(|it| show(world, id, kind, it));
    }
    let mut undelivered = watch.undelivered.unwrap_or_else(|| world.server.observe_all(kind).collect());
    let count = undelivered.len().min(world.rng.pick(&[2, 4, usize::MAX]));
    undelivered.drain(..count).for_each(|observation| show(world, id, kind, observation));
    // Most kinds have no objects. Breaking their watches would only keep the controller from ever catching up.
    if world.server.list(kind).next().is_some() && world.injects(Fault::MissedEvents) {
        watches_of(world, id).by_kind.insert(kind, Watch { undelivered: None, has_delivery_scheduled: true });
        return world.schedule_within(10 * SECOND, Event::Deliver(id, kind));
    }
    let has_more = !undelivered.is_empty();
    watches_of(world, id).by_kind.insert(kind, Watch { undelivered: Some(undelivered), has_delivery_scheduled: false });
    if has_more {
        schedule_delivery(world, id, kind);
    }
}

fn show(world: &mut World, id: ProcessId, kind: WatchedKind, observation: Observation) {
    let mut times = 1;
    if let Observation::Present(object) | Observation::Deleted(object) = &observation {
        let meta = &object.meta;
        if kind == WatchedKind::Pod {
            world.checkers.pods.note_seen(id, &meta.name);
        }
        world.trace(format_args!("process {id} sees {kind:?} {} @{}", meta.name, meta.resource_version));
        times += usize::from(world.injects(Fault::RepeatedEvent));
    } else {
        world.trace(format_args!("process {id}: {kind:?} {observation:?}"));
    }
    let now = world.clocks();
    world.processes.get_mut(&id).unwrap().driver.observe(std::iter::repeat_n((kind, observation), times), now);
    process::wake_soon(world, id);
}
