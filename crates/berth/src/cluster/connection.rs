//! kubectl's flags that say which cluster to talk to, and as whom.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use berth_api::{duration, names};
use kube::Config;
use kube::config::{AuthInfo, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext};

use crate::cluster::client::ApiClient;
use crate::output::escape;

/// The name of the context, cluster and user in the kubeconfig that is merged from the file and the flags.
const SELECTED: &str = "chosen";

#[derive(clap::Args, Default)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Connection {
    /// Only this namespace
    #[arg(short, long, value_parser = |name: &str| names::dns_label(name).map(|()| name.to_owned()))]
    pub(crate) namespace: Option<String>,
    /// How to reach the cluster [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig's cluster, in place of the context's
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    cluster: Option<String>,
    /// The kubeconfig's user, in place of the context's
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, value_name = "URL", hide_short_help = true)]
    server: Option<String>,
    /// A bearer token
    #[arg(long, hide_short_help = true)]
    token: Option<String>,
    /// Act as this user or service account
    #[arg(long = "as", value_name = "USER", hide_short_help = true)]
    as_user: Option<String>,
    /// Act as a member of this group; may be repeated
    #[arg(long, value_name = "GROUP", hide_short_help = true)]
    as_group: Vec<String>,
    /// Act with this UID
    #[arg(long, value_name = "UID", hide_short_help = true)]
    as_uid: Option<String>,
    /// The CA that signed the server's certificate
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    certificate_authority: Option<String>,
    /// Your certificate
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    client_certificate: Option<String>,
    /// Your certificate's key
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    client_key: Option<String>,
    /// Trust any server, which is unsafe
    #[arg(long, conflicts_with = "certificate_authority", hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// The name that the server's certificate must have
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    tls_server_name: Option<String>,
    /// How long one request may take; 0 means no limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout, hide_short_help = true)]
    request_timeout: Duration,
    // Accepted and ignored, because scripts pass them. Berth has no cache, no compression and no request log.
    #[arg(long, hide = true)]
    cache_dir: Option<PathBuf>,
    #[arg(long, hide = true)]
    disable_compression: bool,
    #[arg(long, hide = true)]
    match_server_version: bool,
    #[arg(short = 'v', long = "v", hide = true)]
    verbosity: Option<u8>,
}

/// As in kubectl, a bare number counts seconds.
fn timeout(text: &str) -> Result<Duration, duration::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| duration::parse(text))
}

impl Connection {
    /// Builds a client. No request is sent yet.
    pub(crate) fn open(&self) -> anyhow::Result<ApiClient> {
        self.open_with(|_| {})
    }

    /// Another cluster, from the same kubeconfig unless another is named.
    pub(crate) fn other(&self, kubeconfig: Option<&PathBuf>, context: Option<&String>) -> Self {
        let kubeconfig = kubeconfig.or(self.kubeconfig.as_ref()).cloned();
        Self { kubeconfig, context: context.cloned(), request_timeout: self.request_timeout, ..Self::default() }
    }

    /// Builds a client for the same server that sends no credentials of its own.
    pub(crate) fn open_without_credentials(&self) -> anyhow::Result<ApiClient> {
        self.open_with(|config| config.auth_info = AuthInfo::default())
    }

    fn open_with(&self, change: impl FnOnce(&mut Config)) -> anyhow::Result<ApiClient> {
        let mut config = self.config().map_err(|error| anyhow!(escape(&format!("{error:#}"))))?;
        change(&mut config);
        ApiClient::new(config, if self.request_timeout.is_zero() { Duration::MAX } else { self.request_timeout })
    }

