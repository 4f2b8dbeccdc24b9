//! A compact form of a Workload's spec, and the conversion of its admission to and from the engine's type.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use berth_api::config::Settings;
use berth_api::conversion::{Domain, pack_slices, unpack_slices};
use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{
    Admission, DelayedTopologyRequestState, MAX_POD_SETS, PodSet, PodSetAssignment, PodSetRequest,
    PodSetTopologyRequest, PriorityClassRef, ReclaimablePod, TopologyAssignment, Workload, WorkloadSpec,
};
use berth_engine::{self as engine, AssignedResource, Name, Placement};

use crate::amounts::{amount, quantity};
use crate::dependencies::After;
use crate::pod::Claim;
use crate::pod::PodTemplate;

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(30);

/// The parts of a Workload's spec that Berth uses. The full pod templates are not kept, to save memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpecDigest {
    /// The LocalQueue.
    pub queue: String,
    /// This and the next four are from the Workload's annotations, not from its spec.
    pub user: Option<Name>,
    pub after: Option<Arc<After>>,
    pub declines_trial: bool,
    pub priority_boost: i32,
    pub allowed_flavors: Option<Arc<[Name]>>,
    /// Whether it is the copy of a Workload of a MultiKueue manager, which alone edits its spec.
    pub is_from_manager: bool,
    /// The names of its preemption gates.
    pub preemption_gates: Box<[Name]>,
    pub priority: i32,
    pub priority_class: Option<PriorityClassRef>,
    pub active: bool,
    /// `maximumExecutionTimeSeconds`.
    pub time_limit: Option<i32>,
    pub pod_sets: Arc<[PodSetDigest]>,
    /// Why the spec is invalid, if it is.
    pub fault: Option<Problems>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodSetDigest {
    pub name: Name,
    pub count: u32,
    pub min_count: Option<u32>,
    pub(crate) topology: Option<Arc<PodSetTopologyRequest>>,
    pub(crate) template: PodTemplate,
}

/// Nearly every Job has the same topology request, which only names its index label. Those Jobs share one copy.
fn shared(request: &PodSetTopologyRequest) -> Arc<PodSetTopologyRequest> {
    static OF_A_JOB: LazyLock<Arc<PodSetTopologyRequest>> = LazyLock::new(|| {
        Arc::new(PodSetTopologyRequest { pod_index_label: Some(keys::JOB_INDEX.into()), ..Default::default() })
    });
    if **OF_A_JOB == *request { OF_A_JOB.clone() } else { Arc::new(request.clone()) }
}

/// For the value of `berth.dev/trial-run` on a job.
pub fn declines_trial(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("false")
}

pub(crate) fn wants_topology(request: &PodSetTopologyRequest) -> bool {
    request.required.is_some()
        || request.preferred.is_some()
        || request.unconstrained.is_some()
        || request.pod_set_slice_size.is_some()
        || !request.podset_slice_required_topology_constraints.is_empty()
}

impl PodSetDigest {
    /// The resources that its containers request.
    pub fn named_resources(&self) -> impl Iterator<Item = &String> {
        self.template.resources.named()
    }

    /// The names of the ResourceClaims that its pods share.
    pub fn shared_claims(&self) -> impl Iterator<Item = &str> {
        self.template.claims.iter().filter_map(|claim| match claim {
            Claim::Shared(name) => Some(name.as_str()),
            Claim::FromTemplate(_) => None,
        })
    }

    fn read(pods: &PodSet, path: &FieldPath, problems: &mut Problems) -> Self {
        let mut count = |field, count: i32| {
            let count =
                u32::try_from(count).map_err(|_| problems.invalid(path.field(field), &count, "must not be negative"));
            count.unwrap_or_default()
        };
        Self {
            name: pods.name.as_str().into(),
            count: count("count", pods.count),
            min_count: pods.min_count.map(|min| count("minCount", min)),
            topology: pods.topology_request.as_ref().map(shared),
            template: PodTemplate::read(&pods.template, &path.field("template")).unwrap_or_else(|found| {
                problems.append(found);
                PodTemplate::default()
            }),
        }
    }

    pub fn reclaimable(&self, count: u32) -> ReclaimablePod {
        ReclaimablePod { name: self.name.to_string(), count: i32::try_from(count).unwrap_or(i32::MAX) }
    }

    /// The number of pods that still need quota.
    pub fn unfinished(&self, reclaimable: &[ReclaimablePod]) -> u32 {
        let reclaimed = reclaimable.iter().find(|pods| *pods.name == *self.name).map_or(0, |pods| pods.count);
        self.count.saturating_sub(u32::try_from(reclaimed).unwrap_or_default())
    }
}

