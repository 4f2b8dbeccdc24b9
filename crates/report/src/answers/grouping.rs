//! The keys by which the `usage` report is split.

use std::fmt::{self, Display};
use std::ops::BitOr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A set of keys, written like `user,flavor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grouping(u8);

impl Grouping {
    pub const DAY: Self = Self(1);
    pub const NAMESPACE: Self = Self(2);
    pub const QUEUE: Self = Self(4);
    pub const CLUSTER_QUEUE: Self = Self(8);
    pub const USER: Self = Self(16);
    pub const FLAVOR: Self = Self(32);
    pub const CLUSTER: Self = Self(64);
    /// In the order of the report's columns, each with its name in JSON and CSV.
    const ALL: [(Self, &str); 7] = [
        (Self::DAY, "day"),
        (Self::CLUSTER, "cluster"),
        (Self::NAMESPACE, "namespace"),
        (Self::QUEUE, "queue"),
        (Self::CLUSTER_QUEUE, "cluster_queue"),
        (Self::USER, "user"),
        (Self::FLAVOR, "flavor"),
    ];

    /// Whether the rows are split by this key. A LocalQueue is known by its namespace too, and `day` alone stands for
    /// `day,queue,flavor`.
    pub fn splits_by(self, key: Self) -> bool {
        let keys = if self == Self::DAY { self | Self::QUEUE | Self::FLAVOR } else { self };
        keys.0 & key.0 != 0 || (key == Self::NAMESPACE && keys.0 & Self::QUEUE.0 != 0)
    }

    pub fn columns(self) -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().filter(move |(key, _)| self.splits_by(*key)).map(|(_, name)| name)
    }
}

impl Default for Grouping {
    fn default() -> Self {
        Self::QUEUE
    }
}

impl BitOr for Grouping {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromStr for Grouping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const CHOICES: &str = "is not one of queue, namespace, flavor, day, user, clusterqueue, cluster";
        let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "").replace("localqueue", "queue");
        let words = Vec::from_iter(text.split([',', ';', ' ', '+']).filter(|word| !word.is_empty()));
        let key = |word: &&str| match Self::ALL.iter().find(|(_, name)| plain(name) == plain(word)) {
            Some((key, _)) => Ok(*key),
            None if words.len() == 1 => Err(CHOICES.to_owned()),
            None => Err(format!("has {word:?}, which {CHOICES}")),
        };
        let keys: Vec<Self> = words.iter().map(key).collect::<Result<_, _>>()?;
        keys.into_iter().reduce(BitOr::bitor).ok_or_else(|| CHOICES.to_owned())
    }
}

impl TryFrom<String> for Grouping {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|why| format!("{text:?} {why}"))
    }
}

impl Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let given = Self::ALL.into_iter().filter(|(key, _)| self.0 & key.0 != 0);
        f.write_str(&Vec::from_iter(given.map(|(_, name)| name)).join(","))
    }
}

impl From<Grouping> for String {
    fn from(grouping: Grouping) -> Self {
        grouping.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Grouping;

    #[test]
    fn keys_come_in_any_order_and_spelling() {
        let columns = |text: &str| text.parse().map(|by: Grouping| Vec::from_iter(by.columns()).join(" "));
        assert_eq!(columns("User, ClusterQueue").unwrap(), "cluster_queue user");
        assert_eq!(columns("day").unwrap(), "day namespace queue flavor");
        assert_eq!(columns("user;day").unwrap(), "day user");
        assert_eq!(columns("local-queue").unwrap(), "namespace queue");
        assert!(columns("user,team").unwrap_err().starts_with("has \"team\", which is not one of"));
    }
}