    pub(crate) fn config(&self) -> anyhow::Result<Config> {
        let name = self.kubeconfig.as_ref().map_or("of this user".to_owned(), |path| path.display().to_string());
        let unusable = |cause: String| anyhow!("cannot use the kubeconfig {name}: {cause}");
        let file = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(KubeconfigError::FindPath) => Kubeconfig::default(),
            Err(KubeconfigError::ReadConfig(error, path)) if self.kubeconfig.is_none() => {
                ensure!(error.kind() == std::io::ErrorKind::NotFound, "cannot read {}: {error}", path.display());
                existing_kubeconfigs().map_err(|error| unusable(first_line(&error)))?
            }
            file => file.map_err(|error| unusable(first_line(&error)))?,
        };
        let mut config = match self.select_context(file).map_err(|error| unusable(error.to_string()))? {
            Some(chosen) => Config::try_from(chosen).map_err(|error| unusable(first_line(&error)))?,
            None if self.kubeconfig.is_some() => bail!("the kubeconfig {name} has no current cluster; pass --context"),
            None => Config::incluster().ok().context("found no cluster; set KUBECONFIG, or pass --kubeconfig")?,
        };
        self.apply_credentials(&mut config)?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        let namespace = &config.default_namespace;
        names::dns_label(namespace).map_err(|rule| anyhow!("the context's namespace {namespace:?} {rule}"))?;
        let host = config.cluster_url.host().filter(|_| config.cluster_url.scheme().is_some());
        let host = host.with_context(|| format!("the server {} is not like https://HOST:PORT", config.cluster_url))?;
        // As in kubectl, a proxy from the environment is not used for a server on this machine.
        let is_local =
            host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_inherited = |proxy: &http::Uri| {
            ["HTTPS_PROXY", "https_proxy"]
                .into_iter()
                .flat_map(std::env::var)
                .any(|url| url.parse().is_ok_and(|url: http::Uri| url == *proxy))
        };
        config.proxy_url.take_if(|proxy| is_local && is_inherited(proxy));
        Ok(config)
    }

    /// Returns a kubeconfig with only the selected context, and the server flags applied. None if no server is named.
    fn select_context(&self, file: Kubeconfig) -> anyhow::Result<Option<Kubeconfig>> {
        let current = flag_or(&self.context, file.current_context);
        let mut context = pick("context", current, file.contexts.into_iter().map(|named| (named.name, named.context)))?;
        let name = flag_or(&self.cluster, Some(context.cluster));
        let mut cluster = pick("cluster", name, file.clusters.into_iter().map(|named| (named.name, named.cluster)))?;
        let name = flag_or(&self.user, context.user);
        let user = pick("user", name, file.auth_infos.into_iter().map(|named| (named.name, named.auth_info)))?;
        let Some(server) = flag_or(&self.server, cluster.server) else { return Ok(None) };
        cluster.server = Some(if server.contains("://") { server } else { format!("https://{server}") });
        cluster.tls_server_name = flag_or(&self.tls_server_name, cluster.tls_server_name);
        if self.insecure_skip_tls_verify || self.certificate_authority.is_some() {
            cluster.insecure_skip_tls_verify = Some(self.insecure_skip_tls_verify);
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
        }
        (context.cluster, context.user) = (SELECTED.into(), Some(SELECTED.into()));
        context.namespace.take_if(|namespace| namespace.is_empty());
        Ok(Some(Kubeconfig {
            current_context: Some(SELECTED.into()),
            contexts: vec![NamedContext { name: SELECTED.into(), context: Some(context), ..Default::default() }],
            clusters: vec![NamedCluster { name: SELECTED.into(), cluster: Some(cluster), ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: SELECTED.into(), auth_info: Some(user), ..Default::default() }],
            ..Kubeconfig::default()
        }))
    }

    fn apply_credentials(&self, Config { auth_info: user, .. }: &mut Config) -> anyhow::Result<()> {
        if let Some(token) = self.token.as_deref().filter(|token| !token.is_empty()) {
            // Any other credential in the kubeconfig would take precedence over the token.
            (user.token_file, user.exec, user.auth_provider, user.username) = (None, None, None, None);
            user.token = Some(token.into());
        }
        // kube would send a token file's trailing line break as part of the token, so such a file is read here. Other
        // token files are left to kube, which reads them again when they are rotated.
        let stored = user.token_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
        if let Some(token) = stored.filter(|token| token.trim() != token && user.token.is_none()) {
            (user.token, user.token_file) = (Some(token.trim().into()), None);
        }
        // kube panics on a token that is not a valid header value. The token can be read only by serializing it.
        let is_header = |token: &str| http::HeaderValue::from_str(token).is_ok();
        let is_usable = serde_json::to_value(&*user)?["token"].as_str().is_none_or(is_header);
        ensure!(is_usable, "the token has a line break or another control character; remove it");
        if let Some(path) = &self.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(path.clone()), None);
        }
        if let Some(path) = &self.client_key {
            (user.client_key, user.client_key_data) = (Some(path.clone()), None);
        }
        user.impersonate = flag_or(&self.as_user, user.impersonate.take());
        user.impersonate_uid = flag_or(&self.as_uid, user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
        let needs_user = self.as_uid.is_some() || !self.as_group.is_empty();
        ensure!(user.impersonate.is_some() || !needs_user, "--as-group and --as-uid need a user; add --as");
        Ok(())
    }
}

