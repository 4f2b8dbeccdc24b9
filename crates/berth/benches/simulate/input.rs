//! A busy cluster as YAML: random arrivals in queues that borrow from each other, with priorities and preemption.

use std::io::{Result, Write};

const API: &str = "apiVersion: kueue.x-k8s.io/v1beta2";
/// The mean pod count × the mean CPUs per pod × the mean run time of the Workloads below.
const MEAN_CPU_SECONDS: f64 = 2.5 * 4.25 * 1830.0;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) workloads: u64,
    pub(crate) queues: u64,
    pub(crate) cohort_members: u64,
    /// The arriving work, as a fraction of the CPU quota. Work that is repeated after a preemption is extra.
    pub(crate) load: f64,
    pub(crate) cpus_per_queue: u64,
    /// Whether half of the queues get three quarters of the work.
    pub(crate) is_uneven: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Policy {
    Classical,
    Fair,
    /// Classical preemption, with backfill in every queue.
    Backfill,
}

impl Policy {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Classical => "Classical",
            Self::Fair => "Fair sharing",
            Self::Backfill => "Backfill",
        }
    }
}

pub(crate) fn write(
    out: &mut impl Write,
    Shape { workloads, queues, cohort_members, load, cpus_per_queue, is_uneven }: Shape,
    policy: Policy,
) -> Result<()> {
    if policy == Policy::Fair {
        writeln!(out, "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfairSharing:")?;
        writeln!(out, "  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]\n---")?;
    }
    writeln!(out, "{API}\nkind: ResourceFlavor\nmetadata: {{name: standard}}")?;
    let backfill = if policy == Policy::Backfill { ", annotations: {berth.dev/backfill: Easy}" } else { "" };
    for queue in 0..queues {
        let (cohort, memory) = (queue / cohort_members, cpus_per_queue * 4);
        writeln!(
            out,
            "---\n{API}\nkind: ClusterQueue\nmetadata: {{name: q{queue}{backfill}}}\nspec:\n  cohortName: c{cohort}\n  namespaceSelector: {{}}
  preemption: {{withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}}\n  resourceGroups:
  - coveredResources: [cpu, memory]\n    flavors:\n    - name: standard
      resources: [{{name: cpu, nominalQuota: {cpus_per_queue}}}, {{name: memory, nominalQuota: {memory}Gi}}]
---\n{API}\nkind: LocalQueue\nmetadata: {{name: q{queue}}}\nspec: {{clusterQueue: q{queue}}}"
        )?;
    }
    let mut random = 1_u64;
    let mut below = |bound: u64| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (random >> 33) % bound
    };
    let gap = MEAN_CPU_SECONDS / (load * (queues * cpus_per_queue) as f64);
    for index in 0..workloads {
        let (at, run, queue, priority) = ((index as f64 * gap) as u64, 60 + below(3541), below(queues), below(4) * 100);
        let queue = if is_uneven && below(2) == 0 { queue / 2 } else { queue };
        let has_limit = policy == Policy::Backfill;
        let limit = if has_limit { format!("\n  maximumExecutionTimeSeconds: {}", 20 * run) } else { String::new() };
        let (count, cpu, memory) = (1 + below(4), 500 * (1 + below(16)), 1 + below(24));
        writeln!(
            out,
            "---\n{API}\nkind: Workload\nmetadata:\n  name: w{index}\n  annotations:\n    berth.dev/simulate-at: {at}s
    berth.dev/simulate-run: {run}s\nspec:\n  queueName: q{queue}\n  priority: {priority}{limit}\n  podSets:\n  - name: main
    count: {count}\n    template:\n      spec:\n        containers:\n        - name: main\n          image: trainer
          resources:\n            requests: {{cpu: {cpu}m, memory: {memory}Gi}}"
        )?;
    }
    Ok(())
}
