use berth_api::problem::{FieldPath, Problems};
use serde_json::{Value, json};

use super::{KIND, validate};
use crate::catalog::{Catalog, Priority};
use crate::intake::workload_for;
use crate::jobs::JobChange;
use crate::pod::PodTemplate;

fn application(changes: Value) -> Value {
    let mut spec = json!({"type": "Scala", "sparkVersion": "4.0.0", "driver": {}, "executor": {"instances": 2}});
    json_patch::merge(&mut spec, &changes);
    json!({"metadata": {"name": "etl", "namespace": "team", "uid": "1"}, "spec": spec})
}

/// The pod templates of the driver and of the executors.
fn templates(changes: Value) -> Vec<Value> {
    let workload = workload_for(&KIND, (&application(changes), 0), Priority::default(), &Catalog::default());
    workload.unwrap().spec.pod_sets.into_iter().map(|pods| json!(pods.template)).collect()
}

/// What one driver and one executor are charged, with memory in MiB.
fn charged(changes: Value) -> String {
    let of_pod = |template: &Value| {
        let requests = PodTemplate::read(template, &FieldPath::default()).unwrap().resources.requests(&[], None);
        let amounts = requests.unwrap().into_iter().map(|(resource, amount)| match &*resource {
            "memory" => format!("{}Mi", amount.units() as f64 / f64::from(1 << 20)),
            _ => format!("{resource}={amount}"),
        });
        Vec::from_iter(amounts).join(" ")
    };
    Vec::from_iter(templates(changes).iter().map(of_pod)).join(", ")
}

fn with_conf(conf: Value) -> Value {
    json!({"driver": {"memory": "10g"}, "executor": {"memory": "10g"}, "sparkConf": conf})
}

#[test]
fn cores_are_charged_unless_a_request_replaces_them() {
    assert_eq!(charged(json!({})), "cpu=1 1408Mi, cpu=1 1408Mi");
    let fields = json!({"driver": {"cores": 2}, "executor": {"cores": 4, "coreRequest": "500m"}});
    assert_eq!(charged(fields), "cpu=2 1408Mi, cpu=500m 1408Mi");
    let conf = json!({"spark.driver.cores": "3", "spark.kubernetes.executor.request.cores": "6"});
    assert_eq!(charged(json!({"executor": {"cores": 4}, "sparkConf": conf})), "cpu=3 1408Mi, cpu=6 1408Mi");
    assert_eq!(charged(json!({"driver": {"cores": 2}, "sparkConf": conf})), "cpu=2 1408Mi, cpu=6 1408Mi");
}

#[test]
fn an_application_of_spark_2_is_given_no_pod_template() {
    for (version, gets_template) in [("2.4.5", false), ("3.0.0", true), ("3", true)] {
        let application = application(json!({"sparkVersion": version}));
        let sources = super::pod_sets(&mut crate::jobs::JobReader::alone(&application));
        let mut operations = sources.iter().flat_map(|pods| &pods.site.setup_patch);
        assert_eq!(operations.any(|operation| operation.path() == "/spec/driver/template"), gets_template);
    }
}

