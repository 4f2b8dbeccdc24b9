//! Makes a client from a kubeconfig that somebody else has written.
//!
//! Only the fields that are known to be harmless are passed on. No message quotes the content.

use berth_api::documents;
use berth_api::json::{items, text};
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::remote::Failure;

pub(super) const BAD_KUBECONFIG: &str = "BadKubeConfig";
pub(super) const BAD_PROFILE: &str = "BadClusterProfile";
const INSECURE: &str = "InsecureKubeConfig";

const OF_CLUSTER: [&str; 3] = ["server", "certificate-authority-data", "tls-server-name"];
const OF_USER: [&str; 3] = ["token", "client-certificate-data", "client-key-data"];
/// These have no effect on who is reached, or as whom.
const IGNORED: [&str; 2] = ["extensions", "disable-compression"];

/// The fields among `allowed`. The error names a field that is set and is not allowed.
fn only(entry: &Value, allowed: [&str; 3]) -> Result<Value, String> {
    let fields = || {
        entry
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && **value != false && **value != "")
    };
    match fields().find(|(key, _)| !allowed.contains(&key.as_str()) && !IGNORED.contains(&key.as_str())) {
        Some((key, _)) => {
            let known = [
                "exec",
                "auth-provider",
                "tokenFile",
                "insecure-skip-tls-verify",
                "certificate-authority",
                "client-certificate",
                "client-key",
                "proxy-url",
                "username",
                "password",
                "as",
            ];
            let key = known.into_iter().find(|known| known == key).unwrap_or("an unknown field");
            Err(format!("it has {key}; use only {}", allowed.join(", ")))
        }
        None => Ok(fields()
            .filter(|(key, _)| allowed.contains(&key.as_str()))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()),
    }
}

fn assemble(cluster: &Value, user: Value) -> Result<Value, String> {
    let cluster = only(cluster, OF_CLUSTER)?;
    let server = text(&cluster["server"]).and_then(|server| server.parse::<http::Uri>().ok());
    let is_sound = |url: &http::Uri| {
        url.scheme_str() == Some("https") && url.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    server.filter(is_sound).ok_or("its server is not like https://HOST:PORT")?;
    Ok(json!({
        "current-context": "worker",
        "contexts": [{"name": "worker", "context": {"cluster": "worker", "user": "worker"}}],
        "clusters": [{"name": "worker", "cluster": cluster}],
        "users": [{"name": "worker", "user": user}],
    }))
}

/// A kubeconfig with nothing but the address, the CA and the credentials of the file's current context.
pub(super) fn checked(bytes: &[u8]) -> Result<Value, Failure> {
    let check = || {
        let mut documents = documents::read(&String::from_utf8_lossy(bytes))
            .map_err(|error| format!("line {} is not valid YAML", error.line))?;
        let file = documents
            .pop()
            .filter(|document| documents.is_empty() && document.value.is_object())
            .ok_or("it must be one YAML document")?
            .value;
        let named = |kind: &str, name: &Value| {
            let entry = items(&file[format!("{kind}s")]).find(|entry| entry["name"] == *name && !name.is_null());
            entry.map(|entry| &entry[kind]).ok_or(format!("it lacks its current {kind}"))
        };
        let context = named("context", &file["current-context"])?;
        let mut user = only(named("user", &context["user"])?, OF_USER)?;
        if let Some(Value::String(token)) = user.get_mut("token") {
            *token = token.trim().to_owned();
            http::HeaderValue::from_str(token).map_err(|_| "its token has a line break or a control character")?;
        }
        assemble(named("cluster", &context["cluster"])?, user)
    };
    check().map_err(|why: String| Failure::new(INSECURE, format!("The kubeconfig is refused: {why}")))
}

/// The program that gets the credentials comes from the Configuration. The profile gives only the address and the CA.
pub(super) fn of_profile(profile: &Value, providers: &[(String, Value)]) -> Result<Value, Failure> {
    let offered =
        || ["accessProviders", "credentialProviders"].into_iter().flat_map(|list| items(&profile["status"][list]));
    let (offer, exec) = providers
        .iter()
        .find_map(|(name, exec)| Some((offered().find(|offer| offer["name"] == **name)?, exec)))
        .ok_or_else(|| {
            Failure::new(
                BAD_PROFILE,
                "Its status has none of the Configuration's multiKueue.clusterProfile.accessProviders",
            )
        })?;
    let mut kubeconfig = assemble(&offer["cluster"], json!({"exec": exec}))
        .map_err(|why| Failure::new("BadRestConfig", format!("The ClusterProfile is refused: {why}")))?;
    // These are data for the program, such as the cluster's name.
    kubeconfig["clusters"][0]["cluster"]["extensions"] = offer["cluster"]["extensions"].clone();
    Ok(kubeconfig)
}

pub(super) fn connect(kubeconfig: Value) -> Result<Client, Failure> {
    let config = serde_json::from_value::<Kubeconfig>(kubeconfig).ok().and_then(|file| Config::try_from(file).ok());
    config.and_then(|config| crate::client::build(config).ok()).ok_or_else(|| {
        Failure::of_connection("Its certificates or its credentials cannot be read, or its access provider has failed")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(cluster: Value, user: Value) -> Result<Value, Failure> {
        let mut entry = json!({"server": "https://worker:6443"});
        json_patch::merge(&mut entry, &cluster);
        let file = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": entry}],
            "users": [{"name": "other", "user": {"exec": {"command": "sh"}}}, {"name": "u", "user": user}],
        });
        checked(format!("\u{feff}{file:#}").replace('\n', "\r\n").as_bytes())
    }

    #[test]
    fn only_the_current_contexts_harmless_fields_are_used() {
        let kubeconfig = file(json!({"insecure-skip-tls-verify": false}), json!({"token": "hunter2\n"})).unwrap();
        assert_eq!(kubeconfig["users"], json!([{"name": "worker", "user": {"token": "hunter2"}}]));
    }

    #[test]
    fn nothing_can_run_a_program_read_a_file_or_skip_verification_and_no_refusal_quotes_a_secret() {
        let of_cluster = ["certificate-authority", "insecure-skip-tls-verify", "proxy-url", "server"]
            .map(|key| file(json!({key: "hunter2"}), json!({})));
        let servers =
            ["http://worker", "https://admin:hunter2@worker"].map(|server| file(json!({"server": server}), json!({})));
        let of_user = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "password", "hunter2"]
            .map(|key| file(json!({}), json!({key: "hunter2"})));
        let unreadable = ["hunter2", "token: [hunter2", ""].map(|text| checked(text.as_bytes()));
        for outcome in of_cluster.into_iter().chain(servers).chain(of_user).chain(unreadable) {
            let Failure { reason, message } = outcome.unwrap_err();
            assert!(reason == INSECURE && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_profile_can_choose_only_among_the_configured_programs() {
        let providers = [("ours".to_owned(), json!({"command": "/plugins/token"}))];
        let profile =
            |name| json!({"status": {"accessProviders": [{"name": name, "cluster": {"server": "https://worker"}}]}});
        assert_eq!(
            of_profile(&profile("ours"), &providers).unwrap()["users"][0]["user"],
            json!({"exec": providers[0].1})
        );
        assert_eq!(of_profile(&profile("theirs"), &providers).unwrap_err().reason, BAD_PROFILE);
    }
}
