use berth_api::keys;
use berth_api::resources::API_VERSION;
use serde_json::{Value, json};

use super::*;
use crate::answers::PlanOutcome;

fn kueue_object(kind: &str, (namespace, name): (&str, &str), spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

fn cluster_queue(name: &str, cpus: u32, stop_policy: &str) -> Value {
    let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]});
    let spec = json!({
        "cohortName": "all", "namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [group], "stopPolicy": stop_policy,
    });
    kueue_object("ClusterQueue", ("", name), spec)
}

fn template(cpus: u32) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpus.to_string()}}}]}})
}

fn job(namespace: &str, name: &str, cpus: u32) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {keys::QUEUE: "main"}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template(cpus)}})
}

/// The teams `nlp` and `vision` own 4 CPUs each. Of nlp's jobs, `wide` runs on 6 and `next` waits for 3.
fn cluster() -> Planner {
    let mut planner = Planner::default();
    let mut objects = vec![kueue_object("ResourceFlavor", ("", "any"), json!({}))];
    for team in ["nlp", "vision"] {
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}}));
        objects.extend([
            cluster_queue(team, 4, "None"),
            kueue_object("LocalQueue", (team, "main"), json!({"clusterQueue": team})),
        ]);
    }
    objects.extend([job("nlp", "wide", 6), job("nlp", "next", 3)]);
    planner.add_objects(objects, None, &mut Plan::default()).unwrap();
    for (id, mut planned) in (1..).map(WorkloadId).zip(std::mem::take(&mut planner.workloads).into_values()) {
        planned.workload = planned.in_line(&planner.catalog).unwrap();
        planner.engine.put(id, planned.workload.clone(), None);
        planner.workloads.insert(id, planned);
    }
    planner.engine.configure(planner.catalog.cluster());
    planner
}

fn planned(objects: Vec<Value>, scope: Option<&str>) -> Result<Plan, String> {
    cluster().plan(PlanQuery { items: objects, ..PlanQuery::default() }, [scope; 2], || || true)
}

fn effects(objects: Vec<Value>) -> String {
    let plan = planned(objects, None).unwrap();
    Vec::from_iter(plan.effects.iter().map(|effect| format!("{} {:?}", effect.job, effect.outcome))).join(", ")
}

#[test]
fn a_new_job_starts_waits_or_is_impossible() {
    assert_eq!(effects(vec![job("nlp", "small", 2)]), "job/small Starts");
    assert_eq!(effects(vec![job("nlp", "large", 8)]), "job/large Waits");
    assert_eq!(effects(vec![job("nlp", "huge", 9)]), "job/huge Impossible");
    assert_eq!(effects(vec![job("nlp", "wide", 1)]), "");
}

#[test]
fn a_workload_that_is_inactive_or_gated_does_not_start() {
    let spec = json!({"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": template(1)}]});
    let [mut inactive, mut gated, plain] =
        ["a", "b", "c"].map(|name| kueue_object("Workload", ("nlp", name), spec.clone()));
    inactive["spec"]["active"] = false.into();
    gated["metadata"]["annotations"] = json!({keys::ADMISSION_GATES: "example.com/review"});
    assert_eq!(effects(vec![inactive]), "workload/a NotQueued");
    assert_eq!(effects(vec![gated, plain]), "workload/c Starts, workload/b Waits");
}

