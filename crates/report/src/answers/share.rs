//! The `share` report: the quota that each queue and cohort owns, uses, borrows and lends, and the fair-sharing order.

use std::collections::BTreeSet;

use berth_api::quantity::Quantity;
use berth_engine::{AccountScore, Borrower, Engine, Name};
use berth_model::amounts::{quantity, unit};
use berth_model::catalog::{Catalog, split_user_account};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Share {
    pub cohorts: Vec<QuotaOwner>,
    pub cluster_queues: Vec<QuotaOwner>,
    /// Sorted by ClusterQueue, and then by score, lowest first.
    pub local_queues: Vec<LocalShare>,
    /// Describes how the resource weights are read. None without admission fair sharing.
    pub weights: Option<String>,
    /// The users of the LocalQueues that rank them. Sorted by LocalQueue, and then by score, lowest first.
    #[serde(default)]
    pub users: Vec<UserShare>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QuotaOwner {
    pub name: Name,
    /// The parent cohort.
    pub parent: Option<Name>,
    pub balances: Vec<Balance>,
    /// The moving average of what it has borrowed, as a fraction of what its cohort can lend. Set if that ranks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_borrowing: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UserShare {
    pub namespace: String,
    pub local_queue: String,
    /// None for the jobs without a user.
    pub user: Option<String>,
    pub score: f64,
    pub parts: Vec<ScorePart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Balance {
    pub flavor: Name,
    pub resource: Name,
    pub owns: Quantity,
    pub uses: Quantity,
    pub borrows: Quantity,
    /// Through the parent cohort.
    pub lends: Quantity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub borrowing_limit: Option<Quantity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lending_limit: Option<Quantity>,
    /// Set if a Cohort itself declares nominal quota.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_quota: Option<OwnQuota>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OwnQuota {
    pub nominal: Quantity,
    /// How much of it is borrowed.
    pub lent: Quantity,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LocalShare {
    pub namespace: String,
    pub name: String,
    pub cluster_queue: Name,
    pub admits_by_usage: bool,
    pub weight: f64,
    /// The sum of the points, divided by the weight. None if the ClusterQueue does not admit by usage, or the weight is
    /// zero.
    pub score: Option<f64>,
    pub parts: Vec<ScorePart>,
    pub waiting: usize,
    /// The rank among the ClusterQueue's LocalQueues that have pending Workloads. Rank 1 goes next.
    pub turn: Option<usize>,
    /// The name of the Workload at the head of this LocalQueue.
    pub first: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScorePart {
    pub resource: Name,
    /// The decayed average usage, in CPUs, GiB or devices.
    pub consumed: f64,
    pub points: f64,
}

fn member(engine: &Engine, name: &Name, parent: Option<&Name>, is_queue: bool) -> QuotaOwner {
    let balances = engine.balances(name, is_queue).into_iter().map(|balance| {
        let [owns, uses, borrows, lends] = [balance.owns, balance.uses, balance.borrows, balance.lends]
            .map(|amount| quantity(&balance.resource, amount));
        let [nominal, lent] =
            [balance.own_quota, balance.own_quota_lent].map(|amount| quantity(&balance.resource, amount));
        let [borrowing_limit, lending_limit] =
            [balance.borrowing_limit, balance.lending_limit].map(|limit| Some(quantity(&balance.resource, limit?)));
        let own_quota = (balance.own_quota > 0).then_some(OwnQuota { nominal, lent });
        Balance {
            flavor: balance.flavor,
            resource: balance.resource,
            owns,
            uses,
            borrows,
            lends,
            borrowing_limit,
            lending_limit,
            own_quota,
        }
    });
    let borrower = if is_queue { Borrower::ClusterQueue(name.clone()) } else { Borrower::Cohort(name.clone()) };
    let past_borrowing = engine.past_borrowing(&borrower).map(|per_mille| per_mille / 1000.0);
    QuotaOwner { name: name.clone(), parent: parent.cloned(), balances: balances.collect(), past_borrowing }
}

fn parts_of(account: &AccountScore) -> Vec<ScorePart> {
    let parts = account.parts.iter().map(|part| ScorePart {
        resource: part.resource.clone(),
        consumed: part.consumed / unit(&part.resource),
        points: part.points,
    });
    parts.collect()
}

fn users(catalog: &Catalog, engine: &Engine, scope: Option<&str>) -> Vec<UserShare> {
    let accounts = catalog
        .cluster()
        .queues
        .keys()
        .flat_map(|queue| engine.user_accounts(queue).map(move |account| (queue, account)));
    let mut users = Vec::from_iter(accounts.filter_map(|(queue, account)| {
        let (namespace, local, user) = split_user_account(account)?;
        catalog.user_half_life(namespace, local).filter(|_| scope.is_none_or(|scope| scope == namespace))?;
        let (usage, user) = (engine.user_score(queue, account)?, (!user.is_empty()).then(|| user.to_owned()));
        Some(UserShare {
            namespace: namespace.to_owned(),
            local_queue: local.to_owned(),
            user,
            score: usage.score,
            parts: parts_of(&usage),
        })
    }));
    users.sort_by(|a, b| {
        (&a.namespace, &a.local_queue).cmp(&(&b.namespace, &b.local_queue)).then(a.score.total_cmp(&b.score))
    });
    users
}

impl Share {
    /// Builds the report, except `waiting`, `turn` and `first`, which the caller fills in. For the namespace `scope`,
    /// it has only that namespace's LocalQueues and their ClusterQueues and cohorts.
    pub fn of(catalog: &Catalog, engine: &Engine, scope: Option<&str>) -> Self {
        let (cluster, mut local_queues) = (catalog.cluster(), Vec::new());
        for (namespace, queues) in
            catalog.local_queues.iter().filter(|(namespace, _)| scope.is_none_or(|scope| scope == *namespace))
        {
            for (name, stored) in queues {
                let cluster_queue = Name::from(stored.spec.cluster_queue.as_str());
                let admits_by_usage =
                    cluster.queues.get(&cluster_queue).is_some_and(|queue| queue.resource_weights.is_some());
                let account = engine.account_score(&cluster_queue, &catalog.settings.account(namespace, name));
                let account = account.filter(|_| admits_by_usage);

                local_queues.push(LocalShare {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    cluster_queue,
                    admits_by_usage,
                    weight: stored.spec.weight(),
                    score: account.as_ref().map(|account| account.score).filter(|score| score.is_finite()),
                    parts: account.as_ref().map(parts_of).unwrap_or_default(),
                    waiting: 0,
                    turn: None,
                    first: None,
                });
            }
        }
        let score = |queue: &LocalShare| queue.score.unwrap_or(f64::INFINITY);
        local_queues.sort_by(|a, b| a.cluster_queue.cmp(&b.cluster_queue).then(score(a).total_cmp(&score(b))));
        let reached = BTreeSet::from_iter(local_queues.iter().map(|queue| &queue.cluster_queue));
        let queues = || cluster.queues.iter().filter(|(name, _)| scope.is_none() || reached.contains(name));
        let above = queues().filter_map(|(_, queue)| cluster.cohort_path(queue.cohort.as_ref()?).ok()).flatten();
        let cohorts = BTreeSet::from_iter(above.chain(cluster.cohorts.keys().filter(|_| scope.is_none()).cloned()));
        let parent = |name: &Name| cluster.cohorts.get(name)?.parent.as_ref();
        Self {
            cohorts: cohorts.iter().map(|name| member(engine, name, parent(name), false)).collect(),
            cluster_queues: queues().map(|(name, queue)| member(engine, name, queue.cohort.as_ref(), true)).collect(),
            local_queues,
            weights: berth_model::sharing::describe_weights(&catalog.settings),
            users: users(catalog, engine, scope),
        }
    }
}
