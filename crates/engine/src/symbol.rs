//! Strings as hashes.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Text as a 64-bit hash, so that 100,000 pods keep no strings and compare in one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol(u64);

impl Symbol {
    /// Stands for a label value that is not known yet.
    pub(crate) const UNKNOWN: Self = Self(0);

    pub(crate) fn of(interned: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        interned.hash(&mut hasher);
        Self(hasher.finish())
    }
}
