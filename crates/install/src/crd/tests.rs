use berth_api::resources::{ClusterQueue, ProvisioningRequestConfig};

use super::*;

fn schema_of(kind: &str, version: &str) -> Value {
    published_schema(RESOURCES.iter().find(|resource| resource.kind == kind).unwrap(), version)
}

fn visit(node: &mut Value, check: &mut impl FnMut(&Value)) {
    check(node);
    openapi::children(node).for_each(|child| visit(child, check));
}

#[test]
fn every_field_has_one_type_and_no_reference() {
    for resource in &RESOURCES {
        for version in [OLD_VERSION, VERSION] {
            visit(&mut published_schema(resource, version), &mut |node| {
                assert!(node["type"].is_string() || node["x-kubernetes-int-or-string"] == true, "{node}");
                assert!(node["$ref"].is_null() && node["oneOf"].is_null(), "{node}");
                for name in node["required"].as_array().into_iter().flatten() {
                    assert!(node["properties"][name.as_str().unwrap()].is_object(), "{name} is not in {node}");
                }
            });
        }
    }
}

#[test]
fn every_stored_field_is_explained() {
    for resource in &RESOURCES {
        visit(&mut openapi::of_resource(resource, VERSION), &mut |node| {
            for (name, field) in node["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{name} of {}", resource.kind);
            }
        });
    }
}

#[test]
fn each_choice_of_an_enum_is_explained() {
    let schema = schema_of(ClusterQueue::KIND, VERSION);
    let policy = &schema["properties"]["spec"]["properties"]["preemption"]["properties"]["reclaimWithinCohort"];
    assert_eq!(policy["enum"], json!(["Never", "LowerPriority", "Any"]));
    let description = policy["description"].as_str().unwrap();
    assert!(description.contains("\n- Any: ") && !description.contains("LowerOrNewer"), "{description}");
}

#[test]
fn the_workload_schema_is_slim() {
    let mut schema = schema_of(Workload::KIND, VERSION);
    visit(&mut schema, &mut |node| assert!(node["pattern"].is_null() && node["x-kubernetes-validations"].is_null()));
    let template = &schema["properties"]["spec"]["properties"]["podSets"]["items"]["properties"]["template"];
    assert_eq!(
        (&template["x-kubernetes-preserve-unknown-fields"], &template["properties"]),
        (&json!(true), &json!(null))
    );
    let checks = &schema["properties"]["status"]["properties"]["admissionChecks"];
    assert_eq!(checks["x-kubernetes-list-map-keys"], json!(["name"]));
}

#[test]
fn a_status_that_no_webhook_sees_is_checked_by_patterns() {
    let schema = schema_of(ClusterQueue::KIND, VERSION);
    let condition = &schema["properties"]["status"]["properties"]["conditions"]["items"];
    assert!(condition["properties"]["reason"]["pattern"].is_string());
    assert!(schema["properties"]["spec"]["properties"]["cohortName"]["pattern"].is_null());
}

#[test]
fn only_kinds_that_need_converting_depend_on_the_controller() {
    let all = definitions("batch");
    let conversion =
        |kind: &str| &all.iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap()["spec"]["conversion"];
    assert_eq!(conversion(Workload::KIND)["webhook"]["clientConfig"]["service"]["namespace"], "batch");
    assert!(conversion(ProvisioningRequestConfig::KIND).is_null());
}
