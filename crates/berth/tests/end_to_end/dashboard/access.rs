//! Who gets an answer from `berth dashboard` on a user's own machine, and with which status.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{PATHS, serve};
use crate::support::{Team, job};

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
        assert_eq!((&reply[9..12], reply.contains("Overview of hosted")), (status, status == "200"), "{host}");
    }
}

#[test]
fn each_dashboard_answers_only_to_its_own_token() {
    let team = Team::new("private", 1);
    let user = team.user();
    let [(_first, url), (_second, other_url)] = ["private-1", "private-2"].map(|name| serve(&team, &user, name));
    let ((address, query), (other_address, other_query)) = (parts(&url), parts(&other_url));
    assert!(get(other_address, other_address, &format!("/{other_query}")).contains("Overview of private"));
    let token = query.strip_prefix("?token=").unwrap();
    for path in PATHS.into_iter().chain(["/usage.csv", "/style.css", "/live.js"]) {
        assert_eq!(&get(address, address, &format!("{path}{query}"))[9..12], "200", "{path}");
        for wrong in ["", "?token=", other_query, &query[..query.len() - 1], &format!("{query}0"), "?token=%ff"] {
            let reply = get(address, address, &format!("{path}{wrong}"));
            assert!(&reply[9..12] == "403" && !reply.contains(token) && !reply.contains("private"), "{reply}");
        }
    }
    assert_eq!(&get(address, address, "/job?find=private/job/any")[9..12], "403");
}

#[test]
fn an_address_that_leads_nowhere_gets_the_status_and_the_words_for_that() {
    let (team, other) = (Team::new("astray", 1), Team::new("astray-other", 1));
    other.submit(job("secret", 1)).runs(1);
    let (_dashboard, url) = serve(&team, &team.user(), team.name);
    let (address, query) = parts(&url);
    for (path, parameters, status, words) in [
        ("/job", "find=astray/job/none", "404", "No such job"),
        ("/node", "name=none", "404", "No such node"),
        ("/nowhere", "", "404", "No such page"),
        ("/jobs", "search=none", "200", "No such job"),
        ("/jobs", "page=99999999999999999", "200", "There are no jobs"),
        ("/jobs", "state=asleep", "400", "asleep"),
        ("/jobs", "team=..%2Fx", "400", "namespace"),
        ("/usage", "from=2027-03-02&to=2027-03-01", "400", "before it begins"),
        ("/usage", "from=0000-01-01&to=9999-12-31", "200", "Usage"),
        ("/timeline", "hours=0", "200", "Timeline"),
        ("/timeline", "hours=65535", "200", "Timeline"),
        ("/jobs", "team=astray-other", "403", "kueue-batch-user-role"),
        ("/job", "find=astray-other/job/secret", "403", "kueue-batch-user-role"),
        ("/usage.csv", "team=astray-other", "403", "kueue-batch-user-role"),
    ] {
        let reply = get(address, address, &format!("{path}{query}&{parameters}"));
        assert!(&reply[9..12] == status && reply.contains(words), "{path}?{parameters}: {reply}");
    }
}

#[test]
fn the_csv_has_the_chosen_period() {
    let team = Team::new("billed", 1);
    team.submit(job("train", 1)).runs(1);
    let (_dashboard, url) = serve(&team, &team.user(), team.name);
    let (address, query) = parts(&url);
    let csv = |parameters: &str| get(address, address, &format!("/usage.csv{query}&{parameters}"));
    let reply = crate::support::eventually(|| {
        Some(csv("by=queue")).filter(|text| text.contains("billed,main,cpu,")).ok_or("no row")
    });
    assert!(
        reply.contains("namespace,queue,resource,hours,lost_hours,unit\n") && reply.contains("text/csv"),
        "{reply}"
    );
    let past = csv("from=2020-01-01&to=2020-01-31");
    assert!(past.contains("usage-2020-01-01-to-2020-01-31.csv") && !past.contains("billed"), "{past}");
}
