//! Dynamic resource allocation.

use berth_model::devices::made_up;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Job, Team, berth_prints, job, pod};

const DEVICES: &str = "resource.k8s.io/v1";
const CLASS: &str = "gpu.example.com";

#[test]
fn a_pod_is_admitted_by_its_claim_template() {
    let mappings = json!([{"name": "nvidia-gpus", "deviceClassNames": [CLASS]}]);
    let cluster = DedicatedCluster::with(
        json!({"integrations": {"frameworks": ["pod"]}, "resources": {"deviceClassMappings": mappings}}),
    );
    let team = Team::on(&cluster, "team", 8);
    let quotas = json!([{"name": "cpu", "nominalQuota": 8}, {"name": "nvidia-gpus", "nominalQuota": 3}]);
    let group = json!({"coveredResources": ["cpu", "nvidia-gpus"], "flavors": [{"name": "team", "resources": quotas}]});
    team.cluster_queue.patch(json!({"spec": {"resourceGroups": [group]}}));
    cluster.at(format!("/apis/{DEVICES}/deviceclasses")).create(json!({"metadata": {"name": CLASS}, "spec": {}}));
    let devices = [0, 1, 2, 3].map(|number| json!({"name": format!("gpu-{number}")}));
    let pool = json!({"name": "all", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({"driver": CLASS, "allNodes": true, "pool": pool, "devices": devices});
    cluster.at(format!("/apis/{DEVICES}/resourceslices")).create(json!({"metadata": {"name": "all"}, "spec": slice}));

    let claims = json!({"spec": {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two"}]}});
    let first = team.submit(pod("first").with(claims.clone()));
    first.workload().waits_because("there is no ResourceClaimTemplate two");
    let requests = json!([{"name": "gpus", "exactly": {"deviceClassName": CLASS, "count": 2}}]);
    let template = json!({"metadata": {"name": "two"}, "spec": {"spec": {"devices": {"requests": requests}}}});
    team.all(DEVICES, "resourceclaimtemplates").create(template);
    first.workload().has("/status/admission/podSetAssignments/0/resourceUsage/nvidia-gpus", "2");
    first.is_running();

    let second = team.submit(pod("second").with(claims));
    second.workload().waits_because("needs 2 nvidia-gpus");
    first.delete();
    second.is_running();
}

fn create(cluster: &DedicatedCluster, plural: &str, objects: Vec<Value>) {
    objects.into_iter().for_each(|object| _ = cluster.at(format!("/apis/{DEVICES}/{plural}")).create(object));
}

/// A team under `Free`, whose two nodes have one GPU each.
fn team_with_gpus<'a>(cluster: &'a DedicatedCluster, name: &'static str, quota: &str) -> Team<'a> {
    let team = Team::on(cluster, name, 100).with_dedicated_nodes("Free", &[("r", 2)]);
    let quotas = json!([{"name": "cpu", "nominalQuota": 100}, {"name": "gpu-memory", "nominalQuota": quota}]);
    let group = json!({"coveredResources": ["cpu", "gpu-memory"], "flavors": [{"name": name, "resources": quotas}]});
    team.cluster_queue
        .patch(json!({"spec": {"resourceGroups": [group], "preemption": {"withinClusterQueue": "LowerPriority"}}}));
    for node in cluster.at("/api/v1/nodes").list("").iter().filter_map(|node| node["metadata"]["name"].as_str()) {
        if node.starts_with(name) {
            create(cluster, "resourceslices", made_up::resource_slices(node, 1));
        }
    }
    team
}

fn devices(profile: &str) -> Value {
    let selector =
        json!({"cel": {"expression": format!("device.attributes['gpu.nvidia.com'].profile == '{profile}'")}});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "mig.nvidia.com", "selectors": [selector]}}]}})
}

fn claiming(team: &Team, name: &str, pods: u32, claim: Value, class: Option<&str>) -> Job {
    let container = json!({"name": "main", "image": "trainer", "resources": {"requests": {"cpu": "100m"}}});
    let manifest = job(name, pods).pods_with(json!({"spec": {"resourceClaims": [claim], "containers": [container]}}));
    team.submit(
        class.into_iter().fold(manifest, |manifest, class| manifest.label("kueue.x-k8s.io/priority-class", class)),
    )
}

