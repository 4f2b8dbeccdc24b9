use super::{job, read, refusal, simulate};

const PODS: &str = "spec: {containers: [{name: main, image: trainer, resources: {requests: {cpu: 2}}}]}";

fn member(name: &str, at: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: Pod
metadata:
  name: {name}
  labels: {{kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: pair}}
  annotations: {{kueue.x-k8s.io/pod-group-total-count: '2', berth.dev/simulate-at: {at}}}
{PODS}
"
    )
}

fn queued(api_version: &str, kind: &str, spec: &str) -> String {
    let metadata = "{name: whole, labels: {kueue.x-k8s.io/queue-name: q}}";
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}, spec: {spec}}}\n")
}

#[test]
fn a_group_is_one_workload_that_arrives_with_its_last_pod() {
    let report = simulate(&[member("a", "1m"), member("b", "0s")]);
    assert_eq!((report.workloads.len(), &*report.workloads[0].name), (1, "pair"));
    assert_eq!(report.workloads[0].started_seconds, Some(crate::Seconds(60_000)));
    assert!(refusal(&member("a", "0s")).contains("has 1 of 2 pods"));
}

#[test]
fn a_deployment_can_run_in_part() {
    let spec = format!("{{replicas: 3, selector: {{}}, template: {{{PODS}}}}}");
    let report = simulate(&[queued("apps/v1", "Deployment", &spec)]);
    let waits = report.workloads.iter().map(|workload| workload.wait_seconds.0);
    assert_eq!(Vec::from_iter(waits), [0, 0, 3_600_000]);
}

const LABELLED: &str = "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}";

fn unlabelled(api_version: &str, kind: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: whole}},\n spec: {spec}}}\n")
}

#[test]
fn a_queue_label_in_a_template_is_used_or_warned_of() {
    let spec = format!("{{replicas: 2, selector: {{}}, template: {{{LABELLED}, {PODS}}}}}");
    assert_eq!(simulate(&[unlabelled("apps/v1", "Deployment", &spec)]).summary.finished, 2);
    for kind in ["StatefulSet", "ReplicaSet", "DaemonSet"] {
        let warnings = read(&unlabelled("apps/v1", kind, &spec)).unwrap().warnings;
        assert!(warnings[0].starts_with(&format!("objects of kind {kind} name a queue only in a template")));
    }
}

#[test]
fn a_cron_job_whose_jobs_would_be_queued_is_refused_or_warned_of() {
    let spec = |fields: &str| format!("{{schedule: '@daily', {fields}}}");
    let labelled = format!("jobTemplate: {{{LABELLED}}}");
    let message = refusal(&unlabelled("batch/v1", "CronJob", &spec(&labelled)));
    assert!(message.starts_with("work.yaml:3: CronJob whole: spec.schedule: the Jobs of this schedule"), "{message}");
    assert!(refusal(&queued("batch/v1", "CronJob", &spec("jobTemplate: {}"))).contains("where its Jobs do not get it"));
    assert!(read(&unlabelled("batch/v1", "CronJob", &spec(&format!("suspend: true, {labelled}")))).is_ok());

    let plain = unlabelled("batch/v1", "CronJob", &spec("jobTemplate: {}"));
    assert_eq!(read(&plain).unwrap().warnings, [""; 0]);
    let default_queue = unlabelled("kueue.x-k8s.io/v1beta2", "LocalQueue", "{clusterQueue: shared}");
    let warnings = read(&(plain + &default_queue.replace("whole", "default"))).unwrap().warnings;
    assert!(warnings[0].contains("CronJob default/whole would be queued by default"), "{warnings:?}");
}

#[test]
fn a_child_in_a_dump_is_not_counted_again() {
    let spec = format!("{{replicatedJobs: [{{name: all, template: {{spec: {{template: {{{PODS}}}}}}}}}]}}");
    let owner = "  ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: whole, uid: '1', controller: true}]\n";
    let child = job("whole-all-0", "2", ("0s", "1m"), "").replace("  labels", &format!("{owner}  labels"));
    assert_eq!(simulate(&[child, queued("jobset.x-k8s.io/v1alpha2", "JobSet", &spec)]).summary.workloads, 1);
}

#[test]
fn a_typo_in_an_operators_pod_template_is_reported() {
    let spec = format!("{{jaxReplicaSpecs: {{Worker: {{template: {{{}}}}}}}}}", PODS.replace("resources", "resorces"));
    assert!(refusal(&queued("kubeflow.org/v1", "JAXJob", &spec)).contains("resorces"));
}
