//! Has cert-manager issue the certificate that Berth otherwise makes for itself.

use berth_api::config::CertManagement;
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
    let hosts = Value::from_iter(services.map(|own| format!("{}.{namespace}.svc", berth_api::json::name_of(own))));
    for object in &mut *objects {
        if object["webhooks"].is_array() || object["spec"]["conversion"].is_object() {
            let source = format!("{namespace}/{CERTIFICATE}");
            object["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": source});
        }
        // The pod then waits for its certificate.
        let volumes = object.pointer_mut("/spec/template/spec/volumes").and_then(Value::as_array_mut);
        volumes
            .into_iter()
            .flatten()
            .filter_map(|own| own.get_mut("secret"))
            .for_each(|own| own["optional"] = false.into());
    }
    // Pods get a renewed certificate later than the API server gets its CA, so the CA must outlast it.
    let own = |kind, name, spec: Value| object(API_VERSION, kind, Some(namespace), name, json!({"spec": spec}));
    let issuer = |name| json!({"kind": "Issuer", "name": name});
    let authority = json!({
        "isCA": true, "commonName": AUTHORITY, "duration": TEN_YEARS, "secretName": AUTHORITY, "issuerRef": issuer(SELF_SIGNED),
    });
    objects.extend([
        own("Issuer", SELF_SIGNED, json!({"selfSigned": {}})),
        own("Certificate", AUTHORITY, authority),
        own("Issuer", AUTHORITY, json!({"ca": {"secretName": AUTHORITY}})),
        own(
            "Certificate",
            CERTIFICATE,
            json!({"dnsNames": hosts, "secretName": secret, "issuerRef": issuer(AUTHORITY)}),
        ),
    ]);
}
