//! What `berth doctor` learns from the controller. [`snapshot`] copies what is to be checked, and the checks run on
//! another thread.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_api::finding::{Check, Finding};
use berth_engine::Name;
use berth_model::amounts::several;
use berth_model::digest::SpecDigest;
use berth_model::jobs::JOB_KINDS;
use berth_model::pending::{InactiveReason, PendingCategory, PendingReason};
use berth_report::diagnosis::{activation_step, diagnose};
use serde_json::Value;

use super::hardware::{cluster_queues_of, flavors_in};
use super::names::{job_title, title};
use super::{ClusterSnapshot, View, is_in};
use crate::lifecycle::after;
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::job::priority;
use crate::managed_fields::without_managed_fields;
use crate::scheduler::QueueState;
use crate::store::{SetupRecord, Store};
use crate::watched_kind::WatchedKind;

/// How long an admission that Berth did not make is reported.
const FOREIGN_ADMISSION_MEMORY: Duration = Duration::from_secs(3600);

pub(crate) struct HealthSnapshot {
    findings: Vec<Finding>,
    cluster: ClusterSnapshot,
    /// Each flavor, queue and cohort, with its kind.
    setup: Vec<(&'static str, Value)>,
    workloads: Vec<UnfinishedWorkload>,
    /// The jobs that cannot get a Workload, or that a ResourceQuota rules out.
    never_start: JobsByNamespace,
}

struct UnfinishedWorkload {
    namespace: Name,
    title: String,
    spec: SpecDigest,
    is_pending: bool,
}

/// For one namespace, it covers that namespace's jobs and LocalQueues, and the ClusterQueues behind those.
pub(crate) fn snapshot(view: &View, scope: Option<&str>) -> Result<HealthSnapshot, String> {
    let (store, catalog) = (view.store, &view.store.catalog);
    if let Some(name) = scope.filter(|name| !catalog.namespaces.contains_key(*name)) {
        return Err(format!("there is no namespace {name}; correct the name, or leave out -n"));
    }
    let cluster_queues = cluster_queues_of(catalog, scope);
    let setup = store.setup.records.values().filter_map(|SetupRecord { kind, object }| {
        let kind = match kind {
            WatchedKind::LocalQueue if is_in(scope, &object.meta.namespace) => "LocalQueue",
            WatchedKind::ClusterQueue if scope.is_none() || cluster_queues.contains(&*object.meta.name) => {
                "ClusterQueue"
            }
            WatchedKind::Cohort if scope.is_none() => "Cohort",
            WatchedKind::ResourceFlavor if scope.is_none() => "ResourceFlavor",
            _ => return None,
        };
        Some((kind, without_managed_fields(&object.json)))
    });

    let (mut workloads, mut never_start) = (Vec::new(), JobsByNamespace::default());
    for workload in view
        .workloads()
        .filter(|workload| is_in(scope, &workload.stored.meta.namespace) && !workload.stored.is(FINISHED))
    {
        let (stored, namespace) = (workload.stored, workload.stored.meta.namespace.clone());
        if let QueueState::Blocked(why) = &workload.entry.state
            && matches!(&**why, PendingReason::ResourceQuota(violation) if violation.is_permanent())
        {
            never_start.add(&namespace, &title(stored));
        }
        workloads.push(UnfinishedWorkload {
            namespace,
            title: title(stored),
            spec: stored.spec.clone(),
            is_pending: stored.is_pending(),
        });
    }
    for job in store.jobs.iter().filter(|job| is_in(scope, &job.meta.namespace) && !job.has_ended()) {
        let lacks_workload = !store.workloads.has_any_owned_by(&job.meta.uid) && store.is_queued(job) == Some(true);
        if lacks_workload && priority(&job.digest, catalog).is_err() {
            never_start.add(&job.meta.namespace, &job_title(job));
        }
    }

    let unavailable_pools = view.unavailable_pools();
    let of_nodes = flavors_in(catalog, scope).into_keys().filter_map(|flavor| unavailable_pools.get(flavor)?.finding());
    Ok(HealthSnapshot {
        findings: check_installation(view)
            .into_iter()
            .chain(of_nodes)
            .chain(super::workers::findings(view, scope))
            .collect(),
        cluster: ClusterSnapshot::of(store, view.engine()),
        setup: setup.collect(),
        workloads,
        never_start,
    })
}

fn check_installation(view: &View) -> Vec<Finding> {
    let webhooks = [WatchedKind::MutatingWebhooks, WatchedKind::ValidatingWebhooks].into_iter().filter_map(|kind| {
        Some(
            Check::Webhooks
                .problem(gap_in_webhooks(kind, view.store)?, "run: berth manifests | kubectl apply --server-side -f -"),
        )
    });
    let unreadable = view.store.watches.unreadable.iter().map(|kind| {
        let text = format!("Berth cannot list {}", kind.collection(""));
        Check::Controller.problem(text, "read Berth's log for the cause, and give its service account that permission")
    });
    let foreign = view.scheduler.cache.last_foreign_admission;
    let foreign = foreign.filter(|time| after(*time, FOREIGN_ADMISSION_MEMORY) > view.store.now).map(|time| {
        let text = format!("Something other than Berth admitted a Workload at {time:.0}");
        Check::Controller.problem(text, "stop the second controller, such as a Kueue with another lease")
    });
    webhooks.chain(unreadable).chain(foreign).collect()
}

/// What the webhook configuration of this kind lacks.
fn gap_in_webhooks(kind: WatchedKind, store: &Store) -> Option<String> {
    let name = kind.only_name()?;
    let Some(object) = store.setup.of_kind(kind).next() else {
        return Some(format!(
            "There is no webhook configuration {name}, so jobs start without being queued or checked"
        ));
    };
    let (configuration, items) =
        (without_managed_fields(&object.json), |list| Value::as_array(list).into_iter().flatten());
    let rules = items(&configuration["webhooks"]).flat_map(|webhook| items(&webhook["rules"]));
    let covered = BTreeSet::from_iter(rules.flat_map(|rule| items(&rule["resources"])).filter_map(Value::as_str));
    let missing =
        JOB_KINDS.iter().filter(|kind| kind.is_enabled(&store.catalog.settings) && !covered.contains(kind.plural));
    let missing = Vec::from_iter(missing.map(|kind| kind.plural)).join(", ");
    (!missing.is_empty()).then(|| {
        format!(
            "The webhook configuration {name} has no rule for these kinds, so they are not queued or checked: {missing}"
        )
    })
}

/// The titles of jobs that have the same fault.
#[derive(Default)]
struct JobsByNamespace(BTreeMap<Name, BTreeSet<String>>);

impl JobsByNamespace {
    fn add(&mut self, namespace: &Name, title: &str) {
        self.0.entry(namespace.clone()).or_default().insert(title.to_owned());
    }

