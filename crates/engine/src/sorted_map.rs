//! A sorted map that is cloned in constant time, and searched by summaries of its subtrees.
//!
//! It is a treap. Clones share their nodes until one of them changes.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// What is known of all the values in a subtree.
pub(crate) trait Summary<V>: Clone {
    fn of(value: &V) -> Self;
    fn absorb(&mut self, other: &Self);
}

impl<V> Summary<V> for () {
    fn of(_: &V) {}
    fn absorb(&mut self, (): &()) {}
}

type Link<K, V, S> = Option<Arc<Node<K, V, S>>>;

#[derive(Clone)]
struct Node<K, V, S> {
    key: K,
    value: V,
    summary: S,
    /// The treap's heap priority, which keeps the tree shallow whatever the order of insertion.
    weight: u64,
    left: Link<K, V, S>,
    right: Link<K, V, S>,
}

#[derive(Clone)]
pub(crate) struct SortedMap<K, V, S = ()> {
    root: Link<K, V, S>,
}

impl<K, V, S> Default for SortedMap<K, V, S> {
    fn default() -> Self {
        Self { root: None }
    }
}

/// A hash in which neighbouring values have nothing in common.
pub(crate) fn mix_hash(value: impl Hash) -> u64 {
    let mut bits = FxBuildHasher.hash_one(value);
    for multiplier in [0xbf58_476d_1ce4_e5b9_u64, 0x94d0_49bb_1331_11eb] {
        bits = (bits ^ (bits >> 30)).wrapping_mul(multiplier);
    }
    bits ^ (bits >> 31)
}

impl<K: Ord + Copy + Hash, V: Clone, S: Summary<V>> SortedMap<K, V, S> {
    pub(crate) fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    /// The key must not be there yet.
    pub(crate) fn insert(&mut self, key: K, value: V) {
        let node = Node { key, summary: S::of(&value), value, weight: mix_hash(key), left: None, right: None };
        Node::insert(&mut self.root, node);
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let value = self.get(key)?.clone();
        Node::remove(&mut self.root, key);
        Some(value)
    }

    /// The summary of all values. None if there are none.
    pub(crate) fn summary(&self) -> Option<&S> {
        self.root.as_ref().map(|root| &root.summary)
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.first_from(key).filter(|(found, _)| found == key).map(|(_, value)| value)
    }

    pub(crate) fn first_from(&self, from: &K) -> Option<(K, &V)> {
        let (mut link, mut first) = (&self.root, None);
        while let Some(node) = link {
            if node.key < *from {
                link = &node.right;
            } else {
                (link, first) = (&node.left, Some((node.key, &node.value)));
            }
        }
        first
    }

    /// The first value in `from..until` that passes the second test. A subtree's summary must pass the first test if
    /// any value in it passes the second.
    pub(crate) fn find_between(
        &self,
        from: &K,
        until: Option<&K>,
        tests: &(impl Fn(&S) -> bool, impl Fn(&V) -> bool),
    ) -> Option<&V> {
        Node::find(&self.root, from, until, tests)
    }

    pub(crate) fn iter_from(&self, from: &K) -> Iter<'_, K, V, S> {
        let (mut link, mut above) = (&self.root, SmallVec::new());
        while let Some(node) = link {
            if node.key < *from {
                link = &node.right;
            } else {
                above.push(&**node);
                link = &node.left;
            }
        }
        Iter { above }
    }
}

impl<K: Ord + Copy, V: Clone, S: Summary<V>> Node<K, V, S> {
    fn summarize(&mut self) {
        self.summary = S::of(&self.value);
        for child in [&self.left, &self.right].into_iter().flatten() {
            self.summary.absorb(&child.summary);
        }
    }

    fn insert(link: &mut Link<K, V, S>, mut new: Self) {
        match link {
            Some(node) if node.weight >= new.weight => {
                let node = Arc::make_mut(node);
                node.summary.absorb(&new.summary);
                Self::insert(if new.key < node.key { &mut node.left } else { &mut node.right }, new);
            }
            _ => {
                (new.left, new.right) = Self::split(link.take(), &new.key);
                new.summarize();
                *link = Some(Arc::new(new));
            }
        }
    }

