//! Has cert-manager issue the serving certificate, which Berth otherwise generates itself.

use berth_api::config::CertManagement;
use berth_api::json::{items_mut, name_of};
use serde_json::{Value, json};

use super::object;

const API_VERSION: &str = "cert-manager.io/v1";
const SELF_SIGNED: &str = "kueue-selfsigned-issuer";
const AUTHORITY: &str = "kueue-root-ca";
const CERTIFICATE: &str = "kueue-serving-cert";
const TEN_YEARS: &str = "87600h";

/// Adapts the objects of an ordinary installation, and adds to them.
pub(super) fn adapt(objects: &mut Vec<Value>, namespace: &str) {
    let secret = CertManagement::default().secret_name;
    objects.retain(|object| object["kind"] != "Secret");
    let services = objects.iter().filter(|object| object["kind"] == "Service");
    let hosts = Value::from_iter(services.map(|service| format!("{}.{namespace}.svc", name_of(service))));
    for object in &mut *objects {
        if object["webhooks"].is_array() || object["spec"]["conversion"].is_object() {
            let source = format!("{namespace}/{CERTIFICATE}");
            object["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": source});
        }
        // With a required volume, the pod waits until its certificate is issued.
        for volume in items_mut(object, "/spec/template/spec/volumes").filter(|volume| volume["name"] == "cert") {
            volume["secret"]["optional"] = false.into();
        }
    }
    // Pods get a renewed certificate later than the API server gets the CA bundle, so the CA must outlive the
    // certificate.
    let resource = |kind, name, spec: Value| object(API_VERSION, kind, Some(namespace), name, json!({"spec": spec}));
    let issuer = |name| json!({"kind": "Issuer", "name": name});
    let authority = json!({
        "isCA": true, "commonName": AUTHORITY, "duration": TEN_YEARS, "secretName": AUTHORITY, "issuerRef": issuer(SELF_SIGNED),
    });
    objects.extend([
        resource("Issuer", SELF_SIGNED, json!({"selfSigned": {}})),
        resource("Certificate", AUTHORITY, authority),
        resource("Issuer", AUTHORITY, json!({"ca": {"secretName": AUTHORITY}})),
        resource(
            "Certificate",
            CERTIFICATE,
            json!({"dnsNames": hosts, "secretName": secret, "issuerRef": issuer(AUTHORITY)}),
        ),
    ]);
}
