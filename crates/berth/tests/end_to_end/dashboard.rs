//! `berth dashboard` in a real browser, with a batch user's credentials.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use berth_sandbox::Process;
use serde_json::{Value, json};

use crate::support::{BERTH, Browser, Team, berth_prints, eventually, job, job_with_cpus};

fn serve(team: &Team, user: &Path, name: &str) -> (Process, String) {
    berth_prints(user, "top", &[team.name]);
    let arguments = ["dashboard", "--port=0", "-o=json", &format!("--kubeconfig={}", user.display())];
    let process = team.cluster.sandbox.spawn(name, BERTH, arguments).unwrap();
    let printed = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned());
    let url = eventually(|| process.log().unwrap().lines().find_map(printed).ok_or("no address is printed"));
    (process, url)
}

#[test]
fn every_page_is_reached_by_keyboard_and_stays_live() {
    let team = Team::new("viewed", 6).with_dedicated_nodes("Warn", &[("a", 1)]);
    let running = team.submit(job_with_cpus("running", 1, 4));
    running.runs(1);
    let waiting = team.submit(job_with_cpus("waiting", 1, 4));
    let ((_dashboard, url), mut browser) = (serve(&team, &team.user(), team.name), Browser::start());
    browser.call("Page.navigate", json!({"url": url}));
    assert_eq!(browser.shows(&["4 of 6", "viewed/main", "Live"]).matches("/main").count(), 1);
    for (tab, words) in [
        ("Cohorts", ["ClusterQueue", "4 of 6"]),
        ("Nodes", ["viewed-a-0", "viewed 4, free 4"]),
        ("Usage", ["CPU-hours", "Lost to preemption"]),
        ("Line", ["viewed/job/waiting", "Waiting for quota"]),
    ] {
        browser.tab_to(tab);
        browser.enter();
        browser.shows(&words);
    }

    browser.tab_to("viewed/job/waiting");
    team.submit(job("later", 3));
    browser.shows(&["viewed/job/later"]);
    assert_eq!(browser.focused(), "viewed/job/waiting");
    browser.enter();
    browser.shows(&["for quota", "viewed uses 4 of its 6"]);
    running.delete();
    waiting.runs(1);
    browser.shows(&["1 pod running"]);

    let markup = "<img src=x onerror=alert(1)>";
    browser.tab_to("Find a job");
    browser.call("Input.insertText", json!({"text": markup}));
    browser.enter();
    browser.shows(&["there is no job", markup]);
    assert_eq!(browser.value("document.images.length"), 0);
    // A referrer or a cookie would leak the token beyond this port.
    assert_eq!(browser.value("document.referrer"), "");
    assert_eq!(browser.call("Network.getCookies", json!({}))["cookies"], json!([]));

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.value("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
}

/// Splits a printed URL into its address and its query.
fn parts(url: &str) -> (&str, &str) {
    url.trim_start_matches("http://").split_once('/').unwrap()
}

fn get(address: &str, host: &str, target: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn a_foreign_host_is_refused() {
    let team = Team::new("hosted", 1);
    let (_dashboard, url) = serve(&team, &team.user(), team.name);
    let (address, query) = parts(&url);
    for (host, status) in [(address, "200"), ("LOCALHOST:1", "200"), ("localhost.example.com", "403"), ("", "403")] {
        let reply = get(address, host, &format!("/{query}"));
        assert_eq!((&reply[9..12], reply.contains("hosted/main")), (status, status == "200"), "{host}");
    }
}

#[test]
fn each_dashboard_answers_only_to_its_own_token() {
    let team = Team::new("private", 1);
    let user = team.user();
    let [(_first, url), (_second, other_url)] = ["private-1", "private-2"].map(|name| serve(&team, &user, name));
    let ((address, query), (other_address, other_query)) = (parts(&url), parts(&other_url));
    assert!(get(other_address, other_address, &format!("/{other_query}")).contains("private/main"));
    let token = query.strip_prefix("?token=").unwrap();
    for path in ["/", "/cohorts", "/line", "/nodes", "/usage", "/style.css", "/live.js"] {
        assert_eq!(&get(address, address, &format!("{path}{query}"))[9..12], "200", "{path}");
        for wrong in ["", "?token=", other_query, &query[..query.len() - 1], &format!("{query}0"), "?token=%ff"] {
            let reply = get(address, address, &format!("{path}{wrong}"));
            assert!(&reply[9..12] == "403" && !reply.contains(token) && !reply.contains("private"), "{reply}");
        }
    }
    assert_eq!(&get(address, address, "/job?find=private/job/any")[9..12], "403");
}