impl SpecDigest {
    pub fn of(workload: &Workload) -> Self {
        let mut spec = Self::read(&workload.spec);
        spec.read_annotations(|key| workload.metadata.annotations.as_ref()?.get(key).map(String::as_str), None);
        spec
    }

    /// `known` is kept if it has the same text.
    pub fn read_annotations<'a>(&mut self, annotation: impl Fn(&str) -> Option<&'a str>, known: Option<&Arc<After>>) {
        self.user = annotation(keys::USER).and_then(berth_api::user::normalized);
        self.after = annotation(keys::AFTER)
            .and_then(|text| known.filter(|known| *known.text == *text).cloned().or_else(|| After::read(text)));
        self.declines_trial = annotation(keys::TRIAL_RUN).is_some_and(declines_trial);
        self.priority_boost = annotation(keys::PRIORITY_BOOST).and_then(|text| text.parse().ok()).unwrap_or(0);
        self.allowed_flavors =
            annotation(keys::ALLOWED_FLAVORS).map(|list| list.split(',').map(|name| name.trim().into()).collect());
    }

    /// Leaves out what the annotations say.
    pub fn read(spec: &WorkloadSpec) -> Self {
        let (mut problems, path) = (Problems::default(), FieldPath::new("spec.podSets"));
        if !(1..=MAX_POD_SETS).contains(&spec.pod_sets.len()) {
            problems.add(path.clone(), format_args!("must have from 1 to {MAX_POD_SETS} items"));
        }
        let pod_sets = spec.pod_sets.iter().enumerate();
        Self {
            queue: spec.queue_name.clone(),
            user: None,
            after: None,
            declines_trial: false,
            priority_boost: 0,
            is_from_manager: false,
            allowed_flavors: None,
            preemption_gates: spec.preemption_gates.iter().map(|gate| gate.name.as_str().into()).collect(),
            priority: spec.priority.unwrap_or_default(),
            priority_class: spec.priority_class_ref.clone(),
            active: spec.active,
            time_limit: spec.maximum_execution_time_seconds,
            pod_sets: pod_sets.map(|(index, pods)| PodSetDigest::read(pods, &path.at(index), &mut problems)).collect(),
            fault: problems.or(()).err(),
        }
    }

    /// Converts a stored admission to the engine's type, without the quota of the reclaimable pods.
    pub fn held(&self, admission: &Admission, reclaimable: &[ReclaimablePod]) -> engine::Admission {
        let held = |assignment: &PodSetAssignment| {
            let pods = self.pod_sets.iter().find(|pods| *pods.name == *assignment.name);
            let admitted = assignment.count.and_then(|count| u32::try_from(count).ok());
            let admitted = admitted.or(pods.map(|pods| pods.count)).unwrap_or_default();
            let count = pods.map_or(admitted, |pods| pods.unfinished(reclaimable).min(admitted));
            let resources = assignment.resource_usage.iter().filter_map(|(resource, usage)| {
                let all = amount(resource, usage.parse().ok()?).max(0);
                let amount = if count < admitted { all / i128::from(admitted) * i128::from(count) } else { all };
                Some(AssignedResource {
                    resource: resource.as_str().into(),
                    flavor: assignment.flavors.get(resource)?.as_str().into(),
                    amount,
                })
            });
            let mut kept = Vec::with_capacity(assignment.resource_usage.len());
            kept.extend(resources);
            let placement = assignment.topology_assignment.as_ref().and_then(placement_of).map(Arc::new);
            engine::Assignment { count, resources: kept, placement }
        };
        let mut assignments: Vec<_> = admission.pod_set_assignments.iter().collect();
        assignments.sort_by_key(|given| self.pod_set_index(&given.name).unwrap_or(usize::MAX));
        engine::Admission { pod_sets: assignments.into_iter().map(held).collect() }
    }

    /// The priority by which it is ordered, preempts and is preempted.
    pub fn effective_priority(&self, settings: &Settings) -> i64 {
        i64::from(self.priority) + if settings.rules().priority_boost { i64::from(self.priority_boost) } else { 0 }
    }

    /// Whether a pod set requires or prefers one domain of a topology level.
    pub fn names_topology_level(&self) -> bool {
        self.pod_sets.iter().flat_map(|pods| &pods.topology).any(|it| it.required.is_some() || it.preferred.is_some())
    }

    /// The longest termination grace period among its pods.
    pub fn grace_period(&self) -> Duration {
        let of_pods =
            |pods: &PodSetDigest| pods.template.grace_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        self.pod_sets.iter().map(|pods| of_pods(pods).unwrap_or(DEFAULT_GRACE_PERIOD)).max().unwrap_or_default()
    }

    /// How long before a reservation its pods must be told to stop. The job's controller gets a second to do that.
    pub(crate) fn grace_period_for_planning(&self) -> engine::Time {
        berth_api::duration::milliseconds(self.grace_period()) + 1000
    }

    /// How long its pods are expected to take to stop. Most pods stop at once, and leave the default grace period
    /// unused. Pods that ask for a longer one are expected to use it, for example to write a checkpoint.
    pub fn stop_time(&self) -> engine::Time {
        let grace = self.grace_period();
        if grace > DEFAULT_GRACE_PERIOD { berth_api::duration::milliseconds(grace) } else { 0 }
    }

    pub fn pod_set_index(&self, pod_set: &str) -> Option<usize> {
        self.pod_sets.iter().position(|pods| *pods.name == *pod_set)
    }

    /// A copy of a stored admission, with the topology assignments of `moved`.
    pub fn relocated(&self, stored: &Admission, moved: &engine::Admission) -> Admission {
        let mut admission = stored.clone();
        for assignment in &mut admission.pod_set_assignments {
            let placement =
                self.pod_set_index(&assignment.name).and_then(|index| moved.pod_sets.get(index)?.placement.as_ref());
            // Pods that are left to kube-scheduler get no topology assignment, but their delayed request becomes Ready
            // too.
            assignment.topology_assignment =
                placement.map(|placement| assignment_of(placement)).or(assignment.topology_assignment.take());
            assignment.delayed_topology_request =
                assignment.delayed_topology_request.and(Some(DelayedTopologyRequestState::Ready));
        }
        admission
    }

    /// Converts the engine's admission to the form that is stored in a Workload's status.
    pub fn admission(&self, queue: &str, admission: &engine::Admission) -> Admission {
        let assignment = |(pods, assigned): (&PodSetDigest, &engine::Assignment)| PodSetAssignment {
            name: pods.name.to_string(),
            count: i32::try_from(assigned.count).ok(),
            flavors: assigned
                .resources
                .iter()
                .map(|resource| (resource.resource.to_string(), resource.flavor.to_string()))
                .collect(),
            resource_usage: assigned
                .resources
                .iter()
                .map(|it| {
                    // Kueue refuses an amount that is no multiple of the count, as that of a shared claim may be.
                    let rest = it.amount.checked_rem(assigned.count.into()).unwrap_or(0);
                    (it.resource.to_string(), quantity(&it.resource, it.amount - rest))
                })
                .collect(),
            topology_assignment: assigned.placement.as_deref().map(assignment_of),
            delayed_topology_request: None,
        };
        let pod_set_assignments = self.pod_sets.iter().zip(&admission.pod_sets).map(assignment).collect();
        Admission { cluster_queue: queue.to_owned(), pod_set_assignments }
    }
}

