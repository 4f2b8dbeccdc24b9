//! Request-header authentication. The headers name the user, and are trusted only on a connection from the API server's
//! front proxy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio::sync::Mutex;

use crate::client::with_timeout;
use crate::server::auth::User;
use crate::server::error::ApiError;
use crate::server::tls::crypto_provider;

const AUTHENTICATED: &str = "system:authenticated";
const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
/// The ConfigMap is read again after this long, so that a rotation of the CA takes effect.
const CACHE_TTL: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(4);

struct ProxyConfig {
    verifier: Arc<dyn ClientCertVerifier>,
    /// The common names that the proxy's certificate may have. If empty, any name is allowed.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

/// The result of the last read of the ConfigMap, and when it expires.
type Cached = (Result<Arc<ProxyConfig>, String>, Instant);

#[derive(Default)]
pub(super) struct FrontProxy(Mutex<Option<Cached>>);

impl FrontProxy {
    pub(super) async fn identify(
        &self,
        client: &Client,
        chain: &[Vec<u8>],
        headers: &HeaderMap,
    ) -> Result<User, ApiError> {
        let unauthorized = || ApiError::new(StatusCode::UNAUTHORIZED, "ask through the Kubernetes API server");
        let chain = Vec::from_iter(chain.iter().map(|der| CertificateDer::from(&der[..])));
        let (leaf, intermediates) = chain.split_first().ok_or_else(unauthorized)?;
        let config = self.config(client).await.map_err(|why| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why))?;
        config.trusts(leaf, intermediates).then(|| config.user(headers)).flatten().ok_or_else(unauthorized)
    }

    async fn config(&self, client: &Client) -> Result<Arc<ProxyConfig>, String> {
        let mut cached = self.0.lock().await;
        if let Some((config, _)) = cached.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return config.clone();
        }
        let read = async {
            let config_maps = Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE);
            ProxyConfig::read(&with_timeout(TIMEOUT, config_maps.get(NAME)).await?.data.unwrap_or_default())
                .map(Arc::new)
        };
        let config = read.await.map_err(|why| format!("Berth cannot use ConfigMap {NAMESPACE}/{NAME}: {why}"));
        let lifetime =
            config.as_ref().inspect_err(|why| tracing::warn!("{why}")).map_or(Duration::from_secs(1), |_| CACHE_TTL);
        // If the read fails, for example because the API server is overloaded, the last configuration stays in use.
        let config = config.or_else(|why| cached.take().map_or(Err(why), |(last, _)| last));
        cached.insert((config, Instant::now() + lifetime)).0.clone()
    }
}

impl ProxyConfig {
    fn read(data: &BTreeMap<String, String>) -> Result<Self, String> {
        let bundle = data.get("requestheader-client-ca-file").ok_or("the API server has no front proxy set up")?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider().into()).build();
        let list = |name: &str| match data.get(&format!("requestheader-{name}")).filter(|text| !text.is_empty()) {
            Some(text) => serde_json::from_str::<Option<_>>(text)
                .map(Option::unwrap_or_default)
                .map_err(|error| format!("{name}: {error}")),
            None => Ok(Vec::new()),
        };
        Ok(Self {
            verifier: verifier.map_err(|error| error.to_string())?,
            allowed_names: list("allowed-names")?,
            user_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    /// The name is checked too, since the same CA may sign other clients, which must not impersonate users.
    fn trusts(&self, leaf: &CertificateDer, intermediates: &[CertificateDer]) -> bool {
        let is_named = || {
            let (_, certificate) = x509_parser::parse_x509_certificate(leaf).ok()?;
            let name = certificate.subject().iter_common_name().last()?.as_str().ok()?;
            Some(self.allowed_names.iter().any(|allowed| allowed == name))
        };
        self.verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok()
            && (self.allowed_names.is_empty() || is_named() == Some(true))
    }

    fn user(&self, headers: &HeaderMap) -> Option<User> {
        let text = |value: &http::HeaderValue| {
            String::from_utf8(value.as_bytes().to_vec()).ok().filter(|text| !text.is_empty())
        };
        let all =
            |names: &[String]| Vec::from_iter(names.iter().flat_map(|name| headers.get_all(name)).filter_map(text));
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in headers {
            let key =
                self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(&prefix.to_ascii_lowercase()));
            let Some(key) = key else { continue };
            extra.entry(percent_decode_str(key).decode_utf8_lossy().into_owned()).or_default().extend(text(value));
        }
        let (name, mut groups) = (all(&self.user_headers).into_iter().next()?, all(&self.group_headers));
        // Add `system:authenticated`, as Kubernetes' own servers do. The API server sends no groups when it fetches
        // discovery documents.
        let is_authentication_group =
            |group: &String| [AUTHENTICATED, "system:unauthenticated"].contains(&group.as_str());
        if name != "system:anonymous" && !groups.iter().any(is_authentication_group) {
            groups.push(AUTHENTICATED.to_owned());
        }
        Some(User {
            user: Some(name),
            uid: all(&self.uid_headers).into_iter().next(),
            groups: Some(groups),
            extra: Some(extra),
            ..User::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    fn named(name: &str) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    }

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = named("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    fn config(authority: &CertifiedIssuer<KeyPair>) -> ProxyConfig {
        let data = [
            ("client-ca-file", &*authority.pem()),
            ("allowed-names", r#"["proxy"]"#),
            ("username-headers", r#"["X-Remote-User"]"#),
            ("group-headers", r#"["X-Remote-Group"]"#),
            ("extra-headers-prefix", r#"["X-Remote-Extra-"]"#),
        ];
        ProxyConfig::read(&data.map(|(key, text)| (format!("requestheader-{key}"), text.to_owned())).into()).unwrap()
    }

    #[test]
    fn only_an_allowed_name_from_the_right_authority_is_trusted() {
        let (trusted, other) = (authority(), authority());
        let is_trusted = |name, issuer: &CertifiedIssuer<KeyPair>| {
            config(&trusted).trusts(named(name).signed_by(&KeyPair::generate().unwrap(), issuer).unwrap().der(), &[])
        };
        assert_eq!(
            [is_trusted("proxy", &trusted), is_trusted("kubelet", &trusted), is_trusted("proxy", &other)],
            [true, false, false]
        );
    }

    #[test]
    fn groups_and_scopes_reach_the_review() {
        let sent = [
            ("x-remote-user", "zoë"),
            ("x-remote-group", "a,b"),
            ("x-remote-group", "c"),
            ("x-remote-extra-example.com%2fscopes", "read"),
        ];
        let headers = sent
            .into_iter()
            .map(|(name, value)| (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap()));
        let user = serde_json::json!(config(&authority()).user(&HeaderMap::from_iter(headers)));
        assert_eq!(
            user,
            serde_json::json!({"user": "zoë", "groups": ["a,b", "c", "system:authenticated"], "extra": {"example.com/scopes": ["read"]}})
        );
        assert_eq!(config(&authority()).user(&HeaderMap::new()), None);
    }
}
