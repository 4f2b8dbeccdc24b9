//! `berth submit`, `logs` and `cancel`, with a user's own rights.

use std::path::Path;
use std::process::Command;

use berth_api::keys;
use berth_model::jobs::JOB_KINDS;
use serde_json::json;

use crate::support::{BERTH, Team, berth, berth_prints, eventually, example, job, outcome, pod};

const ROLES: [&str; 2] = ["kueue-batch-user-role", "edit"];

fn submit(user: &Path, flags: &str, command: &[&str]) -> Result<String, String> {
    outcome(
        Command::new(BERTH).arg("--kubeconfig").arg(user).arg("submit").args(flags.split(' ')).arg("--").args(command),
    )
}

#[test]
fn a_job_is_submitted_followed_through_the_queue_and_through_a_preemption() {
    let team = Team::new("daily", 2);
    team.add_priority_class("daily-urgent", 10);
    let ada = team.member("ada", &ROLES);
    berth_prints(&ada, "list localqueue", &["main"]);
    let started = eventually(|| submit(&ada, "--name first --cpus 2 --time 1h trainer", &[]));
    assert!(started.contains("job/first submitted") && started.contains("starts now"), "{started}");
    let waits =
        submit(&ada, "--name second --cpus 2 --time 4h -e A=$(B) trainer", &["sh", "-c", "echo $$ --dry-run=false"])
            .unwrap();
    assert!(waits.contains("for quota") && waits.contains("when daily/job/first reaches its time limit"), "{waits}");
    let second = team.job(team.jobs().named("second"));
    let stored = second.has("/metadata/labels/kueue.x-k8s.io~1max-exec-time-seconds", "14400");
    assert_eq!(
        stored["spec"]["template"]["spec"]["containers"][0]["command"],
        json!(["sh", "-c", "echo $$$ --dry-run=false"])
    );
    assert!(berth(&ada, "logs second").unwrap_err().contains("has no pod with a log: waiting"));

    let arguments = ["logs", "-f", "second", &format!("--kubeconfig={}", ada.display())];
    let mut logs = team.cluster.sandbox.spawn("logs", BERTH, arguments).unwrap();
    let prints = |logs: &berth_sandbox::Process, words: &str, times: usize| {
        eventually(|| {
            Some(logs.log().unwrap())
                .filter(|log| log.matches(words).count() == times)
                .ok_or_else(|| logs.log().unwrap())
        })
    };
    prints(&logs, "for quota", 1);
    assert_eq!(berth(&ada, "cancel first").unwrap(), "job/first cancelled\n");
    prints(&logs, "container has started", 1);
    let urgent = team.submit(job("urgent", 2).label(keys::PRIORITY_CLASS, "daily-urgent"));
    urgent.runs(2);
    eventually(|| {
        logs.log().unwrap().contains("Preempted by daily/job/urgent").then_some(()).ok_or("the preemption is not told")
    });
    assert_eq!(berth(&ada, "logs job urgent").unwrap().matches("[urgent-").count(), 2);
    berth(&ada, "cancel job urgent").unwrap();
    prints(&logs, "container has started", 2);
    second.finish_pods(1);
    let printed = prints(&logs, "job/second has succeeded", 1);
    assert_eq!(printed.matches("container has ended").count(), 2, "{printed}");
    assert!(crate::support::block_on(logs.failure()).to_string().contains("exit status: 0"));
    eventually(|| {
        team.all("v1", "pods").list("labelSelector=job-name!=second").is_empty().then_some(()).ok_or("pods are left")
    });
}

#[test]
fn a_printed_job_can_be_created_and_mistakes_are_named() {
    let team = Team::new("printed", 2);
    let ada = team.member("ada", &ROLES);
    let printed =
        eventually(|| submit(&ada, "--gpus 2 --pods 3 --memory 1Gi --dry-run -o json pytorch/pytorch:2", &["python"]));
    let stored = team.jobs().dry_run(&serde_json::from_str(&printed).unwrap()).unwrap();
    assert!(
        stored["spec"]["suspend"] == true && stored["metadata"]["name"].as_str().unwrap().starts_with("pytorch-"),
        "{stored:#}"
    );
    team.add_local_queue("other");
    for (flags, cause) in [
        ("x", "several LocalQueues"),
        ("--queue mian x", "did you mean main"),
        ("--time 4 x", "unit"),
        ("--memory 16 x", "write a unit"),
    ] {
        assert!(submit(&ada, flags, &[]).unwrap_err().contains(cause), "{flags}");
    }
    assert!(team.jobs().list("").is_empty());
}

#[test]
fn a_job_of_every_kind_is_cancelled_but_no_part_of_one_and_not_without_the_right() {
    let team = Team::with_operators("cancelled", 0);
    let (admin, viewer) = (team.cluster.sandbox.kubeconfig(), team.member("viewer", &["view"]));
    for kind in JOB_KINDS.iter().filter(|kind| !kind.is_built_in()) {
        let manifest =
            json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": "any"}, "spec": {}});
        let created = team.all(&kind.api_version(), kind.plural).create(manifest);
        assert!(berth(admin, "logs any -n cancelled").unwrap_err().contains("has no pod with a log"), "{}", kind.kind);
        assert!(berth(admin, "cancel any -n cancelled").unwrap_err().contains("names no queue"));
        let title = format!("{}/any", kind.kind.to_lowercase());
        assert_eq!(berth(admin, &format!("cancel {title} -n cancelled")).unwrap(), format!("{title} cancelled\n"));
        created.goes_away();
    }
    let deployment = team.submit(example("deployment"));
    let child = eventually(|| team.all("v1", "pods").list("").pop().ok_or("no pod"));
    let refusal =
        berth(admin, &format!("cancel pod/{} -n cancelled", child["metadata"]["name"].as_str().unwrap())).unwrap_err();
    assert!(refusal.contains(&format!("belongs to deployment/{}", deployment.name)), "{refusal}");
    eventually(|| {
        berth(&viewer, &format!("cancel {}", deployment.name))
            .err()
            .filter(|error| error.contains("cannot delete"))
            .ok_or("no refusal")
    });
    let group = ["one", "two"].map(|name| team.submit(pod(name).in_group("pair", 2)));
    team.all(crate::support::KUEUE, "workloads").named("pair").until(|workload| !workload.is_null());
    let failure = berth(admin, &format!("cancel nothing pair {} -n cancelled", deployment.name)).unwrap_err();
    assert!(failure.contains("there is no job \"nothing\""), "{failure}");
    group.iter().chain([&deployment]).for_each(|job| job.goes_away());
}

#[test]
fn a_pod_that_is_cancelled_while_it_runs_has_not_failed() {
    let team = Team::new("solo", 1);
    let (admin, running) = (team.cluster.sandbox.kubeconfig(), team.submit(pod("solo")));
    running.until(|pod| pod["status"]["phase"] == "Running");
    berth(admin, "cancel solo -n solo").unwrap();
    berth_prints(admin, "history --queue solo/main --outcome cancelled", &["solo/pod/solo"]);
}
