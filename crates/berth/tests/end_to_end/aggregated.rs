//! The visibility API and Berth's reports, through the API server.

use berth_api::keys;
use serde_json::{Value, json};

use crate::support::{Cluster, Team, berth, berth_reports, block_on, eventually, job};

#[test]
fn pending_workloads_are_listed_in_order_and_in_pages() {
    let team = Team::new("line", 1);
    team.add_local_queue("other");
    team.add_priority_class("line-urgent", 10);
    team.cluster_queue.patch(json!({"spec": {"preemption": {"withinClusterQueue": "Never"}}}));
    team.submit(job("running", 1)).runs(1);
    let urgent = job("first", 1).label(keys::PRIORITY_CLASS, "line-urgent");
    for manifest in [job("second", 1).label(keys::QUEUE, "other"), job("third", 1), urgent] {
        team.submit(manifest).waits_for_quota();
    }
    for version in ["v1beta1", "v1beta2"] {
        let listed = |queue: &str, query: &str| {
            let queues = team.cluster.at(format!("/apis/visibility.kueue.x-k8s.io/{version}/{queue}"));
            let page = queues.named(&format!("pendingworkloads?{query}")).until(|page| page["items"].is_array());
            let facts = ["/metadata/ownerReferences/0/name", "/positionInClusterQueue", "/positionInLocalQueue"];
            Value::from_iter(
                page["items"].as_array().unwrap().iter().map(|item| json!(facts.map(|at| item.pointer(at)))),
            )
        };
        assert_eq!(listed("clusterqueues/line", ""), json!([["first", 0, 0], ["second", 1, 0], ["third", 2, 1]]));
        assert_eq!(listed("clusterqueues/line", "offset=1&limit=1"), json!([["second", 1, 0]]));
        assert_eq!(listed("namespaces/line/localqueues/main", "offset=1"), json!([["third", 2, 1]]));
    }
    let table = berth(team.cluster.sandbox.kubeconfig(), "share -n line").unwrap();
    let words = Vec::from_iter(table.split_whitespace()).join(" ");
    assert!(
        words.contains("line/main line 2 1 job-first-") && words.contains("line/other line 1 2 job-second-"),
        "{table}"
    );
}

#[test]
fn a_user_gets_the_reports_of_their_own_namespace_and_no_other() {
    let teams = ["reader", "stranger"].map(|name| Team::new(name, 1));
    teams.iter().for_each(|team| drop(team.submit(job("work", 1)).runs(1)));
    let user = teams[0].user();
    let usage = berth_reports(&user, "usage", |usage| usage["rows"][0].is_object());
    assert_eq!((usage["rows"].as_array().unwrap().len(), &usage["rows"][0]["namespace"]), (1, &json!("reader")));
    let csv = berth(&user, "usage --by flavor -o csv").unwrap();
    assert!(csv.starts_with("flavor,resource,hours,lost_hours,unit\nreader,cpu,0.0"), "{csv}");
    let share = berth(&user, "share").unwrap();
    assert!(share.contains("reader/main") && !share.contains("stranger"), "{share}");
    for arguments in ["usage -n stranger", "share -A"] {
        assert!(berth(&user, arguments).unwrap_err().contains("you may not read"));
    }
}

#[test]
fn only_the_front_proxy_may_speak_for_a_user() {
    let cluster = Cluster::shared();
    // The API server accepts the administrator's certificate, but Berth accepts only the front proxy's.
    let mut config =
        kube::Config::try_from(kube::config::Kubeconfig::read_from(cluster.sandbox.kubeconfig()).unwrap()).unwrap();
    config.cluster_url = format!("https://127.0.0.1:{}", cluster.installation.aggregated_port).parse().unwrap();
    config.proxy_url = None;
    for auth_info in [config.auth_info.clone(), Default::default()] {
        config.auth_info = auth_info;
        let status = eventually(|| {
            let request = http::Request::get("/apis/berth.dev/v1/reports/share");
            let request = request.header("X-Remote-User", "admin").header("X-Remote-Group", "system:masters");
            let config = config.clone();
            block_on(async { kube::Client::try_from(config)?.send(request.body(Vec::new().into()).unwrap()).await })
        });
        assert_eq!(status.status(), 401);
    }
}
