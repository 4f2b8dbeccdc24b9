//! Pods on nodes, from YAML and from traces.

use berth_api::capacity::{CapacityCheck, CapacitySettings};

use super::{job, simulate};
use crate::{Extras, File, InputError, NodeList, Outcome, Report, Scenario, Seconds, Trace};

pub(super) const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model\nn1,8000,8192,2,T4\nn2,8000,8192,2,A10\n";
pub(super) const PODS: &str = "\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time
one,1000,1024,1,500,,0,3600,0
two,1000,1024,1,1000,,0,3600,
pair,1000,1024,2,1000,,0,7200,3600
";

/// `overrides` stands for the files of `--compare`.
pub(super) fn scenario(overrides: &str, nodes: &str, trace: &str, check: CapacityCheck) -> Result<Scenario, String> {
    let read = || -> Result<_, InputError> {
        let extras = Extras {
            capacity: CapacitySettings { check, ..CapacitySettings::default() },
            nodes: Some(NodeList::read("nodes.csv", nodes.as_bytes())?),
            trace: Some(Trace::read("pods.csv", trace.as_bytes())?),
            overriding_files: usize::from(!overrides.is_empty()),
            ..Extras::default()
        };
        Scenario::read(&[File::new("other.yaml", overrides)][..extras.overriding_files], &extras, &mut |_, _| {})
    };
    read().map_err(|error| error.to_string())
}

pub(super) fn replay(nodes: &str, trace: &str, check: CapacityCheck) -> Result<Report, String> {
    Ok(crate::run(scenario("", nodes, trace, check)?, &mut |_, _| {}).unwrap())
}

fn node(name: &str, cpus: u32) -> String {
    format!("---\napiVersion: v1\nkind: Node\nmetadata: {{name: {name}}}\nstatus: {{capacity: {{cpu: '{cpus}'}}}}\n")
}

#[test]
fn spread_pods_strand_gpus_and_packed_ones_do_not() {
    let [spread, packed] = [CapacityCheck::Off, CapacityCheck::Free].map(|check| replay(NODES, PODS, check).unwrap());
    let figures = |report: &Report| {
        let nodes = report.nodes.as_ref().unwrap();
        (nodes.pods_without_node, nodes.idle_gpu_hours, nodes.stranded_gpu_hours, report.workloads[2].wait_seconds)
    };
    assert_eq!(figures(&spread), (1, 4.0, 2.0, Seconds(3_600_000)));
    assert_eq!(figures(&packed), (0, 0.0, 0.0, Seconds(0)));
}

#[test]
fn a_pod_for_a_model_that_no_node_has_is_told_so() {
    let report = replay(NODES, &PODS.replace("500,,", "500,V100|P100,"), CapacityCheck::Shape).unwrap();
    assert!(report.workloads[0].waited_because.as_ref().unwrap().contains("cannot run on any node"));
}

const HEADER: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_spec,creation_time,deletion_time";
const OLD_AND_NEW: &str = "sn,cpu_milli,memory_mib,gpu,model\nsmall,8000,65536,4,old\nbig,64000,65536,4,new\n";

#[test]
fn a_pod_that_is_too_large_for_the_nodes_it_may_use_strands_no_gpu() {
    let pods = format!("{HEADER}\nmisfit,16000,1024,1,old,0,60\nfine,1000,1024,1,new,0,36000\n");
    for check in [CapacityCheck::Off, CapacityCheck::Warn, CapacityCheck::Shape, CapacityCheck::Free] {
        let nodes = replay(OLD_AND_NEW, &pods, check).unwrap().nodes.unwrap();
        assert_eq!((nodes.stranded_gpu_hours, nodes.peak_stranded_gpus), (0.0, 0), "{check:?}");
    }
    let why = replay(OLD_AND_NEW, &pods, CapacityCheck::Free).unwrap().workloads[0].waited_because.clone().unwrap();
    assert!(why.contains("the trace node that best meets its other needs has 8"), "{why}");
}

#[test]
fn a_waiting_pod_strands_gpus_only_on_the_nodes_that_it_may_use() {
    let pods = format!("{HEADER}\nfirst,60000,1024,1,new,0,3600\nsecond,12000,1024,1,new,0,3600\n");
    let nodes = replay(OLD_AND_NEW, &pods, CapacityCheck::Free).unwrap().nodes.unwrap();
    assert_eq!((nodes.stranded_gpu_hours, nodes.peak_stranded_gpus), (3.0, 3));
}

#[test]
fn a_compared_policy_may_replace_any_object_that_is_made_for_the_nodes() {
    let object = |kind: &str, name: &str, spec: &str| {
        format!("{{apiVersion: kueue.x-k8s.io/v1beta2, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n---\n")
    };
    let queue = |name| {
        let quotas =
            "{name: cpu, nominalQuota: 9}, {name: memory, nominalQuota: 9Gi}, {name: nvidia.com/gpu, nominalQuota: 1}";
        let group = format!(
            "{{coveredResources: [cpu, memory, nvidia.com/gpu], flavors: [{{name: trace, resources: [{quotas}]}}]}}"
        );
        object("ClusterQueue", name, &format!("{{namespaceSelector: {{}}, resourceGroups: [{group}]}}"))
    };
    let outcome = |overrides: &str| {
        let scenario = scenario(overrides, NODES, PODS, CapacityCheck::Free).unwrap();
        let Report { summary, queues, .. } = crate::run(scenario, &mut |_, _| {}).unwrap();
        (summary.finished, summary.end_seconds.0 / 3_600_000, queues.len())
    };
    assert_eq!(outcome(""), (3, 1, 1));
    assert_eq!(outcome(&object("ResourceFlavor", "trace", "{nodeLabels: {nvidia.com/gpu.product: T4}}")), (3, 2, 1));
    assert_eq!(outcome(&queue("trace")), (2, 2, 1));
    assert_eq!(outcome(&(queue("other") + &object("LocalQueue", "mine", "{clusterQueue: other}"))), (2, 2, 1));
}

#[test]
fn a_job_that_fits_no_node_gives_its_quota_to_one_that_can_run_and_then_takes_it_again() {
    let run = |labels| {
        simulate(&[
            node("a", 2),
            node("b", 2),
            job("wide", "3", ("0s", "1m"), labels),
            job("next", "2", ("1s", "1m"), ""),
        ])
    };
    let outcomes = |report: Report| Vec::from_iter(report.workloads.iter().map(|workload| workload.outcome));
    assert_eq!(outcomes(run("")), [Outcome::Unschedulable, Outcome::Finished]);
    let report = run("");
    let [eviction] = &report.preemptions[..] else { panic!("one eviction is enough") };
    assert_eq!((eviction.reason, eviction.lost_seconds), ("FitsNoNode", Seconds(0)));
    assert_eq!(report.workloads[1].wait_seconds, Seconds(0));
    assert_eq!(outcomes(run("kueue.x-k8s.io/max-exec-time-seconds: '90'")), [Outcome::OutOfTime, Outcome::Finished]);
}
