//! Admission checks. The tests act as the checks' controller.

use serde_json::{Value, json};

use crate::support::{Job, KUEUE, Team, berth_reports, job, merged};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn team_with_a_check(name: &'static str) -> Team<'static> {
    let team = Team::new(name, 1);
    let spec = json!({"controllerName": "example.com/test"});
    let check = json!({"apiVersion": KUEUE, "kind": "AdmissionCheck", "metadata": {"name": name}, "spec": spec});
    let check = team.cluster.kueue("admissionchecks").create(check);
    team.cluster_queue.patch(json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": name}]}}}));
    assert_eq!(team.cluster_queue.condition("Active", "False")["reason"], "AdmissionCheckInactive");
    let active = json!({"type": "Active", "status": "True", "reason": "Up", "message": ""});
    check.patch_status(json!({"conditions": [merged(active, json!({"lastTransitionTime": LONG_AGO}))]}));
    team
}

fn answer(team: &Team, job: &Job, answer: Value) {
    job.workload().is("QuotaReserved");
    job.workload().has("/status/admissionChecks/0/state", "Pending");
    assert_eq!(job.get()["spec"]["suspend"], true);
    let check = json!({"name": team.name, "message": "", "lastTransitionTime": LONG_AGO});
    job.workload().patch_status(json!({"admissionChecks": [merged(check, answer)]}));
}

#[test]
fn a_job_is_retried_and_then_starts_with_what_its_check_adds() {
    let team = team_with_a_check("retry");
    let checked = team.submit(job("checked", 1));
    answer(&team, &checked, json!({"state": "Retry"}));
    checked.workload().has("/status/admissionChecks/0/retryCount", 1);

    let update = json!({"name": "main", "labels": {"ticket": "42"}, "nodeSelector": {"kubernetes.io/os": "linux"}});
    answer(&team, &checked, json!({"state": "Ready", "podSetUpdates": [update]}));
    let pod = &checked.runs(1)[0];
    assert_eq!(pod["metadata"]["labels"]["ticket"], "42");
    assert_eq!(pod["spec"]["nodeSelector"], json!({"kubernetes.io/os": "linux", "pool": "east"}));
}

#[test]
fn a_rejected_job_is_deactivated_and_frees_its_reservation() {
    let team = team_with_a_check("rejection");
    let rejected = team.submit(job("rejected", 1));
    let line = berth_reports(&team.user(), "queue", |line| line["waiting"][0]["start"]["outlook"] == "unknown");
    assert_eq!(line["waiting"][0]["start"]["cause"], "it depends on its admission checks");
    answer(&team, &rejected, json!({"state": "Rejected"}));
    rejected.workload().has("/spec/active", false);
    team.submit(job("next", 1)).workload().is("QuotaReserved");
}
