//! The Helm chart, through the real helm.

mod dashboard;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use berth_api::config::Platform;
use berth_api::documents;
use berth_api::json::name_of;
use berth_install::manifests;
use serde_json::{Value, json};

use crate::support::{DedicatedCluster, Team, berth_prints, job, merged, outcome, tool};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/berth");
const CONFIGURATION: &str = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration # <ours>\n";

/// Helm keeps its own files in `home`, and reaches a cluster only if given a kubeconfig.
fn helm(home: &Path, values: &Value, arguments: &[&str]) -> Result<String, String> {
    let file = home.join("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    let mut command = Command::new(tool("HELM"));
    outcome(command.env_clear().env("HOME", home).args(arguments).arg(CHART).arg("--values").arg(file))
}

fn parse(text: &str) -> Vec<Value> {
    documents::read(text).unwrap().into_iter().map(|document| document.value).collect()
}

fn render(namespace: &str, values: Value) -> Result<Vec<Value>, String> {
    let arguments = ["template", "kueue", "--namespace", namespace];
    helm(tempfile::tempdir().unwrap().path(), &values, &arguments).map(|text| parse(&text))
}

/// Indexes objects by kind and name, and removes the fields that only a chart sets.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let level = |mut object: Value| {
        let selectors = ["/spec/selector", "/spec/selector/matchLabels", "/spec/template/metadata/labels"];
        let spread = "/spec/template/spec/topologySpreadConstraints/0/labelSelector/matchLabels";
        for pointer in selectors.into_iter().chain([spread]) {
            if let Some(labels) = object.pointer_mut(pointer).filter(|labels| labels["control-plane"].is_string()) {
                json_patch::merge(labels, &json!({"app.kubernetes.io/name": null, "app.kubernetes.io/instance": null}));
            }
        }
        if name_of(&object) == manifests::DEFAULT_CONFIG_MAP {
            object["data"] = parse(object["data"][manifests::CONFIG_FILE].as_str().unwrap()).into();
        }
        json_patch::merge(&mut object, &json!({"metadata": {"annotations": {"helm.sh/resource-policy": null}}}));
        (format!("{} {}", object["kind"], name_of(&object)), object)
    };
    objects.into_iter().filter(|object| object["kind"] != "Namespace").map(level).collect()
}

#[track_caller]
fn assert_agree(rendered: Vec<Value>, printed: Vec<Value>) {
    let [rendered, printed] = [rendered, printed].map(comparable);
    assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(printed.keys()));
    for (title, object) in &rendered {
        assert_eq!(json_patch::diff(object, &printed[title]).to_string(), "[]", "{title}");
    }
}

#[test]
fn it_agrees_with_berth_manifests() {
    for (is_for_openshift, uses_cert_manager) in [(false, false), (true, false), (false, true), (true, true)] {
        let configuration = (is_for_openshift && !uses_cert_manager).then(|| CONFIGURATION.to_owned());
        let values = json!({
            "openshift": is_for_openshift,
            "enableCertManager": uses_cert_manager,
            "managerConfig": {"controllerManagerConfigYaml": configuration},
        });
        // YAML would read this name as a number.
        let namespace = "2024".into();
        let options = manifests::Options {
            namespace,
            platform: Platform::from_openshift_flag(is_for_openshift),
            uses_cert_manager,
            configuration,
            ..Default::default()
        };
        assert_agree(render(&options.namespace, values.clone()).unwrap(), manifests::objects(&options));
        helm(tempfile::tempdir().unwrap().path(), &values, &["lint", "--strict"]).unwrap();
    }
}

