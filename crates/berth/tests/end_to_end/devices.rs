//! Dynamic resource allocation.

use serde_json::json;

use crate::support::{DedicatedCluster, Team, pod};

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
