//! Submits the jobs of a trace as Workloads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resources::API_VERSION;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::limits::{MAX_PROBLEMS, MAX_WORKLOADS, too_many_workloads};
use super::trace::{GPU, Job, MODEL, Pods, Trace};
use super::{Extras, Reader, Submission, object_key};

/// The most models that a warning lists.
const LISTED_MODELS: usize = 10;

/// The GPU models that the nodes and flavors have. Jobs are matched against them without regard to letter case.
struct Models {
    /// The spellings of each model, by its name in lower case.
    known: BTreeMap<String, BTreeSet<String>>,
    /// Whether a job that asks for an unknown model takes any GPU instead.
    drops_unknown: bool,
    unknown: BTreeSet<String>,
}

impl Reader<'_> {
    pub(super) fn submit_trace(&mut self, trace: &Trace, extras: &Extras) {
        if !trace.recorded.is_empty() {
            return self.submit_history(trace, extras);
        }
        let (namespace, queue) = match self.trace_queue(extras.queue.as_deref()) {
            Ok(found) => found,
            // It has a warning already.
            Err(_) if trace.jobs.is_empty() => return,
            Err(why) => return self.problems.push(format!("{}: {why}", trace.name)),
        };
        if let Some(job) = trace.jobs.get(MAX_WORKLOADS.saturating_sub(self.scenario.submissions.len())) {
            let problem = too_many_workloads("replay a shorter period");
            return self.problems.push(format!("{}:{}: {problem}", trace.name, job.line));
        }
        let mut models = self.models(trace);
        let (mut checked, mut uses) = (FxHashMap::default(), FxHashMap::default());
        uses.extend(trace.jobs.iter().map(|job| (&*job.name, 0)));
        let shared_namespace = self.cache.namespace(&namespace);
        self.scenario.submissions.reserve_exact(trace.jobs.len());
        for job in &trace.jobs {
            let outcome = checked
                .entry((Arc::as_ptr(&job.pods).addr(), job.limit_seconds))
                .or_insert_with(|| self.checked_workload(workload(job, &queue, &mut models)).map_err(Box::new));
            match outcome {
                Ok((info, pod_sets)) => {
                    let submission = Submission {
                        namespace: shared_namespace.clone(),
                        name: self.unique_name(&namespace, &job.name, &mut uses),
                        at: if extras.all_at_once { 0 } else { job.at - trace.origin },
                        run: trace.run_time(job.run),
                        submitter: job.submitter,
                        info: info.clone(),
                        pod_sets: pod_sets.clone(),
                    };
                    self.scenario.submissions.push(submission);
                }
                Err(problems) => self.problems.push(format!("{}:{}: {problems}", trace.name, job.line)),
            }
            if self.problems.len() >= MAX_PROBLEMS {
                return self.problems.push(format!("stopped after {MAX_PROBLEMS} problems"));
            }
        }
        self.scenario.skipped_rows = trace.skipped_rows();
        self.scenario.warnings.extend(trace.warnings.iter().cloned().chain(models.warning(&trace.name)));
    }

    /// The second job with a name becomes `name-2`, and so on. `uses` maps every name in the trace to the last number
    /// that it was given.
    pub(super) fn unique_name(&self, namespace: &str, name: &str, uses: &mut FxHashMap<&str, u32>) -> Box<str> {
        let is_in_yaml = |name: &str| self.defined.contains_key(&object_key("Workload", (namespace, name)));
        let mut number = uses.get(name).copied().unwrap_or_default();
        let unique = loop {
            number += 1;
            let candidate = if number == 1 { name.to_owned() } else { format!("{name}-{number}") };
            if !is_in_yaml(&candidate) && (number == 1 || !uses.contains_key(candidate.as_str())) {
                break candidate;
            }
        };
        if let Some(last) = uses.get_mut(name) {
            *last = number;
        }
        unique.into()
    }

    fn models(&self, trace: &Trace) -> Models {
        let of_nodes = self.scenario.nodes.iter().filter_map(|digest| Some(digest.node.label(MODEL)?.to_string()));
        let of_flavors = self.scenario.catalog.flavors.values().filter_map(|spec| spec.node_labels.get(MODEL).cloned());
        let mut known = BTreeMap::<_, BTreeSet<_>>::new();
        for model in of_nodes.chain(of_flavors).filter(|model| !model.is_empty()) {
            known.entry(model.to_lowercase()).or_default().insert(model);
        }
        Models { known, drops_unknown: trace.has_slurm_gpu_types, unknown: BTreeSet::new() }
    }
}

impl Models {
    /// The values of the node label [`MODEL`] that a pod accepts if it wants one of these models. Empty if it accepts
    /// any.
    fn labels(&mut self, wanted: &[String]) -> Vec<String> {
        let mut labels = Vec::new();
        for model in wanted {
            match self.known.get(&model.to_lowercase()) {
                Some(spellings) => labels.extend(spellings.iter().cloned()),
                None => {
                    self.unknown.insert(model.clone());
                    labels.extend((!self.drops_unknown).then(|| model.clone()));
                }
            }
        }
        labels
    }

    /// Warns of unknown models, unless no node or flavor names a model at all.
    fn warning(&self, file: &str) -> Option<String> {
        if self.unknown.is_empty() || self.known.is_empty() {
            return None;
        }
        let list = |models: &mut dyn Iterator<Item = &String>| {
            Vec::from_iter(models.take(LISTED_MODELS).map(|model| format!("{model:?}"))).join(", ")
        };
        let (unknown, known) = (list(&mut self.unknown.iter()), list(&mut self.known.values().flatten()));
        let effect = if self.drops_unknown { ", so those jobs take any GPU" } else { "" };
        Some(format!("{file}: jobs ask for the GPU models {unknown}, but the nodes and flavors have {known}{effect}"))
    }
}

/// The manifest of a Workload. It leaves out the job's name and times, so that all jobs of the same size and limit
/// share it.
fn workload(job: &Job, queue: &str, models: &mut Models) -> Value {
    let pod_set = |(index, pods): (usize, &Pods)| {
        let name = if job.pods.len() == 1 { "main".to_owned() } else { format!("part-{}", index + 1) };
        json!({"name": name, "count": pods.count, "template": {"spec": pod_spec(pods, models)}})
    };
    let mut spec = json!({"queueName": queue, "podSets": Vec::from_iter(job.pods.iter().enumerate().map(pod_set))});
    if let Some(limit) = job.limit_seconds {
        spec["maximumExecutionTimeSeconds"] = json!(limit);
    }
    json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": {"name": "job"}, "spec": spec})
}

fn pod_spec(pods: &Pods, models: &mut Models) -> Value {
    let mut requests = json!({"cpu": format!("{}m", pods.cpu_milli)});
    if let Some(memory) = pods.memory_mib {
        requests["memory"] = json!(format!("{memory}Mi"));
    }
    if let Some(gpus) = pods.gpus {
        requests[GPU] = json!(gpus.to_string());
    }
    let mut spec = json!({"containers": [{"name": "main", "resources": {"requests": requests}}]});
    let labels = models.labels(&pods.models);
    if !labels.is_empty() {
        let terms = json!([{"matchExpressions": [{"key": MODEL, "operator": "In", "values": labels}]}]);
        spec["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    }
    spec
}
