//! The nodes that a pod set can run on, in the order of their topology. Matching labels is slow, so results are cached.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::NodeIndex;
use super::request::PodSetRequest;
use crate::sorted_map::mix_hash;
use crate::{Name, Node, NodeCache, NodeConstraints};

/// The cache is cleared when its entries together list more nodes than this.
const MAX_KEPT: usize = 500_000;
/// The fixed size of one entry, counted in nodes.
const OVERHEAD: usize = 50;

pub(super) type FeasibleKey = (Arc<NodeConstraints>, SmallVec<[Name; 2]>);

#[derive(Clone, Default)]
pub(super) struct FeasibleNodesCache(RefCell<(FxHashMap<FeasibleKey, Arc<FeasibleNodes>>, usize)>);

pub(super) struct FeasibleNodes {
    pub(super) infos: Vec<NodeIndex>,
    /// Tier 0 has one domain with all nodes, and each topology level has a tier. A domain is the range of its children
    /// in the next tier or, for the last tier, in `infos`.
    pub(super) tiers: Vec<Vec<Range<usize>>>,
    /// One node of each size. If the pods rule out all the flavor's nodes, any one node of the flavor.
    pub(super) samples: Vec<Arc<Node>>,
}

impl PodSetRequest {
    pub(super) fn feasible_key(&self) -> FeasibleKey {
        (self.profile.constraints.clone(), self.flavors.iter().map(|flavor| flavor.name.clone()).collect())
    }
}

impl NodeCache {
    pub(super) fn feasible(&self, request: &PodSetRequest) -> Arc<FeasibleNodes> {
        let (known, size) = &mut *self.feasible_cache.0.borrow_mut();
        if *size > MAX_KEPT {
            (*known, *size) = Default::default();
        }
        let feasible = known.entry(request.feasible_key()).or_insert_with(|| {
            let feasible = self.gather(request);
            *size += feasible.infos.len() + OVERHEAD;
            Arc::new(feasible)
        });
        feasible.clone()
    }

    fn gather(&self, request: &PodSetRequest) -> FeasibleNodes {
        let nodes = self.infos.iter().enumerate().filter_map(|(index, info)| Some((index, info.node.as_ref()?)));
        let mut members: Vec<(SmallVec<[_; 4]>, _, _)> = (nodes
            .filter(|(_, node)| request.profile.accepts(node, &request.flavors)))
        .map(|(index, node)| (request.levels().iter().map(|level| node.label(level)).collect(), node, index))
        .collect();
        // Labels are interned, so most comparisons need only their addresses.
        let address = |value: &Option<&Name>| value.map(|interned| interned.as_ptr());
        let first_difference = |a: &[_], b: &[_]| a.iter().zip(b).position(|(a, b)| address(a) != address(b));
        members.sort_by(|a, b| match first_difference(&a.0, &b.0) {
            Some(level) => a.0[level].cmp(&b.0[level]),
            None => a.1.name.cmp(&b.1.name),
        });

        // Builds the tiers from the nodes upwards. `firsts` has the position of the first node of each domain in the
        // tier below.
        let (mut tiers, mut firsts) = (Vec::new(), Vec::from_iter(0..members.len()));
        for depth in (0..=request.levels().len()).rev() {
            let (mut tier, mut next_firsts, mut start) = (Vec::new(), Vec::new(), 0);
            for siblings in
                firsts.chunk_by(|&a, &b| first_difference(&members[a].0[..depth], &members[b].0[..depth]).is_none())
            {
                tier.push(start..start + siblings.len());
                next_firsts.push(siblings[0]);
                start += siblings.len();
            }
            tiers.insert(0, tier);
            firsts = next_firsts;
        }

        let mut sizes = FxHashSet::default();
        let size = |node: &Node| mix_hash(Vec::from_iter(node.allocatable.iter().map(|s| (s.symbol, s.amount))));
        let mut samples: Vec<_> =
            members.iter().map(|member| member.1).filter(|node| sizes.insert(size(node))).cloned().collect();
        if samples.is_empty() {
            samples.extend(
                self.nodes().find(|node| request.flavors.iter().all(|flavor| node.belongs_to(flavor))).cloned(),
            );
        }
        FeasibleNodes { infos: members.into_iter().map(|(.., index)| index).collect(), tiers, samples }
    }
}

impl FeasibleNodes {
    pub(super) fn first_node(&self, tier: usize, domain: usize) -> NodeIndex {
        self.infos[self.tiers[tier..].iter().fold(domain, |domain, tier| tier[domain].start)]
    }
}
