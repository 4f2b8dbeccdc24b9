//! Generates the chart's templates in `templates/generated/` from `berth manifests`, and checks that they are current.
//! These are the templates that use no values other than on/off switches.

use berth_api::config::Platform;
use berth_api::json::name_of;
use serde_json::Value;

use crate::manifests::{self, DEFAULT_CONFIG_MAP, Options};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/berth");
const HEADER: &str = "{{- /* @generated. Do not edit; run: UPDATE_CHART=1 scripts/test --fast chart */}}\n";
const WRITTEN_BY_HAND: [&str; 4] = ["Namespace", "Deployment", "PodDisruptionBudget", "Service"];

fn objects(is_for_openshift: bool, uses_cert_manager: bool) -> Vec<Value> {
    let namespace = "{{ .Release.Namespace }}".into();
    let mut all = manifests::objects(&Options {
        namespace,
        platform: Platform::from_openshift_flag(is_for_openshift),
        uses_cert_manager,
        ..Options::default()
    });
    all.retain(|object| {
        WRITTEN_BY_HAND.iter().all(|kind| object["kind"] != *kind) && name_of(object) != "kueue-serving-cert"
    });
    all
}

fn template(objects: &[Value]) -> String {
    let marked = objects.iter().cloned().map(|mut object| {
        if object["webhooks"].is_array() {
            object["metadata"]["annotations"] = "OF_WEBHOOKS".into();
        } else if object["spec"]["conversion"].is_object() {
            object["metadata"]["annotations"] = "OF_DEFINITIONS".into();
        } else if object["kind"] == "CustomResourceDefinition" {
            object["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
        }
        object
    });
    manifests::yaml(&Vec::from_iter(marked))
        .replace("OF_WEBHOOKS", r#"{{ include "berth.webhookAnnotations" . }}"#)
        .replace("OF_DEFINITIONS", r#"{{ include "berth.definitionAnnotations" . }}"#)
}

fn only_if(condition: &str, objects: &[Value]) -> String {
    format!("{{{{- if {condition} }}}}\n{}{{{{- end }}}}\n", template(objects))
}

fn templates() -> [(&'static str, String); 5] {
    let (mut plain, mut openshift, mut issued) = (objects(false, false), objects(true, false), objects(false, true));
    openshift.retain(|object| !plain.contains(object));
    let mut take = |is_meant: fn(&Value) -> bool| Vec::from_iter(plain.extract_if(.., |object| is_meant(object)));
    let definitions = take(|object| object["kind"] == "CustomResourceDefinition");
    let webhooks = take(|object| object["webhooks"].is_array());
    let self_issued = take(|object| object["kind"] == "Secret" || name_of(object) == DEFAULT_CONFIG_MAP);
    let reader = take(|object| object["metadata"]["namespace"] == "kube-system");
    let authority = Vec::from_iter(issued.extract_if(.., |object| object["apiVersion"] == "cert-manager.io/v1"));
    issued.retain(|object| name_of(object) == DEFAULT_CONFIG_MAP);
    let certificates = [
        only_if("not .Values.enableCertManager", &self_issued),
        only_if(".Values.enableCertManager", &issued),
        only_if("and .Values.enableCertManager (not (.Values.certManager).issuerRef)", &authority),
    ];
    [
        ("crds", template(&definitions)),
        ("access", template(&plain) + &only_if(".Values.enableVisibilityAuthReaderRoleBinding", &reader)),
        ("webhooks", only_if("not .Values.openshift", &webhooks)),
        ("openshift", only_if(".Values.openshift", &openshift)),
        ("certificates", certificates.concat()),
    ]
}

#[test]
fn the_templates_are_up_to_date() {
    for (name, text) in templates() {
        let (path, text) = (format!("{CHART}/templates/generated/{name}.yaml"), HEADER.to_owned() + &text);
        if std::env::var_os("UPDATE_CHART").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == text, "{path} is outdated; see its first line");
    }
}
