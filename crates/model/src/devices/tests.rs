use std::sync::Arc;

use berth_api::resources::WorkloadSpec;
use serde_json::{Value, json};

use super::{Matcher, Slices, made_up};
use crate::amounts::quantity;
use crate::catalog::Catalog;
use crate::digest::SpecDigest;
use crate::intake::Intake;

const DRIVER: &str = "gpu.nvidia.com";

fn typed<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

struct Site {
    catalog: Catalog,
    slices: Slices,
    matcher: Matcher,
}

impl Site {
    fn new(mappings: Value, slices: Vec<Value>) -> Self {
        let gates = json!({"KueueDRAIntegrationConsumableCapacity": true});
        let configuration = json!({"resources": {"deviceClassMappings": mappings}, "featureGates": gates});
        let settings = crate::config::from_value(configuration).unwrap().settings;
        let matcher = Matcher::new(&settings.resources.device_class_mappings);
        let mut site = Self { catalog: Catalog::new(Arc::new(settings)), slices: Slices::default(), matcher };
        for class in made_up::device_classes() {
            site.catalog.set_device_class(class["metadata"]["name"].as_str().unwrap(), Some(&typed(&class)));
        }
        slices.iter().for_each(|slice| site.publish(slice));
        site
    }

    fn partitioned() -> Self {
        Self::new(json!([made_up::mapping()]), made_up::resource_slices("a", 2))
    }

    fn publish(&mut self, slice: &Value) {
        self.slices.set(slice["metadata"]["name"].as_str().unwrap(), Some(typed(&slice["spec"])));
    }

    /// What so many pods with this spec are charged together, or why they cannot be.
    fn charge_for(&mut self, pods: u32, spec: Value) -> String {
        let index = self.matcher.run(&self.slices.list(), &self.catalog.device_queries());
        self.catalog.set_device_index(Some(Arc::new(index)));
        let spec: WorkloadSpec =
            typed(&json!({"podSets": [{"name": "main", "count": pods, "template": {"spec": spec}}]}));
        match Intake::new(&self.catalog, "team", &SpecDigest::read(&spec)).pod_sets() {
            Ok(sets) => {
                let total = |(name, each): &(berth_engine::Name, _)| {
                    format!("{} {name}", quantity(name, sets[0].amount(name, *each, pods)))
                };
                Vec::from_iter(sets[0].requests.iter().map(total)).join(", ")
            }
            Err(reason) => reason.to_string(),
        }
    }