/// The flag if it is given, or else the kubeconfig's value. As in kubectl, an empty value counts as absent.
fn flag_or(flag: &Option<String>, stored: Option<String>) -> Option<String> {
    flag.clone().into_iter().chain(stored).find(|text| !text.is_empty())
}

/// kubectl skips the files in `$KUBECONFIG` that are missing, and kube does not.
fn existing_kubeconfigs() -> Result<Kubeconfig, KubeconfigError> {
    std::env::split_paths(&std::env::var_os("KUBECONFIG").unwrap_or_default())
        .filter(|path| path.exists())
        .try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))
}

/// Only the first line is shown, since the rest of the error quotes the file and its secrets.
fn first_line(error: &KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn pick<T: Default>(
    kind: &str,
    name: Option<String>,
    mut entries: impl Iterator<Item = (String, Option<T>)>,
) -> anyhow::Result<T> {
    let Some(name) = name else { return Ok(T::default()) };
    let found = entries.find(|(entry_name, _)| *entry_name == name).map(|(_, entry)| entry.unwrap_or_default());
    found.with_context(|| format!("it has no {kind} {name:?}; kubectl config get-{kind}s lists them"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        connection: Connection,
    }

    fn config(flags: &str) -> Result<Config, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "
current-context: a
contexts: [{name: a, context: {cluster: a, user: a, namespace: nlp}}, {name: b, context: {cluster: b, namespace: ../x}}]
clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}, {name: b, cluster: {server: 'https://127.0.0.1:2'}}]
users: [{name: a, user: {tokenFile: /token}}]";
        std::fs::write(&file, text).unwrap();
        let words = ["berth", "--kubeconfig", file.path().to_str().unwrap()].into_iter().chain(flags.split(' '));
        Flags::parse_from(words).connection.config().map_err(|error| error.to_string())
    }

    #[test]
    fn flags_win_over_the_kubeconfig() {
        let merged = config("--cluster b --token t --as ada --as-group x --as-group y").unwrap();
        assert_eq!((merged.cluster_url.port_u16(), &*merged.default_namespace), (Some(2), "nlp"));
        assert_eq!((merged.auth_info.token_file, merged.auth_info.impersonate_groups.unwrap().len()), (None, 2));
        let merged = config("--context b -n cv -s 127.0.0.1:3").unwrap();
        assert_eq!((&*merged.cluster_url.to_string(), &*merged.default_namespace), ("https://127.0.0.1:3/", "cv"));
    }

    #[test]
    fn what_cannot_be_sent_is_refused() {
        for (flags, words) in [
            ("--user nobody", "no user \"nobody\""),
            ("--context b", "namespace \"../x\""),
            ("--token a\nb", "line break"),
            ("--as-group x", "add --as"),
        ] {
            assert!(config(flags).unwrap_err().contains(words), "{flags}");
        }
    }
}
