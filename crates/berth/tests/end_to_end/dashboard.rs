//! `berth dashboard` in a real browser, with a batch user's credentials.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use berth_sandbox::Process;
use serde_json::{Value, json};

use crate::support::{BERTH, Browser, Team, berth_says, eventually, job, sized};

fn serve(team: &Team, user: &Path) -> (Process, String) {
    berth_says(user, "top", &[team.name]);
    let arguments = ["dashboard", "--port=0", "-o=json", &format!("--kubeconfig={}", user.display())];
    let process = team.cluster.sandbox.spawn(team.name, BERTH, arguments).unwrap();
    let printed = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["url"].as_str()?.to_owned());
    let url = eventually(|| process.log().unwrap().lines().find_map(printed).ok_or("no address is printed"));
    (process, url)
}

#[test]
fn every_page_is_reached_by_keyboard_and_stays_live() {
    let team = Team::new("viewed", 6).own_nodes("Warn", &[("a", 1)]);
    let running = team.submit(sized("running", 1, 4));
    running.runs(1);
    let waiting = team.submit(sized("waiting", 1, 4));
    let ((_dashboard, url), mut browser) = (serve(&team, &team.user()), Browser::start());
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

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.value("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
}

#[test]
fn a_foreign_host_is_refused() {
    let team = Team::new("hosted", 1);
    let (_dashboard, url) = serve(&team, &team.user());
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    for (host, status) in [(address, "200"), ("LOCALHOST:1", "200"), ("localhost.example.com", "403"), ("", "403")] {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert_eq!((&reply[9..12], reply.contains("hosted/main")), (status, status == "200"), "{host}");
    }
}