    fn split(link: Link<K, V, S>, at: &K) -> (Link<K, V, S>, Link<K, V, S>) {
        let Some(mut top) = link else { return (None, None) };
        let node = Arc::make_mut(&mut top);
        let other;
        if node.key < *at {
            (node.right, other) = Self::split(node.right.take(), at);
            node.summarize();
            (Some(top), other)
        } else {
            (other, node.left) = Self::split(node.left.take(), at);
            node.summarize();
            (other, Some(top))
        }
    }

    fn join(low: Link<K, V, S>, high: Link<K, V, S>) -> Link<K, V, S> {
        match (low, high) {
            (Some(mut low), Some(high)) if low.weight >= high.weight => {
                let node = Arc::make_mut(&mut low);
                node.right = Self::join(node.right.take(), Some(high));
                node.summarize();
                Some(low)
            }
            (low @ Some(_), Some(mut high)) => {
                let node = Arc::make_mut(&mut high);
                node.left = Self::join(low, node.left.take());
                node.summarize();
                Some(high)
            }
            (low, high) => low.or(high),
        }
    }

    fn remove(link: &mut Link<K, V, S>, key: &K) {
        let Some(node) = link.as_mut().map(Arc::make_mut) else { return };
        match key.cmp(&node.key) {
            Ordering::Less => Self::remove(&mut node.left, key),
            Ordering::Greater => Self::remove(&mut node.right, key),
            Ordering::Equal => {
                *link = Self::join(node.left.take(), node.right.take());
                return;
            }
        }
        node.summarize();
    }

    fn find<'a>(
        link: &'a Link<K, V, S>,
        from: &K,
        until: Option<&K>,
        tests: &(impl Fn(&S) -> bool, impl Fn(&V) -> bool),
    ) -> Option<&'a V> {
        let (may_hold, passes) = tests;
        let node = link.as_ref().filter(|node| may_hold(&node.summary))?;
        if node.key < *from {
            return Self::find(&node.right, from, until, tests);
        }
        let earlier = Self::find(&node.left, from, until, tests);
        if earlier.is_some() || until.is_some_and(|until| node.key >= *until) {
            return earlier;
        }
        passes(&node.value).then_some(&node.value).or_else(|| Self::find(&node.right, from, until, tests))
    }
}

pub(crate) struct Iter<'a, K, V, S> {
    above: SmallVec<[&'a Node<K, V, S>; 12]>,
}

impl<'a, K, V, S> Iterator for Iter<'a, K, V, S> {
    type Item = &'a V;

    fn next(&mut self) -> Option<&'a V> {
        let next = self.above.pop()?;
        let mut link = &next.right;
        while let Some(node) = link {
            self.above.push(node);
            link = &node.left;
        }
        Some(&next.value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::{SortedMap, Summary};

    #[derive(Clone)]
    struct Least(u8);

    impl Summary<u8> for Least {
        fn of(value: &u8) -> Self {
            Self(*value)
        }
        fn absorb(&mut self, other: &Self) {
            self.0 = self.0.min(other.0);
        }
    }

    proptest! {
        #[test]
        fn agrees_with_a_plain_map_and_leaves_clones_alone(steps: Vec<(u8, u8)>, from: u8, until: u8, most: u8) {
            let (mut sorted, mut plain) = (SortedMap::<u8, u8, Least>::default(), BTreeMap::new());
            let mut versions = Vec::new();
            for (key, value) in steps {
                match plain.remove(&key) {
                    Some(old) => prop_assert_eq!(sorted.remove(&key), Some(old)),
                    None => {
                        plain.insert(key, value);
                        sorted.insert(key, value);
                    }
                }
                versions.push((sorted.clone(), plain.clone()));
            }
            for (sorted, plain) in versions {
                prop_assert!(sorted.iter_from(&from).eq(plain.range(from..).map(|(_, value)| value)));
                let expected = plain.range(from..).find(|(key, value)| **key < until && **value <= most);
                let found = sorted.find_between(&from, Some(&until), &(|least: &Least| least.0 <= most, |value: &u8| *value <= most));
                prop_assert_eq!(found, expected.map(|(_, value)| value));
            }
        }
    }
}
