//! Matches every request against every device. A query is matched again only if the ResourceSlices have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::config::DeviceClassMapping;
use berth_engine::{Amount, DeviceLayout, Name, NameHash, NodeDevices, Offer, QueryId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Charge, DeviceIndex, Matches, Queries, Query};
use super::interner::Interner;
use super::layout::{Inventory, Published};
use super::selectors::Selectors;
use super::slice::SliceList;
use super::{charge, hash, qualified};

/// A device that a query matches, with what the request would take of each of its capacities.
type Matched<'a> = (&'a Published<'a>, Arc<[i64]>);

struct Answer {
    matches: Result<Matches, String>,
    /// By the index of the node.
    offers: Vec<(u32, Arc<[Offer]>)>,
    /// For a query of a whole class: by the index of the node, what its devices are worth under each mapping.
    capacity: Vec<(u32, Name, Amount)>,
    /// False if a selector had its turn before it had seen all devices.
    is_final: bool,
}

/// Needs a thread with a stack of [`berth_api::device_selector::STACK_BYTES`].
pub struct Matcher {
    mappings: Vec<DeviceClassMapping>,
    selectors: Selectors,
    slices: SliceList,
    /// By the index of the node.
    layouts: Vec<Arc<DeviceLayout>>,
    answers: FxHashMap<QueryId, Answer>,
    /// The queries that the last index has answered.
    published: FxHashSet<QueryId>,
}

fn units(milli: i64) -> Amount {
    milli.max(0).unsigned_abs().div_ceil(1000).into()
}

impl Matcher {
    pub fn new(mappings: &[DeviceClassMapping]) -> Self {
        let (selectors, slices, layouts, answers, published) = Default::default();
        Self { mappings: mappings.to_vec(), selectors, slices, layouts, answers, published }
    }

    /// False if a slow selector has yet to see some devices, so that [`Self::run`] must be called again.
    pub fn is_done(&self) -> bool {
        self.answers.values().all(|answer| answer.is_final)
    }

    /// How often a selector has been evaluated.
    pub fn evaluations(&self) -> u64 {
        self.selectors.evaluations
    }

    pub fn run(&mut self, slices: &SliceList, Queries(queries): &Queries) -> DeviceIndex {
        let (inventory, has_new_slices) = (Inventory::of(slices), *slices != self.slices);
        if has_new_slices {
            let (mut labels, mut layouts) = (Interner::default(), Interner::default());
            self.layouts = inventory.nodes.iter().map(|node| layouts.intern(node.layout(&mut labels))).collect();
            self.slices = slices.clone();
        }
        self.answers.retain(|id, answer| !has_new_slices && answer.is_final && queries.contains_key(id));
        for (id, query) in queries {
            if !self.answers.contains_key(id) {
                let answer = self.answer(query, &inventory);
                self.answers.insert(*id, answer);
            }
        }
        let of_queries = queries
            .values()
            .flat_map(|it| it.filter.selectors.iter().chain(it.class_selectors.iter().flat_map(|it| &**it)));
        let of_sources = self.mappings.iter().flat_map(|mapping| &mapping.sources).map(|source| &*source.selector);
        let in_use = FxHashSet::from_iter(of_queries.map(|text| &**text).chain(of_sources));
        self.selectors.end_run(|text| in_use.contains(text), has_new_slices);
        // A new query is answered only once it has seen all devices. A known one goes without the newest for a while.
        self.published = self
            .answers
            .iter()
            .filter(|(id, it)| it.is_final || self.published.contains(id))
            .map(|(id, _)| *id)
            .collect();
        self.index(&inventory, BTreeSet::from_iter(queries.values().flat_map(|query| &query.filter.attributes)))
    }

