//! Who submitted a job, and the limits and the ranking that go by that.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, KUEUE, Team, berth_prints, berth_reports, eventually, example, job, pod};

const ROLES: [&str; 2] = ["kueue-batch-user-role", "edit"];

fn user_of(object: &Value) -> &str {
    object["metadata"]["annotations"][keys::USER].as_str().unwrap_or_default()
}

#[test]
fn a_user_can_neither_forge_nor_change_nor_remove_the_name() {
    let team = Team::new("honest", 10);
    let (ada, name) = (team.member("ada", &ROLES), team.user_name("ada"));
    let forged = team.submit_as(&ada, job("forged", 1).annotation(keys::USER, "bo"));
    let (pod, workload) = (forged.runs(1).remove(0), forged.workload());
    assert_eq!([&forged.get(), &workload.get(), &pod].map(user_of), [&*name; 3]);
    let own = team.jobs().as_user(&ada);
    let set =
        |job: &str, user: Value| own.named(job).try_patch(json!({"metadata": {"annotations": {keys::USER: user}}}));
    assert!(set("forged", "bo".into()).unwrap_err().to_string().contains("cannot change"));
    assert_eq!(user_of(&set("forged", Value::Null).unwrap()), name);

    // A job from before has no user, and gets none.
    team.submit(job("old", 1));
    assert!(set("old", name.clone().into()).is_err());

    // An object that is not queued may say anything, until it joins a queue.
    team.submit_as(
        &ada,
        job("late", 1).without_queue().annotation(keys::USER, "bo").with(json!({"spec": {"suspend": true}})),
    );
    let queued = own.named("late").try_patch(json!({"metadata": {"labels": {keys::QUEUE: "main"}}})).unwrap();
    assert_eq!(user_of(&queued), name);
}

#[test]
fn a_named_account_submits_for_others() {
    let team = Team::new("piped", 10);
    let pipeline = team.member("pipeline", &["edit", "kueue-berth-submit-for-others-role"]);
    let for_ada = || job("step", 1).annotation(keys::USER, "ada");
    eventually(|| {
        team.jobs()
            .as_user(&pipeline)
            .dry_run(&for_ada().0)
            .and_then(|job| (user_of(&job) == "ada").then_some(()).ok_or(job.to_string()))
    });
    assert_eq!(user_of(&team.submit_as(&pipeline, for_ada()).workload().get()), "ada");
    assert_eq!(user_of(&team.submit_as(&pipeline, job("own", 1)).get()), team.user_name("pipeline"));
}

#[test]
fn pods_inherit_the_user_only_from_an_owner_whose_controller_made_them() {
    let team = Team::new("heirs", 100);
    let [ada, bo] = ["ada", "bo"].map(|name| team.member(name, &ROLES));
    let container = json!({"name": "main", "image": "server", "resources": {"requests": {"cpu": "1"}}});
    let template = json!({"metadata": {"annotations": {keys::USER: "forged"}}, "spec": {"containers": [container]}});
    team.submit_as(&ada, example("deployment").with(json!({"spec": {"replicas": 1, "template": template}})));
    let workload = eventually(|| team.all(KUEUE, "workloads").list("").pop().ok_or("no Workload"));
    assert_eq!(user_of(&workload), team.user_name("ada"));
    let owner = team.submit_as(&ada, job("owner", 1));
    owner.runs(1);
    let stowaway = team.submit_as(&bo, pod("stowaway").owned_by(&owner));
    assert_eq!(user_of(&stowaway.get()), team.user_name("bo"));
    let as_if_of_a_deployment =
        pod("disguised").label(keys::MANAGED, "true").annotation(keys::SUSPENDING_PARENT, "deployment");
    assert_eq!(user_of(&team.submit_as(&bo, as_if_of_a_deployment.owned_by(&owner)).get()), team.user_name("bo"));
}

#[test]
fn a_job_over_its_users_limit_waits_and_blocks_nobody() {
    let team = Team::new("sweep", 10);
    team.cluster_queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
    let refusal = team.local_queue.try_patch(json!({"metadata": {"annotations": {keys::PER_USER_LIMIT: "jobs=some"}}}));
    assert!(refusal.unwrap_err().to_string().contains("nvidia.com/gpu=4, jobs=10"));
    team.local_queue.annotate(keys::PER_USER_LIMIT, "cpu=4, jobs=1");
    let [ada, bo] = ["ada", "bo"].map(|name| team.member(name, &ROLES));
    let first = team.submit_as(&ada, job("first", 1));
    first.runs(1);
    let second = team.submit_as(&ada, job("second", 1));
    second.waits_because(&format!(
        "other jobs of user {} to end: LocalQueue main lets each user hold at most 1 job",
        team.user_name("ada")
    ));
    team.submit_as(&bo, job("wide", 5)).waits_because("it needs 5 CPUs");
    team.submit_as(&bo, job("other", 1)).runs(1);
    berth_prints(&ada, "why second", &["for its user's other jobs", "the user holds 1 job now"]);
    assert!(!berth_prints(&ada, "queue --mine", &["job/second"]).contains("job/wide"));
    berth_prints(&ada, "queue", &["job/second", "job/wide", "USER"]);
    first.finish_pods(1);
    second.runs(1);
}

#[test]
fn the_user_who_has_used_less_goes_first_even_after_a_restart() {
    let cluster = DedicatedCluster::with(json!({}));
    let (team, admin) = (Team::on(&cluster, "team", 1), cluster.sandbox.kubeconfig());
    team.local_queue.annotate(keys::RANK_USERS, "7d");
    let of = |user, name| team.submit(job(name, 1).annotation(keys::USER, user));
    let past = of("ada", "past");
    past.runs(1);
    let [heavy, light] = [of("ada", "heavy"), of("bo", "light")];
    light.waits_for_quota();
    berth_reports(admin, "usage", |usage| usage["rows"][0]["hours"].as_f64() > Some(0.0));
    team.cluster_queue.patch(json!({"spec": {"stopPolicy": "Hold"}}));
    light.waits_because("stopPolicy");
    let workload = past.workload();
    past.delete();
    workload.goes_away();
    cluster.restart_berth();
    let score = |share: &Value| share["users"].as_array()?.iter().find(|user| user["user"] == "ada")?["score"].as_f64();
    berth_reports(admin, "share", |share| score(share) > Some(0.0));
    team.cluster_queue.patch(json!({"spec": {"stopPolicy": "None"}}));
    light.runs(1);
    heavy.waits_for_quota();
}
