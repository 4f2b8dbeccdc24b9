mod comparison;
mod configuration;
mod devices;
mod kinds;
mod limits;
mod nodes;
mod planning;
mod sacct;
mod sharing;
mod tables;
mod traces;

use crate::{File, Outcome, Report, Scenario, Seconds};

const QUEUES: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: plain}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: shared}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
    - coveredResources: [cpu]
      flavors: [{name: plain, resources: [{name: cpu, nominalQuota: 4}]}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: q}
spec: {clusterQueue: shared}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 10
";

/// `labels` come after the queue label.
fn job(name: &str, cpu: &str, (at, run): (&str, &str), labels: &str) -> String {
    format!(
        "---
apiVersion: batch/v1
kind: Job
metadata:
  name: {name}
  labels: {{kueue.x-k8s.io/queue-name: q, {labels}}}
  annotations: {{berth.dev/simulate-at: {at}, berth.dev/simulate-run: {run}}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: main, image: trainer, resources: {{requests: {{cpu: {cpu}}}}}}}]
"
    )
}

fn read(work: &str) -> Result<Scenario, String> {
    let files = [("queues.yaml", QUEUES), ("work.yaml", work)].map(|(name, text)| File::new(name, text));
    Scenario::read(&files, &Default::default(), &mut |_, _| {}).map_err(|error| error.to_string())
}

fn simulate(work: &[String]) -> Report {
    crate::run(read(&work.concat()).unwrap(), &mut |_, _| {}).unwrap()
}

fn refusal(work: &str) -> String {
    read(work).err().unwrap()
}

#[test]
fn a_job_waits_for_quota_and_is_told_why() {
    let report = simulate(&[job("first", "3", ("0s", "100s"), ""), job("second", "2", ("10s", "30s"), "")]);
    let second = &report.workloads[1];
    assert_eq!((second.started_seconds, second.wait_seconds), (Some(Seconds(100_000)), Seconds(90_000)));
    assert!(second.waited_because.as_ref().unwrap().contains("needs 2 CPUs of flavor plain"));
    let summary = &report.summary;
    assert_eq!((summary.finished, summary.mean_wait_seconds, summary.mean_bounded_slowdown), (2, 45.0, 2.5));
    assert_eq!(report.queues[0].resources[0].utilization, Some(360.0 / 520.0));
}

#[test]
fn a_victim_loses_its_work_and_runs_again() {
    let urgent = job("urgent", "4", ("1m", "1m"), "kueue.x-k8s.io/priority-class: urgent");
    let report = simulate(&[job("batch", "4", ("0s", "10m"), ""), urgent]);
    assert_eq!(
        (&*report.preemptions[0].victim, report.preemptions[0].lost_seconds),
        ("default/batch", Seconds(60_000))
    );
    assert_eq!(report.workloads[0].ended_seconds, Some(Seconds(720_000)));
}

#[test]
fn what_can_never_run_is_told_why_and_blocks_nobody() {
    let misspelt = job("misspelt", "1", ("0s", "1m"), "kueue.x-k8s.io/priority-class: urgnet");
    let report = simulate(&[job("huge", "10P", ("0s", "1m"), ""), misspelt, job("sane", "1", ("0s", "1m"), "")]);
    assert_eq!((report.summary.never_admitted, report.summary.finished), (2, 1));
    let why = |index: usize| report.workloads[index].waited_because.clone().unwrap();
    assert!(
        why(0).contains("allows at most 4") && why(1).contains("no WorkloadPriorityClass urgnet"),
        "{} {}",
        why(0),
        why(1)
    );
}

#[test]
fn a_job_is_stopped_at_its_time_limit_unless_it_ends_right_then() {
    let limit = "kueue.x-k8s.io/max-exec-time-seconds: '60'";
    let report = simulate(&[job("late", "1", ("0s", "61s"), limit), job("punctual", "1", ("0s", "60s"), limit)]);
    assert_eq!([report.workloads[0].outcome, report.workloads[1].outcome], [Outcome::OutOfTime, Outcome::Finished]);
    assert_eq!(report.summary.end_seconds, Seconds(60_000));
}