    fn index(&self, inventory: &Inventory, attributes: BTreeSet<&String>) -> DeviceIndex {
        let (mut index, mut values) = (DeviceIndex::default(), Interner::default());
        let mut nodes = Vec::from_iter(inventory.nodes.iter().zip(&self.layouts).map(|(node, layout)| NodeDevices {
            layout: layout.clone(),
            offers: FxHashMap::default(),
            attributes:
                attributes.iter().map(|name| (NameHash(hash(name)), values.intern(node.values_of(name)))).collect(),
        }));
        for (id, answer) in self.answers.iter().filter(|(id, _)| self.published.contains(id)) {
            index.matches.insert(*id, answer.matches.clone());
            answer
                .offers
                .iter()
                .for_each(|(node, offers)| _ = nodes[*node as usize].offers.insert(*id, offers.clone()));
            for (node, resource, amount) in &answer.capacity {
                // Two classes of a mapping usually offer the same GPUs, whole and in parts.
                let of_node = index.capacity.entry(inventory.nodes[*node as usize].name.clone()).or_default();
                of_node.entry(resource.clone()).and_modify(|known| *known = (*known).max(*amount)).or_insert(*amount);
            }
        }
        index.nodes =
            inventory.nodes.iter().map(|node| node.name.clone()).zip(nodes.into_iter().map(Arc::new)).collect();
        index
    }

    fn answer(&mut self, query: &Query, inventory: &Inventory) -> Answer {
        self.selectors.has_skipped = false;
        let (mut offers, mut capacity) = (Vec::new(), Vec::new());
        let matches = self.matching(query, inventory).and_then(|matched| {
            let mut charges = Vec::new();
            let mappings = self
                .mappings
                .iter()
                .filter(|it| it.device_class_names.iter().any(|name| **name == *query.filter.class));
            for mapping in mappings {
                let costs = costs(&mut self.selectors, mapping, &matched)?;
                charges.push(summed(mapping, &costs));
                if *query.filter == super::Filter::of_class(&query.filter.class) {
                    capacity.extend(
                        worth(mapping, &costs)
                            .into_iter()
                            .map(|(node, amount)| (node, mapping.name.as_str().into(), amount)),
                    );
                }
            }
            offers = self.offers(query, &matched);
            Ok(described(query, &matched, charges))
        });
        Answer { matches, offers, capacity, is_final: !self.selectors.has_skipped }
    }

    fn matching<'a>(&mut self, query: &Query, inventory: &'a Inventory<'a>) -> Result<Vec<Matched<'a>>, String> {
        let mut devices = Vec::from_iter(inventory.devices.iter().filter(|_| query.class_selectors.is_some()));
        for selector in query.class_selectors.iter().flat_map(|it| &**it).chain(&query.filter.selectors) {
            self.selectors.retain(selector, &mut devices, |published| &published.device.description)?;
        }
        let mut shares = FxHashMap::default();
        let with_share = devices.into_iter().filter_map(|published| {
            let description = &published.device.description;
            let key = (description.capacities.as_ptr() as usize, description.allows_multiple_allocations);
            let share: &Option<Arc<[i64]>> =
                shares.entry(key).or_insert_with(|| description.share(&query.filter.capacity).map(Arc::from));
            Some((published, share.clone()?))
        });
        Ok(with_share.collect())
    }

    fn offers(&self, Query { filter, .. }: &Query, matched: &[Matched]) -> Vec<(u32, Arc<[Offer]>)> {
        let offer = |(published, share): &Matched| {
            let (description, (node, device)) = (&published.device.description, published.place?);
            let is_usable =
                description.taints.iter().all(|taint| filter.tolerations.iter().any(|it| it.tolerates(taint)))
                    && filter
                        .attributes
                        .iter()
                        .all(|name| description.attribute(qualified(&description.driver, name)).is_some());
            let counters = self.layouts[node as usize].devices()[device as usize].capacities.iter().flatten();
            is_usable.then(|| Offer {
                device,
                share: counters.map(|(_, counter)| *counter).zip(share.iter().copied()).collect(),
            })
        };
        let (mut interner, node_of) =
            (Interner::default(), |(published, _): &Matched| published.place.map(|(node, _)| node));
        let by_node = matched.chunk_by(|a, b| node_of(a) == node_of(b));
        by_node
            .filter_map(|of_node| {
                Some((node_of(&of_node[0])?, interner.intern(Vec::from_iter(of_node.iter().filter_map(offer)))))
            })
            .collect()
    }
}

