//! The engine keeps an account of past usage for each LocalQueue, and for each user and borrower that is ranked.

use berth_api::resources::LocalQueue;
use berth_engine::{Engine, Name, PastRun};
use berth_model::catalog::split_user_account;
use berth_model::history::StoredPastUsage;
use berth_model::sharing::recollection;
use rustc_hash::FxHashMap;

use super::engine_input;
use crate::ids::NamespacedName;
use crate::lifecycle::conditions::FINISHED;
use crate::object::decode;
use crate::store::Store;
use crate::watched_kind::WatchedKind;

/// Opens, moves or closes the account of a LocalQueue that has changed.
pub(super) fn update(engine: &mut Engine, store: &Store, (namespace, name): &NamespacedName, old_queue: Option<&Name>) {
    let account = store.catalog.settings.account(namespace, name);
    let spec = store.catalog.local_queue(namespace, name).map(|queue| &queue.spec);
    if let Some(old_queue) = old_queue.filter(|old| spec.is_none_or(|spec| *spec.cluster_queue != ***old)) {
        engine.set_account(old_queue, &account, None);
    }
    if let Some(spec) = spec {
        engine.set_account(&Name::from(spec.cluster_queue.as_str()), &account, Some(spec.weight()));
    }
}

/// After a restart, starts each account from what was stored of it, and adds the runs that Workloads show since.
pub(super) fn restore_usage(engine: &mut Engine, store: &Store) {
    let settings = &store.catalog.settings;
    if settings.admission_fair_sharing.is_none() && !store.setup.ranks_by_usage {
        return;
    }
    let snapshots = FxHashMap::from_iter(store.setup.of_kind(WatchedKind::LocalQueue).filter_map(|object| {
        let (queue, _) = decode::<LocalQueue>(&object.json);
        let status = queue.status.fair_sharing?.admission_fair_sharing_status?;
        let account = settings.account(&object.meta.namespace, &object.meta.name);
        Some(((queue.spec.cluster_queue.as_str().into(), account), recollection(&status)))
    }));
    let mut ended = Vec::new();
    for (_, stored) in store.workloads.iter().filter(|(_, stored)| !stored.is_variant()) {
        let evicted = stored.earlier_runs().into_iter().filter(|run| run.is_over());
        let evicted = evicted.map(|run| (run.admission(), [run.began, run.until], run.queue));
        let finished = stored.started_at().zip(stored.true_since(FINISHED)).and_then(|(start, end)| {
            Some((engine_input::last_admission(store, stored)?, [start, end], stored.spec.queue.as_str().into()))
        });
        for (admission, span, local_name) in evicted.chain(finished) {
            let Some(local) = store.catalog.local_queue(&stored.meta.namespace, &local_name) else { continue };
            let account = settings.account(&stored.meta.namespace, &local_name);
            let user = store.catalog.user_ranking((&stored.meta.namespace, &local_name), stored.spec.user.as_ref());
            ended.push(PastRun { queue: local.spec.cluster_queue.as_str().into(), account, user, admission, span });
        }
    }
    let stored = store.history.past_usage.as_ref().and_then(|document| document.content.as_ref());
    let others = stored.map(StoredPastUsage::for_engine).unwrap_or_default();
    let half_life_of = |account: &str| {
        let (namespace, local, _) = split_user_account(account)?;
        store.catalog.user_half_life(namespace, local)
    };
    engine.restore_usage((&snapshots, &others), half_life_of, &ended);
}
