//! What the dashboard says while it gets no data, and that it recovers by itself.

use serde_json::json;

use super::{open, serve};
use crate::support::{Browser, DedicatedCluster, Team, job};

#[test]
fn the_header_says_since_when_the_data_is_stale_until_the_controller_and_the_login_are_back() {
    let cluster = DedicatedCluster::with(json!({}));
    let team = Team::on(&cluster, "stale", 1);
    team.submit(job("first", 1)).runs(1);
    let user = team.user();
    let ((_dashboard, url), mut browser) = (serve(&team, &user, team.name), Browser::start());
    open(&mut browser, &url, "/jobs", "");
    browser.shows(&["first", "Live"]);

    cluster.berth().kill().unwrap();
    let text = browser.shows(&["Stale since", "shows the cluster as it was on", "Berth does not answer", "first"]);
    assert!(!text.contains("Live"), "{text}");
    browser.call("Page.reload", json!({}));
    browser.shows(&["No data", "No answer from Berth"]);
    cluster.restart_berth();
    browser.shows(&["first", "Live"]);

    // The token ends with its service account. Logging in again writes another token to the same kubeconfig.
    team.all("v1", "serviceaccounts").named("user").delete();
    team.all("rbac.authorization.k8s.io/v1", "rolebindings").named("user").delete();
    browser.shows(&["Stale since", "Log in again"]);
    team.submit(job("second", 1));
    let renewed = std::fs::read(team.user()).unwrap();
    std::fs::write(&user, renewed).unwrap();
    browser.shows(&["second", "Live"]);
}
