//! What `berth doctor` learns from the controller. The state hands out copies, which are examined on another thread.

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

use crate::lifecycle::after;
use crate::lifecycle::conditions::FINISHED;
use crate::lifecycle::job::priority;
use crate::managed_fields::without_managed_fields;
use crate::source::Source;
use crate::state::workloads::Standing;
use crate::state::{State, Surroundings};

/// For this long after an admission that Berth did not make, it is reported.
const SUSPICION: Duration = Duration::from_secs(3600);

pub(crate) struct Examination {
    findings: Vec<Finding>,
    surroundings: Surroundings,
    /// Each flavor, queue and cohort, with its kind.
    setup: Vec<(&'static str, Value)>,
    jobs: Vec<Patient>,
    /// The namespaces and the titles of jobs that cannot get a Workload, or that a ResourceQuota rules out.
    unqueueable: Vec<(Name, String)>,
}

struct Patient {
    namespace: Name,
    title: String,
    spec: SpecDigest,
    is_pending: bool,
}

impl State {
    /// For one namespace, it covers that one's jobs and LocalQueues, and what lies behind those.
    pub(crate) fn examination(&self, scope: Option<&str>) -> Result<Examination, String> {
        if let Some(name) = scope.filter(|name| !self.catalog.namespaces.contains_key(*name)) {
            return Err(format!("there is no namespace {name}; correct it, or leave -n out"));
        }
        let in_scope = |namespace: &str| scope.is_none_or(|scope| scope == namespace);
        let locals =
            self.catalog.local_queues.iter().filter(|(namespace, _)| in_scope(namespace)).flat_map(|own| own.1);
        let reached = BTreeSet::from_iter(locals.map(|(_, local)| local.spec.cluster_queue.as_str()));
        let setup = self.setup.values().filter_map(|record| {
            let meta = &record.object.meta;
            let kind = match record.source {
                Source::LocalQueue if in_scope(&meta.namespace) => "LocalQueue",
                Source::ClusterQueue if scope.is_none() || reached.contains(&*meta.name) => "ClusterQueue",
                Source::Cohort if scope.is_none() => "Cohort",
                Source::ResourceFlavor if scope.is_none() => "ResourceFlavor",
                _ => return None,
            };
            Some((kind, without_managed_fields(&record.object.json)))
        });
        let live = self
            .workloads
            .values()
            .map(|own| &own.stored)
            .filter(|own| in_scope(&own.meta.namespace) && !own.is(FINISHED));
        let jobs = live.map(|own| Patient {
            namespace: own.meta.namespace.clone(),
            title: own.title(),
            spec: own.spec.clone(),
            is_pending: own.is_pending(),
        });
        let unqueueable = self.jobs.values().filter(|job| {
            in_scope(&job.meta.namespace)
                && job.digest.progress.outcome.is_none()
                && self.workloads_of(&job.meta.uid).next().is_none()
                && self.is_queued(job) == Some(true)
                && priority(&job.digest, &self.catalog).is_err()
        });
        let is_refused =
            |wait: &PendingReason| matches!(wait, PendingReason::ResourceQuota(violation) if violation.is_permanent());
        let refused = self.workloads.values().filter(|record| {
            in_scope(&record.stored.meta.namespace)
                && matches!(&record.standing, Standing::Hindered(wait) if is_refused(wait))
        });
        let refused = refused.map(|record| (record.stored.meta.namespace.clone(), record.stored.title()));
        let unavailable_pools = self.unavailable_pools();
        let closed = self.flavors_for(scope).into_keys().filter_map(|flavor| unavailable_pools.get(flavor)?.finding());
        Ok(Examination {
            findings: self.of_installation().into_iter().chain(closed).collect(),
            surroundings: self.surroundings(),
            setup: setup.collect(),
            jobs: jobs.collect(),
            unqueueable: unqueueable.map(|job| (job.meta.namespace.clone(), job.title())).chain(refused).collect(),
        })
    }

    /// What a webhook configuration lacks.
    fn gap_in(&self, source: Source) -> Option<String> {
        let name = source.only_name()?;
        let Some(record) = self.directory.find(source, &("".into(), name.into())).and_then(|id| self.setup.get(&id))
        else {
            return Some(format!(
                "There is no webhook configuration {name}, so jobs start without being queued or checked"
            ));
        };
        let (configuration, items) =
            (without_managed_fields(&record.object.json), |list| Value::as_array(list).into_iter().flatten());
        let covered = items(&configuration["webhooks"])
            .flat_map(|own| items(&own["rules"]))
            .flat_map(|own| items(&own["resources"]));
        let covered = BTreeSet::from_iter(covered.filter_map(Value::as_str));
        let passed =
            JOB_KINDS.iter().filter(|kind| kind.is_enabled(&self.catalog.settings) && !covered.contains(kind.plural));
        let passed = Vec::from_iter(passed.map(|kind| kind.plural)).join(", ");
        (!passed.is_empty()).then(|| format!("The webhook configuration {name} lets these pass unseen: {passed}"))
    }

