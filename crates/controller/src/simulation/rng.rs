//! The only source of randomness. It is written out here so that a seed means the same after any upgrade.

use std::ops::RangeInclusive;

/// SplitMix64.
pub(super) struct Rng(pub(super) u64);

impl Rng {
    pub(super) fn range(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start() + (mixed ^ (mixed >> 31)) % (range.end() - range.start() + 1)
    }

    pub(super) fn percent(&mut self, chance: u64) -> bool {
        self.range(0..=99) < chance
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.range(0..=choices.len() as u64 - 1) as usize].clone()
    }

    /// Mostly short and now and then long, since races need both.
    pub(super) fn delay(&mut self, max: u64) -> u64 {
        let scale = self.pick(&[1, 10, 100]);
        self.range(1..=(max / scale).max(1))
    }
}