#[test]
fn a_limit_range_and_a_configuration_count_wherever_they_stand() {
    let setup = "---
{apiVersion: v1, kind: LimitRange, metadata: {name: ceiling}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}
---
{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, resources: {excludeResourcePrefixes: [cpu]}}
";
    let small = |name| job(name, "2", ("0s", "1m"), "");
    let report = simulate(&[job("wide", "3", ("0s", "1m"), ""), small("a"), small("b"), small("c"), setup.into()]);
    assert!(report.workloads[0].waited_because.as_ref().unwrap().contains("LimitRange ceiling"));
    assert_eq!((report.summary.finished, report.summary.longest_wait_seconds), (3, Seconds(0)));
}

#[test]
fn a_job_and_its_workload_count_once() {
    let workload = "---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: job-train-1a2b3, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: '1'}]}
spec: {queueName: q, podSets: [{template: {spec: {containers: [{name: main}]}}}]}
";
    assert_eq!(simulate(&[workload.into()]).summary.workloads, 1);
    assert_eq!(simulate(&[workload.into(), job("train", "1", ("0s", "1m"), "")]).summary.workloads, 1);
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let saved = format!("\u{feff}# notes\n---\n{}---\n", job("train", "1", ("0s", "2H"), "")).replace('\n', "\r\n");
    assert_eq!(simulate(&[saved]).summary.end_seconds, Seconds(7_200_000));
}

#[test]
fn foreign_kinds_are_skipped_but_misspelt_kinds_are_refused() {
    let object = |api: &str, kind: &str| format!("{{apiVersion: {api}, kind: {kind}, metadata: {{name: x}}}}");
    assert!(read(&object("v1", "Service")).is_ok() && read(&object("batch.volcano.sh/v1alpha1", "Job")).is_ok());
    assert!(refusal(&object("batch/v1", "job")).contains("must be written Job"));
    for kind in ["Job.", "' Job '", "Ｊｏｂ", "Jbo"] {
        assert!(refusal(&object("batch/v1", kind)).contains("is not a kind"), "{kind}");
    }
    assert!(refusal(&object("v1", "Job")).contains("must be batch/v1"));
    assert!(refusal(&object("kueue.x-k8s.io/v1beta2", "ClusterQeue")).contains("did you mean ClusterQueue?"));
}

#[test]
fn every_problem_is_named_with_its_file_line_field_and_value() {
    let bad = job("train", "4 cores", ("soon", "1m"), "").replace("restartPolicy", "restartPolcy");
    let message = refusal(&(job("fine", "1", ("0s", "1m"), "") + &bad));
    for part in [
        r#"work.yaml:19: Job train: metadata.annotations[berth.dev/simulate-at]: "soon""#,
        "work.yaml:23: Job train: spec.template.spec.restartPolcy: is not a known field",
        r#"work.yaml:24: Job train: spec.template.spec.containers[0].resources.requests[cpu]: "4 cores""#,
    ] {
        assert!(message.contains(part), "{part} is not in {message}");
    }
}

#[test]
fn an_empty_file_is_warned_of() {
    assert_eq!(read("# nothing\n").unwrap().warnings, ["work.yaml has no objects"]);
}

#[test]
fn use_is_measured_from_the_first_arrival() {
    let report = simulate(&[job("late", "2", ("1700000000s", "1h"), "")]);
    assert_eq!(report.queues[0].resources[0].utilization, Some(0.5));
}

#[test]
fn two_objects_of_one_name_are_refused() {
    let twice = job("train", "1", ("0s", "1m"), "").repeat(2);
    assert!(refusal(&twice).contains("is also defined at work.yaml:2"));
}
