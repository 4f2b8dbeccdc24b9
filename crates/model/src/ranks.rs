//! Assigns each gated pod to a domain of its topology assignment, in the order of the pods' ranks.

use berth_api::keys;
use berth_engine::{Labels, Placement};

use crate::digest::SpecDigest;
use crate::pod::UnboundPod;

impl SpecDigest {
    /// The pod's rank within its pod set, if its labels give one. `admitted` is the number of pods that the pod set was
    /// admitted with.
    pub fn rank(&self, pod_set: usize, admitted: u32, pod: &UnboundPod) -> Option<u32> {
        let (pods, request) = self.pod_sets.get(pod_set).and_then(|pods| Some((pods, pods.topology.as_ref()?)))?;
        let number = |labels: &Labels, key: &String| labels.get(key)?.parse::<u32>().ok();
        let index_label = request.pod_index_label.as_ref()?;
        // In a pod set group, the leader has the first index. That is not so if the members are Jobs, which each count
        // from 0.
        let is_leader = |(index, other): &(usize, &crate::digest::PodSetDigest)| {
            let group = other.topology.as_ref().and_then(|other| other.pod_set_group_name.as_ref());
            group.is_some()
                && group == request.pod_set_group_name.as_ref()
                && (other.count, *index) < (pods.count, pod_set)
        };
        let leaders = self.pod_sets.iter().enumerate().filter(is_leader).map(|(_, leader)| leader.count);
        let offset = leaders.filter(|_| index_label != keys::JOB_INDEX).fold(pod.index_offset, u32::saturating_add);
        let index = number(&pod.labels, index_label)?.checked_sub(offset)?;
        let Some(group_label) = &request.sub_group_index_label else { return Some(index) };
        let size = admitted.checked_div(u32::try_from(request.sub_group_count?).ok()?).filter(|size| index < *size)?;
        number(&pod.labels, group_label)?.checked_mul(size)?.checked_add(index)
    }
}

/// Picks a domain for each pod: the domain of its rank if that has room, or else the first domain with room. `free` has
/// the number of pods that each domain still takes, and is decremented.
pub fn assign(placement: &Placement, free: &mut [u32], ranks: &[Option<u32>]) -> Vec<Option<usize>> {
    let ends = placement.domains.iter().scan(0, |end: &mut u64, (_, pods)| {
        *end += u64::from(*pods);
        Some(*end)
    });
    let ends: Vec<_> = ends.collect();
    let mut take =
        |domain: usize| free.get_mut(domain).filter(|left| **left > 0).map(|left| *left -= 1).map(|()| domain);
    let mut domains: Vec<_> =
        ranks.iter().map(|rank| take(ends.partition_point(|end| *end <= rank.map_or(u64::MAX, u64::from)))).collect();
    let mut first = 0;
    for domain in domains.iter_mut().filter(|domain| domain.is_none()) {
        *domain = (first..ends.len()).find_map(&mut take);
        first = domain.unwrap_or(ends.len());
    }
    domains
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ranked_pods_get_their_own_domains_before_others_fill_what_is_left() {
        let placement = Placement { levels: Vec::new(), domains: vec![(Vec::new(), 2), (Vec::new(), 2)] };
        let ranks = [None, Some(9), Some(0), Some(3), Some(2)];
        assert_eq!(assign(&placement, &mut [2, 2], &ranks), [Some(0), None, Some(0), Some(1), Some(1)]);
        assert_eq!(assign(&placement, &mut [0, 1], &[Some(0)]), [Some(1)]);
    }

    #[test]
    fn a_rank_counts_subgroups_and_leaves_out_the_leader() {
        let pod_set = |count: u32, request: serde_json::Value| json!({"count": count, "template": {}, "topologyRequest": request});
        let pod_sets = [
            pod_set(6, json!({"podIndexLabel": "i", "subGroupIndexLabel": "g", "subGroupCount": 2})),
            pod_set(1, json!({"podSetGroupName": "all"})),
            pod_set(4, json!({"podIndexLabel": "i", "podSetGroupName": "all"})),
        ];
        let spec = SpecDigest::read(&serde_json::from_value(json!({"podSets": pod_sets})).unwrap());
        let labels = Labels::from([("i".into(), "2".into()), ("g".into(), "1".into())]);
        let pod = UnboundPod { labels, ..UnboundPod::default() };
        assert_eq!([0, 1, 2].map(|pod_set| spec.rank(pod_set, 6, &pod)), [Some(5), None, Some(1)]);
    }
}
