//! The rules that queues have for their users, in the engine's types.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::annotations::LocalQueueAnnotations;
use berth_api::budget::Budget;
use berth_api::by_resource::Limit;
use berth_engine::{Name, Time, User, UserLimit, UserRanking};

use super::Catalog;
use crate::amounts::amount;

/// What the annotations of a LocalQueue say.
#[derive(Clone, PartialEq)]
pub(super) struct LocalQueueRules {
    pub(super) budgets: Vec<Budget>,
    user_limit: Option<UserLimit>,
    user_half_life: Option<Time>,
}

impl From<LocalQueueAnnotations> for LocalQueueRules {
    fn from(LocalQueueAnnotations { budgets, user_limit: limit, user_half_life }: LocalQueueAnnotations) -> Self {
        Self { budgets, user_limit: limit.as_ref().map(user_limit), user_half_life }
    }
}

pub(super) fn user_limit(limit: &Limit) -> UserLimit {
    limit.iter().map(|(resource, most)| (resource.as_str().into(), amount(resource, *most))).collect()
}

/// The namespace, the LocalQueue and the user of a [`UserRanking::account`].
pub fn split_user_account(account: &str) -> Option<(&str, &str, &str)> {
    let (namespace, rest) = account.split_once('/')?;
    let (local, user) = rest.split_once('/')?;
    Some((namespace, local, user))
}

impl Catalog {
    pub(super) fn rules_of(&self, namespace: &str, local: &str) -> Option<&LocalQueueRules> {
        self.local_queue_rules.get(namespace)?.get(local)
    }

    /// None unless the LocalQueue ranks its users by their usage. Changing it calls for [`Self::resolve`].
    pub fn user_half_life(&self, namespace: &str, local: &str) -> Option<Time> {
        self.rules_of(namespace, local)?.user_half_life
    }

    pub fn user_ranking(&self, (namespace, local): (&str, &str), user: Option<&Name>) -> Option<UserRanking> {
        let half_life = self.user_half_life(namespace, local)?;
        Some(UserRanking { account: format!("{namespace}/{local}/{}", user.map_or("", |name| name)).into(), half_life })
    }

    /// None if no rule of the LocalQueue or of the ClusterQueue concerns this user.
    pub fn user(&self, (namespace, local): (&str, &str), queue: &str, name: Option<&Name>) -> Option<Arc<User>> {
        let ranking = self.user_ranking((namespace, local), name);
        let limit = name.and_then(|_| self.rules_of(namespace, local)?.user_limit.clone());
        let queue_has_limit = || self.cluster.queues.get(queue).is_some_and(|queue| queue.user_limit.is_some());
        (ranking.is_some() || limit.is_some() || (name.is_some() && queue_has_limit())).then(|| {
            let (name, local_queue) = (name.cloned().unwrap_or_default(), format!("{namespace}/{local}").into());
            Arc::new(User { name, local_queue, limit, ranking })
        })
    }

    /// The ClusterQueues that have a LocalQueue which ranks its users.
    pub(super) fn ranking_users(&self) -> BTreeSet<&str> {
        let ranking = self.local_queue_rules.iter().flat_map(|(namespace, queues)| {
            let names = queues.iter().filter(|(_, rules)| rules.user_half_life.is_some());
            names.filter_map(|(name, _)| self.local_queue(namespace, name))
        });
        ranking.map(|local| local.spec.cluster_queue.as_str()).collect()
    }

    /// The longest half-life of any ranking of users or of borrowers.
    pub fn longest_half_life(&self) -> Option<Time> {
        let of_users =
            self.local_queue_rules.values().flat_map(|queues| queues.values()).filter_map(|rules| rules.user_half_life);
        of_users.chain(self.borrowing_half_lives.values().copied()).max()
    }
}
