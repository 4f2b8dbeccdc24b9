//! `berth dashboard` against a real control plane, with an administrator's rights and with one namespace's.

mod access;
mod outages;
mod pages;

use std::path::Path;

use berth_sandbox::Process;
use serde_json::{Value, json};

use crate::support::{BERTH, Browser, Team, berth_prints, eventually};

/// The pages in the menu.
const PATHS: [&str; 7] = ["/", "/jobs", "/timeline", "/quota", "/nodes", "/history", "/usage"];

/// Returns the dashboard's process and its address.
fn serve(team: &Team, user: &Path, name: &str) -> (Process, String) {
    berth_prints(user, "top", &[team.name]);
    let arguments = ["dashboard", "--port=0", "-o=json", &format!("--kubeconfig={}", user.display())];
    let process = team.cluster.sandbox.spawn(name, BERTH, arguments).unwrap();
    let printed = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned());
    let url = eventually(|| process.log().unwrap().lines().find_map(printed).ok_or("no address is printed"));
    (process, url)
}

/// `url` is the address that the dashboard has printed.
fn open(browser: &mut Browser, url: &str, path: &str, parameters: &str) {
    browser.call("Page.navigate", json!({"url": format!("{}&{parameters}", url.replace("/?", &format!("{path}?")))}));
}
