//! Made-up GPUs that can be partitioned, for the sandbox and the simulator. They are published as NVIDIA's DRA driver
//! publishes an A100 of 80 GB with dynamic MIG: every profile at every start is a device.

use serde_json::{Value, json};

use super::DEVICE_API;

const DRIVER: &str = "gpu.nvidia.com";

/// The name, the memory in MiB, the multiprocessors, the memory slices, and the slices that it can start at.
const PROFILES: [(&str, u32, u32, u32, &[u32]); 6] = [
    ("1g.10gb", 9728, 14, 1, &[0, 1, 2, 3, 4, 5, 6]),
    ("1g.20gb", 19968, 14, 2, &[0, 2, 4, 6]),
    ("2g.20gb", 19968, 28, 2, &[0, 2, 4]),
    ("3g.40gb", 40192, 42, 4, &[0, 4]),
    ("4g.40gb", 40192, 56, 4, &[0]),
    ("7g.80gb", 80896, 98, 8, &[0]),
];

/// The DeviceClasses for whole GPUs and for partitions.
pub fn device_classes() -> Vec<Value> {
    let class = |name: &str, type_: &str| {
        let expression = format!("device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{type_}'");
        let spec = json!({"selectors": [{"cel": {"expression": expression}}]});
        json!({"apiVersion": DEVICE_API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec})
    };
    vec![class(DRIVER, "gpu"), class("mig.nvidia.com", "mig")]
}

/// An entry of `resources.deviceClassMappings` that charges both classes by their memory, as `gpu-memory`.
pub fn mapping() -> Value {
    let counter = json!({"name": "memory", "driver": DRIVER, "deviceSelector": {"cel": {"expression": "true"}}});
    json!({"name": "gpu-memory", "deviceClassNames": [DRIVER, "mig.nvidia.com"], "sources": [{"counter": counter}]})
}

fn counters(memory: u32, multiprocessors: u32, slices: std::ops::Range<u32>) -> Value {
    let slices = slices.map(|slice| (format!("memory-slice-{slice}"), "1".to_owned()));
    let amounts =
        [("memory".to_owned(), format!("{memory}Mi")), ("multiprocessors".to_owned(), multiprocessors.to_string())];
    amounts.into_iter().chain(slices).map(|(name, value)| (name, json!({"value": value}))).collect()
}

/// One ResourceSlice for each GPU, with its counters, as Kubernetes 1.34 has it.
pub fn resource_slices(node: &str, gpus: u32) -> Vec<Value> {
    let slice = |gpu: u32| {
        let (set, uuid) = (format!("gpu-{gpu}-counter-set"), format!("GPU-{node}-{gpu}"));
        let device = |name: String, mut attributes: Value, memory: u32, counters: Value| {
            attributes["productName"] = json!({"string": "NVIDIA A100-SXM4-80GB"});
            let capacity = json!({"memory": {"value": format!("{memory}Mi")}});
            let consumed = json!([{"counterSet": set, "counters": counters}]);
            json!({"name": name, "attributes": attributes, "capacity": capacity, "consumesCounters": consumed})
        };
        let (whole, all) = (json!({"type": {"string": "gpu"}, "uuid": {"string": uuid}}), counters(81920, 98, 0..8));
        let mut devices = vec![device(format!("gpu-{gpu}"), whole, 81920, all.clone())];
        for (profile, memory, multiprocessors, width, starts) in PROFILES {
            let attributes =
                json!({"type": {"string": "mig"}, "profile": {"string": profile}, "parentUUID": {"string": uuid}});
            devices.extend(starts.iter().map(|start| {
                let name = format!("gpu-{gpu}-mig-{}-{start}", profile.replace('.', ""));
                device(name, attributes.clone(), memory, counters(memory, multiprocessors, *start..start + width))
            }));
        }
        let spec = json!({
            "driver": DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": gpus},
            "sharedCounters": [{"name": set, "counters": all}],
            "devices": devices,
        });
        json!({"apiVersion": DEVICE_API, "kind": "ResourceSlice", "metadata": {"name": format!("{node}-gpu-{gpu}")}, "spec": spec})
    };
    (0..gpus).map(slice).collect()
}