/// The devices that have a cost under the mapping. A device pays for each source that is for it.
fn costs<'a>(
    selectors: &mut Selectors,
    mapping: &DeviceClassMapping,
    matched: &[Matched<'a>],
) -> Result<Vec<(&'a Published<'a>, Amount)>, String> {
    let mut costs = vec![mapping.sources.is_empty().then_some(1); matched.len()];
    for source in &mapping.sources {
        let of_driver =
            matched.iter().enumerate().filter(|(_, (it, _))| it.is_complete && *it.slice.driver == *source.driver);
        let mut of_source = Vec::from_iter(of_driver);
        selectors.retain(&source.selector.as_str().into(), &mut of_source, |(_, (it, _))| &it.device.description)?;
        for (index, (published, share)) in of_source {
            if let Some(milli) = charge::by_source(source, published.device, share) {
                *costs[index].get_or_insert(0) += units(milli);
            }
        }
    }
    Ok(matched.iter().zip(costs).filter_map(|((published, _), cost)| Some((*published, cost?))).collect())
}

fn summed(mapping: &DeviceClassMapping, costs: &[(&Published, Amount)]) -> Charge {
    let mut by_node = BTreeMap::<_, Amount>::new();
    costs.iter().for_each(|(published, cost)| *by_node.entry(published.slice.node.as_ref()).or_default() += cost);
    let of_any_node = by_node.remove(&None).unwrap_or(0);
    Charge {
        resource: mapping.name.as_str().into(),
        devices: costs.len().min(Matches::MAX_COUNTED),
        least: costs.iter().map(|(_, cost)| *cost).min().unwrap_or(0),
        most: costs.iter().map(|(_, cost)| *cost).max().unwrap_or(0),
        of_node: by_node.into_values().max().unwrap_or(0) + of_any_node,
    }
}

/// By node. A GPU whose partitions overlap is worth what its largest partition costs, and a shared device its whole capacity.
fn worth(mapping: &DeviceClassMapping, costs: &[(&Published, Amount)]) -> BTreeMap<u32, Amount> {
    let mut by_parent = FxHashMap::<_, Amount>::default();
    for (Published { slice, device, place, .. }, cost) in costs {
        let Some((node, _)) = *place else { continue };
        let description = &device.description;
        let whole = mapping.sources.iter().filter(|_| description.allows_multiple_allocations);
        let whole = whole
            .filter_map(|source| Some(units(description.capacities[description.capacity_index(&source.name)?].value)));
        let parent = device.consumes.first().map(|counter| &*counter.set).ok_or(&device.name);
        let known = by_parent.entry((node, &slice.driver, &slice.pool, parent)).or_default();
        *known = whole.chain([*cost, *known]).max().unwrap_or(0);
    }
    let mut by_node = BTreeMap::new();
    by_parent.into_iter().for_each(|((node, ..), amount)| *by_node.entry(node).or_default() += amount);
    by_node
}

fn described(Query { filter, .. }: &Query, matched: &[Matched], charges: Vec<Charge>) -> Matches {
    let devices = || matched.iter().map(|(published, _)| published);
    let first_label = devices().next().and_then(|it| it.device.description.label());
    let label = first_label.filter(|first| devices().all(|it| it.device.description.label() == Some(first)));
    let identity = |it: &&Published| {
        (!it.device.description.allows_multiple_allocations)
            .then(|| hash((&it.slice.driver, &it.slice.pool, &it.device.name)))
    };
    Matches {
        count: matched.len().min(Matches::MAX_COUNTED),
        listed: devices().filter(|_| matched.len() <= Matches::MAX_LISTED).map(identity).collect(),
        are_local: devices().all(|it| it.slice.node.is_some()),
        label: label.map_or_else(|| format!("of class {}", filter.class).into(), Name::from),
        charges,
    }
}
