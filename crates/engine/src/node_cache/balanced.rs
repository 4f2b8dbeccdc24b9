//! Balanced placement: pods that prefer a level go to the fewest domains, and are spread evenly one level below.

use std::cmp::Reverse;
use std::ops::Range;

use super::domains::{DomainCapacity, fewest};
use super::overlay::PodsByNode;

/// A way to place the pods within one domain above the preferred level.
struct Spread {
    /// The fewest pods that any of the domains gets.
    least: u64,
    preferred_domains: usize,
    /// The domains that the pods are spread over, the largest first.
    domains: Vec<usize>,
}

/// The fewest of the domains that together hold the pods. None if all do not.
fn cover(mut domains: Vec<usize>, room: &[u64], pods: u64) -> Option<Vec<usize>> {
    domains.retain(|&domain| room[domain] > 0);
    domains.sort_by_key(|&domain| Reverse(room[domain]));
    let shares = fewest(&domains, room, pods, |_| ());
    (shares.iter().map(|(_, share)| share).sum::<u64>() == pods)
        .then(|| shares.into_iter().map(|(domain, _)| domain).collect())
}

impl DomainCapacity<'_> {
    /// None unless the pods ask for that, and one domain of the level above the preferred one holds them.
    pub(super) fn balanced(&self, pods: u32) -> Option<PodsByNode> {
        self.request.profile.topology_request.as_ref().filter(|wanted| wanted.is_balanced && !wanted.is_required)?;
        let (preferred, lowest) = (*self.request.tiers().end(), self.request.levels().len());
        let (slice_tier, size) = self.slices.first().copied().unwrap_or((lowest, 1));
        let (tier, all) = (slice_tier.min(preferred + 1), self.rounded(pods));
        let spreads = self.feasible.tiers[preferred.checked_sub(1)?]
            .iter()
            .filter_map(|above| self.spread(above.clone(), (preferred, tier), (all, size)));
        let Spread { least, domains, .. } =
            spreads.min_by_key(|spread| (Reverse(spread.least), spread.preferred_domains))?;
        let (mut rest, mut positions) = (all.checked_sub(least * domains.len() as u64)?, Vec::new());
        for domain in domains {
            let more = rest.min(self.room[tier][domain] - least);
            rest -= more;
            self.descend(tier, domain, least + more, &mut positions);
        }
        Some(self.counts(positions, pods))
    }

    /// `within` has domains of the tier `preferred`. The pods are spread over domains of `tier`, in slices of `size`.
    fn spread(
        &self,
        within: Range<usize>,
        (preferred, tier): (usize, usize),
        (pods, size): (u64, u64),
    ) -> Option<Spread> {
        let below = |domain: usize| {
            if tier == preferred { domain..domain + 1 } else { self.feasible.tiers[preferred][domain].clone() }
        };
        let room = &self.room[tier];
        let mut largest = Vec::from_iter(within.clone().flat_map(below).map(|domain| room[domain]));
        let needed = cover(within.clone().flat_map(below).collect(), room, pods)?.len();
        largest.sort_unstable_by_key(|room| Reverse(*room));
        let least = (pods / size / needed as u64 * size).min(largest[needed - 1]);
        let is_large_enough = |domain: &usize| room[*domain] >= least;
        let mut usable = vec![0; within.end];
        within
            .clone()
            .for_each(|domain| usable[domain] = below(domain).filter(is_large_enough).map(|child| room[child]).sum());
        let chosen = cover(within.collect(), &usable, pods)?;
        let domains = cover(chosen.iter().copied().flat_map(below).filter(is_large_enough).collect(), room, pods)?;
        Some(Spread { least, preferred_domains: chosen.len(), domains })
    }
}