fn what_is_admitted_gets_its_partitions(cluster: &DedicatedCluster) {
    let team = team_with_gpus(cluster, "parts", "1Ti");
    let submit = |name: &str, pods, profile: &str, class| {
        team.all(DEVICES, "resourceclaimtemplates")
            .create(json!({"metadata": {"name": name}, "spec": {"spec": devices(profile)}}));
        claiming(&team, name, pods, json!({"name": "gpu", "resourceClaimTemplateName": name}), class)
    };
    let jobs =
        [submit("large", 1, "4g.40gb", None), submit("whole", 1, "7g.80gb", None), submit("small", 3, "1g.10gb", None)];
    for (job, pods) in jobs.iter().zip([1, 1, 3]) {
        job.runs(pods);
        assert_eq!(job.workload().get()["status"]["schedulingStats"], Value::Null);
    }
    let waiting = submit("waiting", 1, "3g.40gb", None);
    waiting.waits_because("needs one 3g.40gb, more than is free on parts nodes");
    berth_prints(cluster.sandbox.kubeconfig(), "why job/waiting -n parts", &["needs one 3g.40gb; none is free"]);
    jobs[2].delete();
    waiting.runs(1);
    berth_prints(cluster.sandbox.kubeconfig(), "top", &["gpu-memory (GiB)", "WHEN EMPTY", "3g.40gb"]);

    cluster.restart_berth();
    team.add_priority_class("urgent", 9);
    jobs[1].workload().patch(json!({"spec": {"priority": 10}}));
    submit("urgent", 1, "4g.40gb", Some("urgent")).runs(1);
    jobs[0].workload().is("Preempted");
    assert_eq!(waiting.workload().get()["status"]["schedulingStats"], Value::Null);
}

fn a_shared_claim_is_charged_once(cluster: &DedicatedCluster) {
    let team = team_with_gpus(cluster, "sharing", "40Gi");
    team.all(DEVICES, "resourceclaims").create(json!({"metadata": {"name": "one"}, "spec": devices("3g.40gb")}));
    // A job without pods is charged nothing, and so must not count as the one that pays.
    let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}});
    team.submit(job("empty", 0).with(json!({"spec": {"completions": 1}})).pods_with(claims)).workload().is("Admitted");
    let [first, second] = [("first", 5), ("second", 1)].map(|(name, pods)| {
        let job = claiming(&team, name, pods, json!({"name": "gpu", "resourceClaimName": "one"}), None);
        job.runs(pods as usize);
        job
    });
    let usage = "/status/flavorsUsage/0/resources/1/total";
    team.cluster_queue.has(usage, "40192Mi");
    first.delete();
    team.cluster_queue.has("/status/admittedWorkloads", 2);
    team.cluster_queue.has(usage, "40192Mi");
    second.delete();
    team.cluster_queue.has(usage, "0");
}

fn shares_of_a_device_add_up(cluster: &DedicatedCluster) {
    let team = team_with_gpus(cluster, "shares", "1Ti");
    let slices = cluster.at(format!("/apis/{DEVICES}/resourceslices"));
    let name = slices
        .list("")
        .iter()
        .filter_map(|slice| slice["metadata"]["name"].as_str())
        .find(|name| name.starts_with("shares"))
        .unwrap()
        .to_owned();
    let attributes = json!({"type": {"string": "mig"}, "profile": {"string": "shared"}});
    let device = json!({"name": "gpu", "allowMultipleAllocations": true, "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}});
    slices.named(&name).patch(json!({"spec": {"devices": [device], "sharedCounters": null}}));
    let mut spec = devices("shared");
    spec["devices"]["requests"][0]["exactly"]["capacity"] = json!({"requests": {"memory": "30Gi"}});
    team.all(DEVICES, "resourceclaimtemplates").create(json!({"metadata": {"name": "part"}, "spec": {"spec": spec}}));
    let submit =
        |name, pods| claiming(&team, name, pods, json!({"name": "gpu", "resourceClaimTemplateName": "part"}), None);
    let two = submit("two", 2);
    two.runs(2);
    two.workload().has("/status/admission/podSetAssignments/0/resourceUsage/gpu-memory", "60Gi");
    let third = submit("third", 1);
    third.waits_because("more than is free on shares nodes");
    two.delete();
    third.runs(1);
}

#[test]
fn partitioned_and_shared_gpus() {
    let cluster = DedicatedCluster::with_devices(json!({"resources": {"deviceClassMappings": [made_up::mapping()]}}));
    create(&cluster, "deviceclasses", made_up::device_classes());
    what_is_admitted_gets_its_partitions(&cluster);
    a_shared_claim_is_charged_once(&cluster);
    shares_of_a_device_add_up(&cluster);
}