    fn charge(&mut self, requests: Value) -> String {
        let template = json!({"metadata": {}, "spec": {"spec": {"devices": {"requests": requests}}}});
        self.catalog.set_claim_template(("team", "gpu"), Some(&typed(&template)));
        self.charge_for(
            1,
            json!({"containers": [], "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
        )
    }
}

fn selecting(class: &str, expression: &str, count: u32) -> Value {
    let expression = expression.replace('$', "device.attributes['gpu.nvidia.com']");
    json!({"name": "it", "deviceClassName": class, "count": count, "selectors": [{"cel": {"expression": expression}}]})
}

fn profile(name: &str, count: u32) -> Value {
    selecting("mig.nvidia.com", &format!("$.profile == '{name}'"), count)
}

fn exactly(request: Value) -> Value {
    json!([{"name": "gpu", "exactly": request}])
}

fn source(kind: &str, name: &str, expression: &str) -> Value {
    json!({kind: {"name": name, "driver": DRIVER, "deviceSelector": {"cel": {"expression": expression}}}})
}

/// A mapping for whole GPUs, and a node with these.
fn with_gpus(sources: Value, mut devices: Value) -> Site {
    for (device, number) in devices.as_array_mut().unwrap().iter_mut().zip(0..) {
        (device["name"], device["attributes"]["type"]) = (format!("gpu-{number}").into(), json!({"string": "gpu"}));
    }
    let spec = json!({"driver": DRIVER, "nodeName": "a", "pool": {"name": "a", "generation": 1, "resourceSliceCount": 1}, "devices": devices});
    let mappings = json!([{"name": "gpu-memory", "deviceClassNames": [DRIVER], "sources": sources}]);
    Site::new(mappings, vec![json!({"metadata": {"name": "a"}, "spec": spec})])
}

#[test]
fn a_request_is_charged_the_largest_device_that_it_could_get() {
    let mut site = Site::partitioned();
    assert_eq!(site.charge(exactly(profile("1g.10gb", 2))), "19Gi gpu-memory");
    assert_eq!(site.charge(exactly(json!({"deviceClassName": "mig.nvidia.com"}))), "79Gi gpu-memory");
    assert_eq!(site.charge(exactly(json!({"deviceClassName": DRIVER, "allocationMode": "All"}))), "160Gi gpu-memory");
    assert_eq!(site.charge(exactly(json!({"deviceClassName": "unmapped", "adminAccess": true}))), "");
    let options = [profile("9g.90gb", 1), profile("3g.40gb", 1), profile("1g.10gb", 2)];
    assert_eq!(site.charge(json!([{"name": "gpu", "firstAvailable": options}])), "40192Mi gpu-memory");
}

#[test]
fn a_claim_that_pods_share_is_charged_once() {
    let mut site = Site::partitioned();
    let pod = json!({"containers": [], "resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]});
    assert!(site.charge_for(3, pod.clone()).contains("there is no ResourceClaim shared"));
    let claim = json!({"metadata": {}, "spec": {"devices": {"requests": exactly(json!({"deviceClassName": DRIVER}))}}});
    site.catalog.set_claim(("team", "shared"), Some(&typed(&claim)));
    assert_eq!(site.charge_for(3, pod), "80Gi gpu-memory");
}

#[test]
fn an_extended_resource_is_charged_by_the_sources_of_its_class() {
    let requests = json!({"deviceclass.resource.kubernetes.io/gpu.nvidia.com": 2});
    let pod = json!({"containers": [{"name": "main", "resources": {"requests": requests}}]});
    assert_eq!(Site::partitioned().charge_for(1, pod), "160Gi gpu-memory");
}

#[test]
fn a_claim_is_refused_if_its_selectors_match_too_few_devices_or_fail() {
    let mut site =
        Site::new(json!([{"name": "gpus", "deviceClassNames": [DRIVER, "missing"]}]), made_up::resource_slices("a", 2));
    let (any, first) = (selecting(DRIVER, "true", 1), selecting(DRIVER, "$.uuid == 'GPU-a-0'", 1));
    assert_eq!(site.charge(json!([{"name": "a", "exactly": any}, {"name": "b", "exactly": first}])), "2 gpus");
    for (requests, words) in [
        (json!([{"name": "a", "exactly": first}, {"name": "b", "exactly": first}]), "too few that match"),
        (exactly(selecting(DRIVER, "true", 33)), "Kubernetes allows 32"),
        (exactly(selecting(DRIVER, "true", 3)), "asks for 3 devices of class gpu.nvidia.com"),
        (exactly(selecting(DRIVER, "$.colour == 'red'", 1)), "colour == 'red'` cannot be evaluated"),
        (exactly(selecting("missing", "true", 1)), "there is no DeviceClass missing"),
    ] {
        let reason = site.charge(requests);
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn only_the_newest_generation_of_a_complete_pool_counts_in_either_layout() {
    let mut slices = made_up::resource_slices("a", 1);
    let counters = slices[0]["spec"].as_object_mut().unwrap().remove("sharedCounters");
    slices[0]["spec"]["pool"]["resourceSliceCount"] = 2.into();
    let mut of_counters = json!({"metadata": {"name": "counters"}, "spec": slices[0]["spec"]});
    (of_counters["spec"]["devices"], of_counters["spec"]["sharedCounters"]) = (json!([]), counters.into());
    let mut site = Site::new(json!([made_up::mapping()]), slices);
    assert!(site.charge(exactly(profile("2g.20gb", 1))).contains("too few devices"));
    site.publish(&of_counters);
    assert_eq!(site.charge(exactly(profile("2g.20gb", 1))), "19968Mi gpu-memory");
    let layout = |site: &Site| site.catalog.device_index().unwrap().nodes["a"].layout.clone();
    let mut in_one_slice = Site::new(json!([made_up::mapping()]), made_up::resource_slices("a", 1));
    in_one_slice.charge(json!([]));
    assert_eq!(layout(&site), layout(&in_one_slice));
    of_counters["spec"]["pool"]["generation"] = 2.into();
    site.publish(&of_counters);
    assert!(site.charge(exactly(profile("2g.20gb", 1))).contains("too few that match"));
}

#[test]
fn a_share_is_charged_what_the_pod_really_takes() {
    let charge = |is_shareable: bool, capacity: Value, asked: Value| {
        let device = json!({"allowMultipleAllocations": is_shareable, "capacity": capacity});
        let mut site = with_gpus(json!([source("capacity", "gpu.nvidia.com/memory", "true")]), json!([device]));
        site.charge(exactly(json!({"deviceClassName": DRIVER, "capacity": {"requests": asked}})))
    };
    let memory = |policy: Value| json!({"memory": {"value": "80Gi", "requestPolicy": policy}});
    let (stepped, ten) = (
        memory(json!({"default": "8Gi", "validRange": {"min": "4Gi", "max": "40Gi", "step": "4Gi"}})),
        json!({"memory": "10Gi"}),
    );
    let unlimited = memory(json!({"default": "0", "validRange": {"min": "0"}}));
    let mut with_shares = unlimited.clone();
    with_shares["shares"] = json!({"value": "4", "requestPolicy": {"default": "1", "validRange": {"min": "1"}}});
    for (is_shareable, capacity, asked, expected) in [
        (true, &stepped, &ten, "12Gi gpu-memory"),
        (true, &stepped, &json!({}), "8Gi gpu-memory"),
        (true, &stepped, &json!({"memory": "41Gi"}), "too few that match"),
        (true, &memory(json!({"default": "20Gi", "validValues": ["20Gi", "40Gi"]})), &ten, "20Gi gpu-memory"),
        (true, &memory(Value::Null), &json!({}), "80Gi gpu-memory"),
        (false, &memory(Value::Null), &ten, "80Gi gpu-memory"),
        (true, &unlimited, &json!({}), "80Gi gpu-memory"),
        (true, &with_shares, &json!({}), "20Gi gpu-memory"),
    ] {
        let charged = charge(is_shareable, capacity.clone(), asked.clone());
        assert!(charged.contains(expected), "{capacity} {asked}: {charged}");
    }
}

#[test]
fn two_sources_can_stand_for_two_models_and_a_gpu_without_counters_pays_by_its_capacity() {
    let gpu = |model: &str, memory: &str| json!({"attributes": {"model": {"string": model}}, "capacity": {"memory": {"value": memory}}});
    let of_model =
        |model: &str| source("counter", "memory", &format!("device.attributes['{DRIVER}'].model == '{model}'"));
    let mut site = with_gpus(
        json!([of_model("small"), of_model("large")]),
        json!([gpu("small", "40Gi"), gpu("large", "80Gi"), gpu("other", "1Gi")]),
    );
    assert_eq!(site.charge(exactly(selecting(DRIVER, "$.model == 'small'", 1))), "40Gi gpu-memory");
    assert_eq!(site.charge(exactly(selecting(DRIVER, "true", 1))), "80Gi gpu-memory");
    assert!(site.charge(exactly(selecting(DRIVER, "$.model == 'other'", 1))).contains("check its sources"));
}

#[test]
fn a_selector_is_evaluated_once_for_all_devices_that_are_alike() {
    let mut site =
        Site::new(json!([made_up::mapping()]), ["a", "b", "c"].map(|node| made_up::resource_slices(node, 4)).concat());
    site.charge(exactly(profile("1g.10gb", 1)));
    // Two types for each of two classes, the source's selector, and six profiles.
    assert_eq!(site.matcher.evaluations(), 2 * 2 + 1 + 6);
    made_up::resource_slices("d", 4).iter().for_each(|slice| site.publish(slice));
    site.charge(exactly(profile("1g.10gb", 1)));
    assert_eq!(site.matcher.evaluations(), 11);
    let index = site.catalog.device_index().unwrap();
    assert!(Arc::ptr_eq(&index.nodes["a"].layout, &index.nodes["d"].layout));
    assert_eq!(index.capacity("d", "gpu-memory"), 320 << 30);
}