    fn of_installation(&self) -> Vec<Finding> {
        let webhooks = [Source::MutatingWebhooks, Source::ValidatingWebhooks].into_iter().filter_map(|source| {
            Some(
                Check::Webhooks
                    .problem(self.gap_in(source)?, "run: berth manifests | kubectl apply --server-side -f -"),
            )
        });
        let unreadable = self.feeds.unreadable.iter().map(|source| {
            let text = format!("Berth cannot list {}", source.collection(""));
            Check::Controller.problem(text, "read its log for the cause, and give its service account that right")
        });
        let rival = self.last_foreign_admission.filter(|moment| after(*moment, SUSPICION) > self.now).map(|moment| {
            let text = format!("Something other than Berth admitted a Workload at {moment:.0}");
            Check::Controller.problem(text, "stop the second controller, such as a Kueue with another lease")
        });
        webhooks.chain(unreadable).chain(rival).collect()
    }
}

/// Jobs with the same fault, by namespace.
#[derive(Default)]
struct Faults(BTreeMap<Name, BTreeSet<String>>);

impl Faults {
    fn add(&mut self, namespace: &Name, title: &str) {
        self.0.entry(namespace.clone()).or_default().insert(title.to_owned());
    }

    /// For each namespace: its name, the first job, and all in words.
    fn told(&self) -> impl Iterator<Item = (&Name, &String, String)> {
        self.0.iter().filter_map(|(namespace, titles)| {
            let first = titles.first()?;
            let rest =
                if titles.len() > 1 { format!(" and {}", several(titles.len() - 1, "other")) } else { String::new() };
            Some((namespace, first, format!("{namespace}/{first}{rest}")))
        })
    }
}

impl Examination {
    pub(crate) fn conduct(mut self) -> Vec<Finding> {
        self.examine_setup();
        self.examine_jobs();
        self.findings
    }

    fn examine_setup(&mut self) {
        let (catalog, adviser) = (&self.surroundings.catalog, self.surroundings.adviser());
        for (kind, object) in &self.setup {
            let [namespace, name] =
                ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
            let whose = |finding: Finding| match finding.check {
                Check::Flavors if finding.text.starts_with("ResourceFlavor ") => finding,
                _ => Finding { text: format!("{kind} {name}: {}", finding.text), ..finding },
            };
            self.findings.extend(adviser.on_setup(kind, object).into_iter().map(whose));
            if let Some(why) = catalog.why_inactive(name).filter(|_| *kind == "ClusterQueue") {
                let finding = if *why == InactiveReason::Stopped { Check::warning } else { Check::problem };
                let text = format!("ClusterQueue {name} is inactive: {why}");
                self.findings.push(finding(Check::Queues, text, activation_step(catalog, name, why)));
            }
            let unrouted = (*kind == "LocalQueue").then(|| catalog.route(namespace, name).err()).flatten();
            if let Some(wait) = unrouted.filter(|wait| !matches!(wait, PendingReason::ClusterQueueInactive { .. })) {
                let finding = if wait.category() == PendingCategory::Stopped { Check::warning } else { Check::problem };
                let fix = diagnose(catalog, namespace, &wait).administrator_can.join(", or ");
                self.findings.extend(
                    (!fix.is_empty()).then(|| finding(Check::Queues, format!("In namespace {namespace}: {wait}"), fix)),
                );
            }
        }
    }

    fn examine_jobs(&mut self) {
        let adviser = self.surroundings.adviser();
        let (mut hopeless, mut unrequested, mut oversized) = <(Faults, Faults, Faults)>::default();
        self.unqueueable.iter().for_each(|(namespace, title)| hopeless.add(namespace, title));
        let mut verdicts = BTreeMap::new();
        for Patient { namespace, title, spec, is_pending } in &self.jobs {
            let verdict = verdicts.entry((namespace, &spec.queue, spec.pod_sets.as_ptr())).or_insert_with(|| {
                let is_hopeless = self.surroundings.lasting_wait(namespace, spec).is_some();
                let fits_no_node = || !adviser.on_sizes((namespace, &spec.queue), &spec.pod_sets, None).is_empty();
                [
                    is_hopeless,
                    !adviser.on_requests(namespace, &spec.pod_sets).is_empty(),
                    !is_hopeless && fits_no_node(),
                ]
            });
            let faults = [
                (&mut hopeless, verdict[0] && *is_pending),
                (&mut unrequested, verdict[1]),
                (&mut oversized, verdict[2]),
            ];
            faults.into_iter().filter(|(_, has_it)| *has_it).for_each(|(all, _)| all.add(namespace, title));
        }
        for (faults, words) in
            [(hopeless, "can never start"), (oversized, "may wait for ever, since no node could hold the pods")]
        {
            self.findings.extend(faults.told().map(|(namespace, first, all)| {
                Check::Jobs.warning(format!("{all} {words}"), format!("run: berth why {first} -n {namespace}"))
            }));
        }
        self.findings.extend(unrequested.told().map(|(namespace, _, all)| {
            let text =
                format!("{all}: pods request GPUs but no cpu or no memory, and the kubelet evicts such pods first");
            Check::Jobs
                .warning(text, format!("add requests, or set defaultRequest in a LimitRange of namespace {namespace}"))
        }));
    }
}
