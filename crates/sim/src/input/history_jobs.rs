//! Submits the jobs of Berth's own history again, each to the LocalQueue that it named.

use std::sync::Arc;

use berth_api::keys;
use berth_api::resources::API_VERSION;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::limits::{MAX_PROBLEMS, MAX_WORKLOADS, too_many_workloads};
use super::trace::{RecordedJob, Request, Trace};
use super::{Extras, Reader, Submission};

fn workload(Request { user, spec, .. }: &Request, queue: Option<&String>) -> Value {
    let mut workload =
        json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": {"name": "job"}, "spec": spec});
    user.iter().for_each(|user| workload["metadata"]["annotations"] = json!({keys::USER: user}));
    queue.into_iter().for_each(|queue| workload["spec"]["queueName"] = json!(queue));
    workload
}

impl Reader<'_> {
    pub(super) fn submit_history(&mut self, trace: &Trace, extras: &Extras) {
        let has_queues = self.scenario.catalog.local_queues.values().any(|queues| !queues.is_empty());
        let only_queue =
            match (extras.queue.is_some() || !has_queues).then(|| self.trace_queue(extras.queue.as_deref())) {
                Some(Err(why)) => return self.problems.push(format!("{}: {why}", trace.name)),
                found => found.and_then(Result::ok),
            };
        if self.scenario.submissions.len() + trace.recorded.len() > MAX_WORKLOADS {
            return self.problems.push(format!("{}: {}", trace.name, too_many_workloads("replay a shorter period")));
        }
        let (namespace, queue) = only_queue.unzip();
        let (mut checked, mut uses) = (FxHashMap::default(), FxHashMap::<&str, FxHashMap<&str, u32>>::default());
        for RecordedJob { name, request, .. } in &trace.recorded {
            uses.entry(namespace.as_deref().unwrap_or(&request.namespace)).or_default().insert(name, 0);
        }
        let origin = trace.recorded.first().map_or(0, |first| first.at);
        for RecordedJob { name, at, run, request } in &trace.recorded {
            let namespace = namespace.as_deref().unwrap_or(&request.namespace);
            let outcome = checked
                .entry(Arc::as_ptr(request).addr())
                .or_insert_with(|| self.checked_workload(workload(request, queue.as_ref())));
            match outcome {
                Ok((info, pod_sets)) => {
                    let submission = Submission {
                        namespace: self.cache.namespace(namespace),
                        name: self.unique_name(namespace, name, uses.entry(namespace).or_default()),
                        at: if extras.all_at_once { 0 } else { at - origin },
                        run: trace.run_time(*run),
                        submitter: 0,
                        info: info.clone(),
                        pod_sets: pod_sets.clone(),
                    };
                    self.scenario.submissions.push(submission);
                }
                Err(problems) => self.problems.push(format!("{}: job {name:?}: {problems}", trace.name)),
            }
            if self.problems.len() >= MAX_PROBLEMS {
                return self.problems.push(format!("stopped after {MAX_PROBLEMS} problems"));
            }
        }
        self.scenario.skipped_rows = trace.skipped_rows();
        self.scenario.warnings.extend(trace.warnings.iter().cloned());
    }
}
