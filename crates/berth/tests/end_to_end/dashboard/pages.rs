//! The dashboard's pages in a real browser.

use berth_api::keys;
use serde_json::json;

use super::{PATHS, open, serve};
use crate::support::{Browser, Team, job, job_with_cpus};

fn follow(browser: &mut Browser, link: &str, words: &[&str]) -> String {
    browser.tab_to(link);
    browser.enter();
    browser.shows(words)
}

fn search(browser: &mut Browser, text: &str, words: &[&str]) -> String {
    browser.tab_to("Find a job");
    browser.call("Input.insertText", json!({"text": text}));
    browser.enter();
    browser.shows(words)
}

/// The word after `before`.
fn word_after(text: &str, before: &str) -> String {
    text.split_once(before).unwrap().1.split([',', '\n', '\t']).next().unwrap().to_owned()
}

#[test]
fn a_user_reaches_every_page_by_keyboard_and_sees_no_other_teams_jobs() {
    let team = Team::new("viewed", 6).with_dedicated_nodes("Warn", &[("a", 1)]);
    let neighbour = Team::new("hidden", 1);
    neighbour.flavor.patch(json!({"spec": {"nodeLabels": {"pool": "viewed"}}}));
    team.flavor.annotate(keys::PRICE, "cpu=3600");
    let running = team
        .submit(job_with_cpus("pretrain", 1, 4).label(keys::TIME_LIMIT, "3600").annotation(keys::USER, "<b>ada</b>"));
    running.runs(1);
    let waiting = team.submit(job_with_cpus("finetune", 1, 4));
    neighbour.submit(job("confidential", 1)).runs_on(&["a-0"]);
    let ((_dashboard, url), mut browser) = (serve(&team, &team.user(), team.name), Browser::start());
    open(&mut browser, &url, "/", "");
    let mut seen = browser.shows(&["Overview of viewed", "4 of 6 CPUs", "Live"]);
    for (link, words) in [
        ("Quota", ["In no cohort", "Borrowed"]),
        ("Nodes", ["viewed-a-0", "viewed 4, other teams 1, free 3"]),
        ("viewed-a-0", ["Jobs on this node", "pretrain"]),
        ("Usage", ["CPU-hours", "is the cost of all resources"]),
        ("History", ["4 CPUs of viewed", "<b>ada</b>"]),
        ("Timeline", ["Next to start", "finetune"]),
        ("Jobs", ["ends by", "starts by"]),
    ] {
        seen += &follow(&mut browser, link, &words);
    }
    assert!(!seen.contains("hidden") && !seen.contains("confidential"), "{seen}");

    browser.tab_to("finetune");
    team.submit(job("later", 3));
    let list = browser.shows(&["later"]);
    assert_eq!(browser.focused(), "finetune");
    browser.enter();
    let page = browser.shows(&["for quota", "What next"]);
    assert_eq!(word_after(&page, "Starts\nby "), word_after(&list, "starts by "));
    running.finish_pods(1);
    waiting.runs(1);
    browser.shows(&["1 pod running"]);
    let ended = search(&mut browser, "TRAIN", &["Succeeded", "viewed-a-0", "4 CPUs"]);
    assert!(!ended.contains("finetune"), "{ended}");

    open(&mut browser, &url, "/usage", "by=user");
    browser.shows(&["<b>ada</b>", "(none)"]);
    open(&mut browser, &url, "/history", "outcome=succeeded");
    assert!(!browser.shows(&["pretrain", "viewed-a-0", ".00"]).contains("finetune"));
    let markup = "<img src=x onerror=alert(1)>";
    search(&mut browser, markup, &["No such job", markup]);
    assert_eq!(browser.value("document.images.length"), 0);
    // A referrer or a cookie would leak the token beyond this port.
    assert_eq!(browser.value("document.referrer"), "");
    assert_eq!(browser.value("document.cookie.replace(/berth-time-zone=[^;]*/, '')"), "");

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.value("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);

    browser.call("Emulation.setTimezoneOverride", json!({"timezoneId": "Pacific/Chatham"}));
    browser.call("Page.reload", json!({}));
    browser.shows(&["Times are in Pacific/Chatham"]);
}

#[test]
fn an_administrator_finds_the_jobs_that_need_attention_among_many_and_no_page_is_wider_than_a_phone() {
    let team = Team::new("crowded", 1).with_dedicated_nodes("Warn", &[("a", 1)]);
    team.flavor.annotate(keys::PRICE, "cpu=3600");
    let unplaceable = json!({"spec": {"schedulingGates": [{"name": "example.com/hold"}]}});
    team.submit(job("unplaced", 1).pods_with(unplaceable)).workload().is("Admitted");
    let long_name = format!("classless{}", "x".repeat(50));
    team.submit(job(&long_name, 1).label(keys::PRIORITY_CLASS, "no-such-class"));
    (0..30).for_each(|number| drop(team.submit(job(&format!("sweep-{number:02}"), 1))));
    let ((_dashboard, url), mut browser) =
        (serve(&team, team.cluster.sandbox.kubeconfig(), team.name), Browser::start());
    open(&mut browser, &url, "/jobs", "search=crowded/");
    let counts = ["Needs action 1", "Not yet running 1", "Running 0", "Waiting 30", "1 to 25 of 32"];
    browser.shows(&counts);
    browser.shows(&["no-such-class", "1 without a node", "sweep-00"]);
    assert!(!follow(&mut browser, "Next", &["26 to 32 of 32", "sweep-29"]).contains("sweep-00"));
    follow(&mut browser, "Job", &["1 to 25 of 32", "sweep-23"]);
    assert!(!follow(&mut browser, "Job", &["sweep-29"]).contains(&long_name));

    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false}),
    );
    let (job, node) = (format!("find=crowded/job/{long_name}"), "name=crowded-a-0".to_owned());
    let in_menu = PATHS.into_iter().flat_map(|path| ["", "team=crowded"].map(|team| (path, team.to_owned())));
    for (path, parameters) in in_menu.chain([("/job", job), ("/node", node)]) {
        browser.value("document.body.innerText = ''");
        open(&mut browser, &url, path, &parameters);
        browser.shows(&["Live", "Times are in"]);
        let too_wide = "[document.documentElement, ...document.querySelectorAll('.card')].filter(box => box.scrollWidth > box.clientWidth).length";
        assert_eq!(browser.value(too_wide), 0, "{path}?{parameters}");
    }
}
