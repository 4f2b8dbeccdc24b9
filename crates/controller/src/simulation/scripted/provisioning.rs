//! ProvisioningRequests whose check stops asking the autoscaler.

use super::*;

const REQUESTS: WatchedKind = WatchedKind::ProvisioningRequest;
const CONFIGS: WatchedKind = WatchedKind::ProvisioningRequestConfig;

impl Script {
    /// The Job has quota, and the autoscaler has not answered its request yet.
    fn waiting_for_nodes() -> (Self, Value) {
        let mut script = Self::new(2);
        let config = json!({"metadata": {"name": "nodes"}, "spec": {"provisioningClassName": "scale-up.example.com"}});
        script.create(CONFIGS, config);
        let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "nodes"});
        let spec = json!({"controllerName": berth_model::catalog::PROVISIONING_CONTROLLER, "parameters": parameters});
        script.create(WatchedKind::AdmissionCheck, json!({"metadata": {"name": "nodes"}, "spec": spec}));
        script.list_requests();
        let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "nodes"}]}});
        script.edit(WatchedKind::ClusterQueue, "main", json!({"spec": checks}));
        script.wait(5);
        let job = script.create(JOB, job("waiter", 1));
        script.wait(1);
        assert_eq!(script.server.names(REQUESTS).len(), 1);
        (script, job)
    }

    fn list_requests(&mut self) {
        self.server.observe_all(REQUESTS).for_each(|observation| self.controller.observe(REQUESTS, observation));
        self.settle();
    }

    fn watches_requests(&self) -> bool {
        self.controller.demanded().into_iter().any(|(kind, _)| kind == REQUESTS)
    }
}

#[test]
fn a_request_is_withdrawn_when_its_config_is_deleted_and_the_check_says_why_it_waits() {
    let (mut script, job) = Script::waiting_for_nodes();
    script.remove(CONFIGS, "nodes");
    script.wait(5);
    assert!(script.server.names(REQUESTS).is_empty());
    let check = &script.workload(&job)["status"]["admissionChecks"][0];
    assert!(check["state"] == "Pending" && check.text(&["message"]).contains("names no ProvisioningRequestConfig"));
}

#[test]
fn a_request_is_withdrawn_when_its_config_was_deleted_while_berth_was_down() {
    let (mut script, _) = Script::waiting_for_nodes();
    script.server.delete(CONFIGS, "nodes");
    script.server.unpublished = None;
    script.restart();
    script.list_requests();
    assert!(script.server.names(REQUESTS).is_empty());
}

#[test]
fn requests_are_watched_until_those_of_a_check_that_is_removed_are_deleted() {
    let (mut script, job) = Script::waiting_for_nodes();
    script.remove(WatchedKind::AdmissionCheck, "nodes");
    script.edit(WatchedKind::Workload, script.workload(&job).name(), json!({"spec": {"active": false}}));
    script.wait(5);
    assert!(script.server.names(REQUESTS).is_empty() && !script.watches_requests());
}