#[test]
fn memory_is_charged_with_its_overhead() {
    let cases = [
        (json!({}), json!({}), [11264, 11264]),
        (json!({"type": "Python"}), json!({}), [14336, 14336]),
        (json!({"mainApplicationFile": "local:///fit.R"}), json!({}), [14336, 14336]),
        (json!({"type": "Python", "memoryOverheadFactor": "0.2"}), json!({}), [12288, 12288]),
        (json!({"memoryOverheadFactor": "0.2"}), json!({"spark.kubernetes.memoryOverheadFactor": "0.5"}), [15360; 2]),
        (json!({"memoryOverheadFactor": "0"}), json!({"spark.executor.memoryOverheadFactor": "1"}), [10624, 20480]),
        (json!({"sparkVersion": "3.2.4"}), json!({"spark.executor.memoryOverheadFactor": "1"}), [11264, 11264]),
        (json!({}), json!({"spark.driver.minMemoryOverhead": "2g"}), [12288, 11264]),
        (json!({"sparkVersion": "3.5.3"}), json!({"spark.driver.minMemoryOverhead": "2g"}), [11264, 11264]),
        (json!({"driver": {"memoryOverhead": "100"}}), json!({"spark.executor.memoryOverhead": "3GB"}), [10340, 13312]),
        (json!({"driver": {"memory": "2048"}}), json!({"spark.executor.memory": "1g"}), [2432, 11264]),
        (json!({"driver": {"memory": null}}), json!({"spark.driver.memory": "20G"}), [22528, 11264]),
        (json!({"type": "Python"}), json!({"spark.executor.pyspark.memory": "512"}), [14336, 14848]),
        (json!({}), json!({"spark.executor.pyspark.memory": "512"}), [11264, 11264]),
        (json!({}), json!({"spark.memory.offHeap.size": "1g"}), [11264, 11264]),
        (
            json!({}),
            json!({"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1073741824"}),
            [11264, 12288],
        ),
    ];
    for (fields, conf, [driver, executor]) in cases {
        let mut changes = with_conf(conf);
        json_patch::merge(&mut changes, &fields);
        assert_eq!(charged(changes.clone()), format!("cpu=1 {driver}Mi, cpu=1 {executor}Mi"), "{changes}");
    }
}

#[test]
fn devices_of_the_configuration_and_containers_of_the_template_are_charged() {
    let gpus = json!({"spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "nvidia.com"});
    assert_eq!(charged(json!({"sparkConf": gpus})), "cpu=1 1408Mi, cpu=1 1408Mi nvidia.com/gpu=2");
    let both = json!({"sparkConf": gpus, "executor": {"gpu": {"name": "nvidia.com/gpu", "quantity": 2}}});
    assert_eq!(charged(both), "cpu=1 1408Mi, cpu=1 1408Mi nvidia.com/gpu=2");

    let container = |name: &str, limits: Value| json!({"name": name, "resources": {"limits": limits}});
    let main = container("spark-kubernetes-driver", json!({"memory": "1Mi", "amd.com/gpu": 1}));
    let template = json!({"spec": {"containers": [container("logs", json!({"cpu": "2"})), main]}});
    let driver = json!({"template": template, "sidecars": [container("proxy", json!({"cpu": "4"}))]});
    assert_eq!(charged(json!({"driver": driver})), "amd.com/gpu=1 cpu=7 1408Mi, cpu=1 1408Mi");
}

#[test]
fn the_containers_stay_as_kueue_writes_them() {
    let executor = &templates(json!({"executor": {"cores": 4, "memory": "8g", "memoryOverhead": "1g"}}))[1]["spec"];
    assert_eq!(executor["containers"][0]["resources"], json!({"requests": {"memory": "8Gi"}}));
    assert_eq!(executor["overhead"], json!({"cpu": "4", "memory": "1Gi"}));
}

#[test]
fn a_value_that_spark_would_refuse_counts_as_unset() {
    for junk in ["", "lots", "-1g", "1.5g", "1é", "99999999999999999999", "99999999999p"] {
        let conf = json!({"spark.driver.memoryOverhead": junk, "spark.executor.minMemoryOverhead": junk});
        assert_eq!(charged(with_conf(conf)), "cpu=1 11264Mi, cpu=1 11264Mi", "{junk}");
    }
}

#[test]
fn executors_that_only_the_configuration_asks_for_are_refused() {
    let refusal = |job: &Value, old: Option<&Value>| {
        let mut problems = Problems::default();
        validate(&JobChange { job, old, is_queued: true, is_elastic: false }, &mut problems);
        problems.or(()).err().map(|problems| problems.to_string())
    };
    for (key, value) in [("spark.executor.instances", "50"), ("spark.dynamicAllocation.enabled", "True")] {
        let job = application(json!({"executor": {"instances": null}, "sparkConf": {key: value}}));
        assert!(refusal(&job, None).unwrap().contains(key));
        // An existing application can still be updated.
        assert_eq!(refusal(&job, Some(&job.clone())), None);
    }
    assert_eq!(refusal(&application(json!({"sparkConf": {"spark.executor.instances": "50"}})), None), None);
}
