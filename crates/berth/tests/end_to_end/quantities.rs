//! Berth reads quantities as the API server does.

use berth_api::quantity::ExactQuantity;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::Cluster;

/// Patterns for quantities below 10²¹. From there on the API server has no suffix, and writes wrong numbers.
const SPELLINGS: [&str; 4] = [
    r"\+?[0-9]{1,8}(\.[0-9]{0,12})?[numkMGT]?",
    r"\+?[0-9]{0,2}\.[0-9]{1,6}0{0,3}[numkMGTPE]?",
    r"[0-9]{1,5}(\.(5|25|125|[0-9]{1,4}))?[KMGTPE]i",
    r"[0-9]{1,4}0{0,3}(\.[0-9]{1,5})?[eE][+-]?1?[0-3]",
];

/// Has the API server canonicalize quantities. They are sent as volume size limits, which unlike resource requests are
/// not rounded to thousandths.
fn as_the_server_writes(texts: &[String]) -> Vec<String> {
    let volume = |(index, text)| json!({"name": format!("v{index}"), "emptyDir": {"sizeLimit": text}});
    let volumes: Vec<_> = texts.iter().enumerate().map(volume).collect();
    let spec = json!({"containers": [{"name": "main", "image": "none"}], "volumes": volumes});
    let template = json!({"metadata": {"name": "quantities"}, "template": {"spec": spec}});
    let stored = Cluster::shared().at("/api/v1/namespaces/default/podtemplates").dry_run(&template).unwrap();
    let volumes = stored["template"]["spec"]["volumes"].as_array().unwrap();
    volumes.iter().map(|volume| volume["emptyDir"]["sizeLimit"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn generated_quantities_have_the_api_servers_canonical_form() {
    let mut runner = TestRunner::deterministic();
    let spellings = SPELLINGS.iter().cycle().take(2000);
    let texts: Vec<String> = spellings.map(|pattern| pattern.new_tree(&mut runner).unwrap().current()).collect();
    let ours: Vec<_> = texts.iter().map(|text| text.parse::<ExactQuantity>().unwrap().to_string()).collect();

    // The API server returns some spellings unchanged, such as +1 and 1.500. Such results do not show how it parsed
    // them.
    let theirs = as_the_server_writes(&texts);
    let rewritten: Vec<_> = texts.iter().zip(&theirs).zip(&ours).filter(|((text, theirs), _)| text != theirs).collect();
    assert!(rewritten.len() > texts.len() / 2);
    for ((text, theirs), ours) in rewritten {
        assert_eq!(ours, theirs, "for {text}");
    }
    for (ours, theirs) in ours.iter().zip(as_the_server_writes(&ours)) {
        assert_eq!(*ours, theirs);
    }
}