/// The `status.resourceRequests` of a pending Workload.
pub fn requests(workload: &engine::Workload) -> Vec<PodSetRequest> {
    let request = |pods: &engine::PodSet| {
        let total = |(name, each): &(Name, i128)| {
            (name.to_string(), quantity(name, each.saturating_mul(pods.count.into()).saturating_add(pods.shared(name))))
        };
        PodSetRequest { name: pods.name.to_string(), resources: pods.requests.iter().map(total).collect() }
    };
    workload.pod_sets.iter().map(request).collect()
}

fn assignment_of(Placement { levels, domains }: &Placement) -> TopologyAssignment {
    let texts = |names: &[Name]| names.iter().map(ToString::to_string).collect();
    let domain = |(values, pods): &(Vec<Name>, u32)| Domain {
        values: texts(values),
        count: i32::try_from(*pods).unwrap_or(i32::MAX),
    };
    TopologyAssignment { levels: texts(levels), slices: pack_slices(&Vec::from_iter(domains.iter().map(domain))) }
}

/// None if the assignment is inconsistent.
fn placement_of(TopologyAssignment { levels, slices }: &TopologyAssignment) -> Option<Placement> {
    let names = |texts: &[String]| texts.iter().map(|text| Name::from(text.as_str())).collect();
    let domain = |Domain { values, count }: Domain| {
        Some((names(&values), u32::try_from(count).ok()?)).filter(|_| values.len() == levels.len())
    };
    Some(Placement {
        levels: names(levels),
        domains: unpack_slices(slices)?.into_iter().map(domain).collect::<Option<_>>()?,
    })
}