#[test]
fn it_has_the_version_of_the_binary() {
    let chart = parse(&std::fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap()).remove(0);
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn its_service_monitor_is_the_one_in_the_monitoring_folder() {
    let monitoring = std::fs::read_to_string(format!("{CHART}/../../monitoring/servicemonitor.yaml")).unwrap();
    let printed = [manifests::objects(&manifests::Options::default()), parse(&monitoring)].concat();
    assert_agree(render("kueue-system", json!({"enablePrometheus": true})).unwrap(), printed);
}

#[test]
fn it_takes_the_values_of_kueues_chart() {
    let manager =
        json!({"image": {"repository": "mirror/berth", "tag": "2"}, "logLevel": 3, "priorityClassName": "high"});
    let values = json!({
        "fullnameOverride": "kueue",
        "enableCertManager": true,
        "certManager": {"issuerRef": {"kind": "ClusterIssuer", "name": "company"}},
        "managerConfig": {"controllerManagerConfigYaml": CONFIGURATION},
        "controllerManager": {
            "replicas": 1,
            "featureGates": [{"name": "PartialAdmission", "enabled": false}, {"name": "ReclaimablePods", "enabled": true}],
            "nodeSelector": {"infra": "true"},
            "readinessProbe": {"timeoutSeconds": 3},
            "manager": manager,
        },
    });
    let objects = comparable(render("queues", values).unwrap());
    let pod = &objects[r#""Deployment" kueue-controller-manager"#]["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let flags = ["--zap-log-level=3", "--feature-gates=PartialAdmission=false,ReclaimablePods=true"];
    assert_eq!(container["args"].as_array().unwrap()[3..], flags);
    assert_eq!(
        (&container["image"], &container["readinessProbe"]["timeoutSeconds"]),
        (&json!("mirror/berth:2"), &json!(3))
    );
    assert_eq!((&pod["nodeSelector"], &pod["priorityClassName"]), (&json!({"infra": "true"}), &json!("high")));
    assert_eq!(objects[r#""Certificate" kueue-serving-cert"#]["spec"]["issuerRef"]["name"], "company");
    assert!(objects.values().all(|object| object["kind"] != "Issuer" && object["kind"] != "PodDisruptionBudget"));
    let text = objects[r#""ConfigMap" kueue-manager-config"#]["data"][manifests::CONFIG_FILE].as_str().unwrap();
    assert_eq!(parse(text)[0]["internalCertManagement"]["enable"], false);
}

#[test]
fn values_that_would_have_no_effect_are_refused() {
    let kueues_image = json!({"controllerManager": {"manager": {"image": {"repository": "mirror/kueue"}}}});
    for (values, words) in [
        (json!({"enableKueueViz": true}), "use berth dashboard"),
        (json!({"nameOverride": "queues"}), r#"nameOverride is "queues""#),
        (json!({"controllerManager": {"manager": {"image": {"tag": 1.10}}}}), "Put it in quotes"),
        (kueues_image, "which is Kueue's"),
    ] {
        let refusal = render("queues", values).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

/// Installs a Helm post-renderer plugin that replaces the rendered objects with these.
fn add_post_renderer(home: &Path, name: &str, objects: &[Value]) {
    let (folder, file) = (home.join(".local/share/helm/plugins").join(name), home.join("objects.yaml"));
    let command = json!({"command": "/bin/sh", "args": ["-c", format!("cat >/dev/null; cat '{}'", file.display())]});
    let plugin = json!({"apiVersion": "v1", "type": "postrenderer/v1", "name": name, "version": "1.0.0"});
    let plugin = merged(plugin, json!({"runtime": "subprocess", "runtimeConfig": {"platformCommand": [command]}}));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("plugin.yaml"), plugin.to_string()).unwrap();
    std::fs::write(file, manifests::yaml(objects)).unwrap();
}

#[test]
fn helm_installs_it_and_a_job_is_queued() {
    let home = tempfile::tempdir().unwrap();
    let rendered = render("kueue-system", json!({})).unwrap();
    let cluster = DedicatedCluster::installed_by(rendered.clone(), async |sandbox, mut on_loopback| {
        on_loopback.extend(
            rendered.into_iter().filter(|object| object["kind"] == "Deployment" || object["kind"] == "Service"),
        );
        add_post_renderer(home.path(), "loopback", &on_loopback);
        let kubeconfig = format!("--kubeconfig={}", sandbox.kubeconfig().display());
        let arguments = [
            "install",
            "kueue",
            "--namespace=kueue-system",
            "--create-namespace",
            "--post-renderer=loopback",
            &kubeconfig,
        ];
        let said = helm(home.path(), &json!({}), &arguments).unwrap();
        assert!(said.contains("STATUS: deployed"), "{said}");
        Ok(())
    });
    let team = Team::on(&cluster, "team", 1);
    team.submit(job("first", 1)).runs(1);
    team.submit(job("second", 1)).waits_for_quota();
    berth_prints(cluster.sandbox.kubeconfig(), "why job/second -n team", &["team/job/first"]);
    let deployments = cluster.at("/apis/apps/v1/namespaces/kueue-system/deployments");
    deployments.named(manifests::CONTROLLER).has("/status/replicas", 2);
}
