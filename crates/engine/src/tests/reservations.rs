//! The promise of backfill, on random work: at equal priority, a reservation never moves later and is kept.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::nodes::{gang, gpu_queue, node};
use super::*;

#[derive(Clone, Debug)]
struct Job {
    /// Seconds since the job before it.
    pause: Time,
    pods: u32,
    gpus: Amount,
    limit: Time,
    percent_used: Time,
    is_of_neighbour: bool,
}

fn job() -> impl Strategy<Value = Job> {
    (0..15_i64, 1..=3_u32, 1..=8_i128, 1..100_i64, 1..=130_i64, any::<bool>()).prop_map(
        |(pause, pods, gpus, limit, percent, is_of_neighbour)| Job {
            pause,
            pods,
            gpus,
            limit,
            percent_used: percent.min(100),
            is_of_neighbour,
        },
    )
}

#[derive(Clone, Copy, Debug)]
enum Setting {
    Flavors,
    Borrower,
    Nodes,
    SharedNodes,
}

fn engine(setting: Setting) -> Engine {
    let quota = |gpus| gpu_queue(gpus, CapacityCheck::Off);
    let free = gpu_queue(&[100], CapacityCheck::Free);
    let (reserved, neighbour) = match setting {
        Setting::Flavors => (quota(&[16, 10]), quota(&[0])),
        Setting::Borrower => (quota(&[20]).within("c"), quota(&[0]).within("c")),
        Setting::Nodes => (free, quota(&[0])),
        Setting::SharedNodes => (free.clone(), free),
    };
    let queues = [("q".into(), reserved.backfilling(false).into()), ("neighbour".into(), neighbour.into())];
    let mut engine = Engine::new(Policy::default());
    engine.configure(&Cluster { queues: queues.into(), ..Cluster::default() });
    ["n1", "n2", "n3"]
        .into_iter()
        .for_each(|name| engine.node_cache_mut().put_node(node(name, 8), NodeHealth::Schedulable));
    engine
}

fn play(setting: Setting, jobs: &[Job]) -> Result<(), TestCaseError> {
    let (mut engine, mut clock) = (engine(setting), 0);
    // Each event, with whether it is an arrival.
    let mut events = BTreeSet::from_iter(jobs.iter().zip(0..).map(|(job, id)| {
        clock += job.pause * 1000;
        (clock, true, id)
    }));
    let (mut promised, mut waiting) = (BTreeMap::<WorkloadId, Time>::new(), BTreeSet::new());
    while let Some((now, arrives, id)) = events.pop_first() {
        let Job { pods, gpus, limit, is_of_neighbour, .. } = jobs[id as usize];
        if arrives {
            let queue = if is_of_neighbour { "neighbour" } else { "q" }.into();
            let (pod_sets, time_limit) = ([gang(pods, gpus)].into(), Some(limit * 1000));
            engine.put(
                WorkloadId(id),
                Workload { queue, queued_at: now, pod_sets, time_limit, ..Workload::default() }.into(),
                None,
            );
            waiting.insert(WorkloadId(id));
        } else {
            engine.remove(WorkloadId(id));
        }
        if events.first().is_some_and(|next| next.0 == now) {
            continue;
        }
        for decision in engine.schedule(now) {
            let Decision::Admit { id, .. } = decision else { continue };
            let job = &jobs[id.0 as usize];
            events.insert((now + job.limit * job.percent_used * 10, false, id.0));
            waiting.remove(&id);
            prop_assert!(promised.remove(&id).is_none_or(|at| now <= at), "{id:?} starts late, at {now}");
        }
        prop_assert_eq!(engine.audit(), []);
        waiting.retain(|id| !engine.explain(*id).unwrap().is_permanent());
        // On shared nodes, Workloads that came earlier go first, whichever queue they are in.
        let is_owed = |holder| !matches!(setting, Setting::SharedNodes) || waiting.first() == Some(&holder);
        if let Some(ReservedStart { holder, at }) = engine.reservation("q").filter(|reserved| is_owed(reserved.holder))
        {
            let at = at.unwrap();
            prop_assert!(
                promised.insert(holder, at).is_none_or(|before| at <= before),
                "{holder:?} is put off at {now}"
            );
        }
        prop_assert!(promised.len() <= 1, "a reservation has changed hands at {now}");
    }
    prop_assert!(waiting.is_empty(), "{waiting:?} never start");
    Ok(())
}

#[test]
fn a_reservation_counts_an_older_job_of_another_cohort_that_starts_on_its_nodes_at_the_same_moment() {
    let job =
        |pods, gpus, limit, is_of_neighbour| Job { pause: 0, pods, gpus, limit, percent_used: 1, is_of_neighbour };
    play(Setting::SharedNodes, &[job(1, 4, 1, false), job(1, 4, 2, true), job(3, 5, 1, false)]).unwrap();
}

proptest! {
    #[test]
    fn a_reservation_never_moves_later(jobs in prop::collection::vec(job(), 1..60)) {
        for setting in [Setting::Flavors, Setting::Borrower, Setting::Nodes, Setting::SharedNodes] {
            play(setting, &jobs).map_err(|error| TestCaseError::fail(format!("{setting:?}: {error}")))?;
        }
    }
}