    /// For each namespace: its name, its first job, and all its jobs in words.
    fn summaries(&self) -> impl Iterator<Item = (&Name, &String, String)> {
        self.0.iter().filter_map(|(namespace, titles)| {
            let first = titles.first()?;
            let rest = if titles.len() > 1 {
                format!(" and {}", several(titles.len() - 1, "other job"))
            } else {
                String::new()
            };
            Some((namespace, first, format!("{namespace}/{first}{rest}")))
        })
    }
}

/// What is wrong with the Workloads that have the same queue and pod sets.
struct WorkloadFaults {
    never_starts: bool,
    lacks_requests: bool,
    fits_no_node: bool,
}

impl HealthSnapshot {
    pub(crate) fn check(mut self) -> Vec<Finding> {
        self.check_setup();
        self.check_workloads();
        self.findings
    }

    fn check_setup(&mut self) {
        let (catalog, adviser) = (&self.cluster.catalog, self.cluster.adviser());
        for (kind, object) in &self.setup {
            let [namespace, name] =
                ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
            let with_object = |finding: Finding| match finding.check {
                Check::Flavors if finding.text.starts_with("ResourceFlavor ") => finding,
                _ => Finding { text: format!("{kind} {name}: {}", finding.text), ..finding },
            };
            self.findings.extend(adviser.on_setup(kind, object).into_iter().map(with_object));
            if let Some(why) = catalog.why_inactive(name).filter(|_| *kind == "ClusterQueue") {
                let finding = if *why == InactiveReason::Stopped { Check::warning } else { Check::problem };
                let text = format!("ClusterQueue {name} is inactive: {why}");
                self.findings.push(finding(Check::Queues, text, activation_step(catalog, name, why)));
            }
            let unrouted = (*kind == "LocalQueue").then(|| catalog.route(namespace, name).err()).flatten();
            if let Some(why) = unrouted.filter(|why| !matches!(why, PendingReason::ClusterQueueInactive { .. })) {
                let finding = if why.category() == PendingCategory::Stopped { Check::warning } else { Check::problem };
                let fix = diagnose(catalog, namespace, &why).administrator_can.join(", or ");
                self.findings.extend(
                    (!fix.is_empty()).then(|| finding(Check::Queues, format!("In namespace {namespace}: {why}"), fix)),
                );
            }
        }
    }

    fn check_workloads(&mut self) {
        let (adviser, mut faults_by_shape) = (self.cluster.adviser(), BTreeMap::new());
        let (mut without_requests, mut oversized) = (JobsByNamespace::default(), JobsByNamespace::default());
        for UnfinishedWorkload { namespace, title, spec, is_pending } in &self.workloads {
            let faults = faults_by_shape.entry((namespace, &spec.queue, spec.pod_sets.as_ptr())).or_insert_with(|| {
                let never_starts = self.cluster.permanent_reason(namespace, spec).is_some();
                WorkloadFaults {
                    never_starts,
                    lacks_requests: !adviser.on_requests(namespace, &spec.pod_sets).is_empty(),
                    fits_no_node: !never_starts
                        && !adviser.on_sizes((namespace, &spec.queue), &spec.pod_sets, None).is_empty(),
                }
            });
            for (jobs, has_fault) in [
                (&mut self.never_start, faults.never_starts && *is_pending),
                (&mut without_requests, faults.lacks_requests),
                (&mut oversized, faults.fits_no_node),
            ] {
                if has_fault {
                    jobs.add(namespace, title);
                }
            }
        }
        for (jobs, fault) in [
            (&self.never_start, "can never start"),
            (&oversized, "may wait forever, because no node can hold the pods"),
        ] {
            self.findings.extend(jobs.summaries().map(|(namespace, first, all)| {
                Check::Jobs.warning(format!("{all} {fault}"), format!("run: berth why {first} -n {namespace}"))
            }));
        }
        self.findings.extend(without_requests.summaries().map(|(namespace, _, all)| {
            let text =
                format!("{all}: pods request GPUs but no cpu or no memory, and the kubelet evicts such pods first");
            Check::Jobs
                .warning(text, format!("add requests, or set defaultRequest in a LimitRange of namespace {namespace}"))
        }));
    }
}