/// One of the two pods of the group `pair`.
fn pod(name: &str) -> Value {
    let labels = json!({keys::QUEUE: "main", "kueue.x-k8s.io/pod-group-name": "pair"});
    let annotations = json!({"kueue.x-k8s.io/pod-group-total-count": "2"});
    let metadata = json!({"namespace": "nlp", "name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template(1)["spec"]})
}

#[test]
fn a_group_of_pods_gets_the_workload_that_the_controller_would_make() {
    let mut fast = pod("a");
    fast["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-fast-admission"] = "true".into();
    assert_eq!(effects(vec![fast]), "workload/pair Starts");

    let with_only_a_limit = |(name, cpus): (&str, &str)| {
        let mut pod = pod(name);
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": cpus}});
        pod
    };
    assert_eq!(effects([("a", "1"), ("b", "9")].map(with_only_a_limit).into()), "workload/pair Impossible");

    let mut elsewhere = pod("b");
    elsewhere["metadata"]["labels"][keys::QUEUE] = "other".into();
    assert!(planned(vec![pod("a"), elsewhere], None).unwrap_err().contains("give the whole group one value"));
}

#[test]
fn a_group_of_pods_starts_only_if_it_is_whole() {
    assert_eq!(effects(vec![pod("a"), pod("a")]), "workload/pair Waits");
    assert_eq!(effects(vec![pod("a"), pod("b")]), "workload/pair Starts");
}

#[test]
fn what_victims_free_may_start_others() {
    assert_eq!(effects(vec![job("vision", "own", 4)]), "job/own Starts, job/next Starts, job/wide Evicted");
}

#[test]
fn quota_that_changes_starts_or_rules_out_jobs_and_a_drain_evicts_them() {
    assert_eq!(effects(vec![cluster_queue("nlp", 4, "None")]), "");
    assert_eq!(effects(vec![cluster_queue("nlp", 5, "None")]), "job/next Starts");
    assert_eq!(effects(vec![cluster_queue("vision", 0, "None")]), "job/wide Impossible");
    assert_eq!(effects(vec![cluster_queue("nlp", 4, "HoldAndDrain")]), "job/wide Evicted");
}

#[test]
fn a_user_plans_their_own_jobs_and_sees_others_as_counts() {
    let plan = planned(vec![job("vision", "own", 4)], Some("vision")).unwrap();
    assert_eq!((plan.effects.len(), plan.elsewhere), (1, [(PlanOutcome::Starts, 1), (PlanOutcome::Evicted, 1)].into()));
    let mut disguised = cluster_queue("nlp", 0, "None");
    disguised["metadata"]["namespace"] = "vision".into();
    for object in [job("nlp", "theirs", 1), disguised] {
        assert!(planned(vec![object], Some("vision")).unwrap_err().contains("not in your namespace"));
    }
}

#[test]
fn odd_objects_are_refused_or_left_out() {
    for metadata in [json!(null), json!(7), json!({"namespace": "nlp", "labels": []})] {
        for kind in ["Job", "ClusterQueue", "Workload", "Clusterqueue"] {
            let api_version = if kind == "Job" { "batch/v1" } else { API_VERSION };
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": []});
            let outcome = planned(vec![object], None)
                .map(|plan| Vec::from_iter(plan.effects.iter().map(|effect| effect.outcome)));
            assert!(
                outcome.as_ref().is_ok_and(|outcomes| *outcomes == [PlanOutcome::NotQueued]) || outcome.is_err(),
                "{kind} {metadata}"
            );
        }
    }
    let mut misspelt = job("nlp", "new", 1);
    misspelt["kind"] = "JOB".into();
    assert!(planned(vec![misspelt], None).unwrap_err().contains("check the spelling"));
    assert_eq!(planned(vec![json!(1)], None).unwrap().warnings.len(), 1);
}

fn warnings(objects: Vec<Value>) -> String {
    planned(objects, None).unwrap().warnings.join("\n")
}

#[test]
fn a_quota_below_the_use_says_by_how_much_and_what_follows() {
    assert_eq!(warnings(vec![cluster_queue("nlp", 4, "None"), job("nlp", "small", 2)]), "");
    let borrowing = warnings(vec![cluster_queue("nlp", 3, "None")]);
    assert!(borrowing.contains("nlp uses 6 CPUs of flavor any, which would be 3 CPUs over its quota of 3 CPUs"));
    assert!(borrowing.contains("may be preempted"), "{borrowing}");
    let cohort = warnings(vec![cluster_queue("vision", 1, "None")]);
    assert!(
        cohort.starts_with("Cohort all uses 6 CPUs of flavor any, which would be 1 CPU over its limit of 5 CPUs"),
        "{cohort}"
    );

    let [mut alone, mut limited, mut without] = [(); 3].map(|()| cluster_queue("nlp", 4, "None"));
    alone["spec"] = json!({"namespaceSelector": {}, "resourceGroups": alone["spec"]["resourceGroups"]});
    limited["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = 1.into();
    without["spec"]["resourceGroups"][0]["flavors"][0]["name"] = "other".into();
    for (queue, words) in [
        (alone, "2 CPUs over its limit of 4 CPUs"),
        (limited, "1 CPU over its limit of 5 CPUs"),
        (without, "6 CPUs over"),
    ] {
        let told = warnings(vec![queue]);
        assert!(told.contains(words) && told.contains("evicts no job"), "{told}");
    }
}

#[test]
fn a_resource_quota_rules_a_new_job_out_or_makes_it_wait() {
    let quota = |hard: u32| {
        let metadata = json!({"namespace": "nlp", "name": "cap"});
        let (spec, status) = (json!({"hard": {"cpu": hard}}), json!({"used": {"cpu": "6"}}));
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec, "status": status})
    };
    let plan =
        |items| cluster().plan(PlanQuery { items, resource_quotas: vec![quota(7)] }, [None; 2], || || true).unwrap();
    let outcomes = |items| Vec::from_iter(plan(items).effects.iter().map(|effect| effect.outcome));
    assert_eq!(outcomes(vec![job("nlp", "a", 1), job("nlp", "b", 1)]), [PlanOutcome::Starts, PlanOutcome::Waits]);
    assert_eq!(outcomes(vec![job("nlp", "a", 2), quota(8)]), [PlanOutcome::Starts]);
    let impossible = plan(vec![job("nlp", "a", 8)]).effects.remove(0);
    assert!(
        impossible.outcome == PlanOutcome::Impossible && impossible.detail.contains("ResourceQuota cap"),
        "{impossible:?}"
    );
    let mut shrinking = job("nlp", "a", 1);
    shrinking["metadata"]["annotations"] = json!({"kueue.x-k8s.io/job-min-parallelism": "1"});
    shrinking["spec"]["parallelism"] = 4.into();
    let mut fresh = quota(1);
    fresh["metadata"]["name"] = "fresh".into();
    assert_eq!(plan(vec![shrinking, fresh]).effects[0].detail, "1 pod on any, of the 4 that it requests");
    assert_eq!(outcomes(vec![cluster_queue("nlp", 5, "None")]), []);
    assert_eq!(outcomes(vec![cluster_queue("nlp", 5, "None"), quota(9)]), [PlanOutcome::Starts]);
    assert!(plan(vec![quota(2)]).warnings[0].contains("uses 6 cpu; ResourceQuota cap would allow 2"));
}

#[test]
fn a_preemptor_starts_when_the_long_grace_period_of_its_victim_ends() {
    let mut planner = cluster();
    planner.engine.schedule(0);
    let (wide, allocation) = (WorkloadId(1), planner.engine.allocation(WorkloadId(1)).cloned());
    let slow = Workload { stop_time: 600_000, ..Workload::clone(&planner.workloads[&wide].workload) };
    planner.engine.put(wide, Arc::new(slow), allocation);
    planner.at = Timestamp::from_second(100).unwrap();
    let query = PlanQuery { items: vec![job("vision", "own", 4)], ..PlanQuery::default() };
    let start = planner.plan(query, [None; 2], || || true).unwrap().effects.remove(0).start.unwrap();
    assert_eq!((start.by.unwrap().as_second(), start.stopping.as_deref()), (700, Some("nlp/job/wide")));
}

#[test]
fn a_new_job_counts_for_its_sender_under_the_limits_of_the_plan() {
    let mut limited = cluster_queue("vision", 4, "None");
    limited["metadata"]["annotations"] = json!({keys::PER_USER_LIMIT: "jobs=1"});
    let query =
        PlanQuery { items: vec![limited, job("vision", "a", 1), job("vision", "b", 1)], ..PlanQuery::default() };
    let plan = Planner { sender: Some("ada".into()), ..cluster() }.plan(query, [None; 2], || || true).unwrap();
    let waiting = Vec::from_iter(plan.effects.iter().filter(|effect| effect.outcome == PlanOutcome::Waits));
    assert!(matches!(waiting[..], [only] if only.job == "job/b" && only.detail.contains("user ada")), "{plan:?}");
}
