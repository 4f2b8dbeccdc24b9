//! The settings of the process: its listening addresses, its lease, its certificate and its client's rate limit.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::section::{Section, Version};
use super::{FeatureGates, Gate};
use crate::{duration, names};

/// Where a server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address without brackets. Empty means every interface, IPv4 and IPv6.
    pub host: String,
    pub port: u16,
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthProbes {
    pub address: Option<Address>,
    /// Both paths begin with a slash.
    pub liveness_path: String,
    pub readiness_path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    pub address: Address,
    /// Holds `tls.crt` and `tls.key`.
    pub cert_dir: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderElection {
    pub lease_name: String,
    pub lease_namespace: String,
    pub lease_duration: Duration,
    /// Shorter than `lease_duration`.
    pub renew_deadline: Duration,
    /// Shorter than `renew_deadline`, and not zero.
    pub retry_period: Duration,
    /// Whether the Configuration sets any of the three durations.
    pub has_given_durations: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertManagement {
    pub service_name: String,
    pub secret_name: String,
}

impl CertManagement {
    /// The possible names of the mutating and of the validating webhook configuration. Kueue's chart gives them the
    /// same prefix as the Service.
    pub fn webhook_configurations(&self) -> [Vec<String>; 2] {
        let prefix = self.service_name.strip_suffix("-webhook-service").unwrap_or(&self.service_name);
        let prefixes = std::collections::BTreeSet::from([prefix, "kueue"]);
        let names = |stage| prefixes.iter().map(|prefix| format!("{prefix}-{stage}-webhook-configuration")).collect();
        ["mutating", "validating"].map(names)
    }
}

impl Default for CertManagement {
    fn default() -> Self {
        Self { service_name: crate::config::WEBHOOK_SERVICE.into(), secret_name: "kueue-webhook-server-cert".into() }
    }
}

/// Both numbers are above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub qps: f64,
    pub burst: u32,
}

/// Reads `host:port`. The value `"0"` switches the server off.
pub(super) fn bind_address(section: &mut Section<'_>, key: &'static str, default_port: u16) -> Option<Address> {
    let default = Some(Address { host: String::new(), port: default_port });
    let address = section.parsed(key, |text: String| match text.as_str() {
        "" => Ok(default.clone()),
        "0" => Ok(None),
        _ => host_and_port(&text).map(Some).ok_or(format!(
            "is not an address; write :{default_port} or 127.0.0.1:{default_port}, or \"0\" for no server"
        )),
    });
    address.unwrap_or(default)
}

fn host_and_port(text: &str) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None if host.contains(':') => return None,
        None => host,
    };
    Some(Address { host: is_host(host).then(|| host.to_owned())?, port: port.parse().ok()? })
}

fn is_host(host: &str) -> bool {
    host.is_empty() || host.parse::<IpAddr>().is_ok() || names::dns_subdomain(&host.to_ascii_lowercase()).is_ok()
}

fn port(section: &mut Section<'_>, key: &'static str, min: u16) -> Option<u16> {
    let in_range = |port: i64| u16::try_from(port).ok().filter(|&port| port >= min);
    section.parsed(key, |port| in_range(port).ok_or("is not a port; write a number from 1 to 65535"))
}

pub(super) fn health(section: &mut Section<'_>) -> HealthProbes {
    let mut path =
        |key, default: &str| format!("/{}", section.text(key).as_deref().unwrap_or(default).trim_start_matches('/'));
    HealthProbes {
        liveness_path: path("livenessEndpointName", "healthz"),
        readiness_path: path("readinessEndpointName", "readyz"),
        address: bind_address(section, "healthProbeBindAddress", 8081),
    }
}

pub(super) fn webhook(section: &mut Section<'_>) -> Webhook {
    let host = section.parsed("host", |host: String| {
        is_host(&host).then_some(host).ok_or("must be an IP address or a host name, without a port")
    });
    let port = port(section, "port", 0).filter(|&port| port != 0);
    Webhook {
        address: Address { host: host.unwrap_or_default(), port: port.unwrap_or(9443) },
        cert_dir: section.text("certDir").unwrap_or_else(|| "/tmp/k8s-webhook-server/serving-certs".into()).into(),
    }
}

pub(super) fn visibility(root: &mut Section<'_>, gates: &FeatureGates) -> Option<Address> {
    let enabled = gates.enabled(Gate::VisibilityOnDemand);
    let mut address = Address { host: String::new(), port: 8082 };
    if root.only_in_v1beta2("visibilityServer") {
        root.optional("visibilityServer", |section| {
            let ip = |text: String| text.parse::<IpAddr>().map(|_| text).map_err(|_| "must be an IP address");
            address.host = section.parsed("bindAddress", ip).unwrap_or_default();
            address.port = port(section, "bindPort", 1).unwrap_or(address.port);
        });
    }
    enabled.then_some(address)
}

pub(super) fn election(section: &mut Section<'_>, namespace: &str) -> Option<LeaderElection> {
    section.is_enabled = section.get("leaderElect").unwrap_or(true);
    section
        .parsed("resourceLock", |lock: String| matches!(&*lock, "" | "leases").then_some(()).ok_or("must be leases"));
    let mut name = |key, check: fn(&str) -> Result<(), &'static str>, default: &str| {
        let name =
            section.parsed(key, |name: String| if name.is_empty() { Ok(name) } else { check(&name).map(|()| name) });
        name.filter(|name| !name.is_empty()).unwrap_or_else(|| default.to_owned())
    };
    let lease_name = name("resourceName", names::dns_subdomain, super::LEASE_NAME);
    let lease_namespace = name("resourceNamespace", names::dns_label, namespace);
    let given = ["leaseDuration", "renewDeadline", "retryPeriod"]
        .map(|key| section.duration(key).filter(|duration| !duration.is_zero()));
    let [lease_duration, renew_deadline, retry_period] = given;
    let election = LeaderElection {
        lease_name,
        lease_namespace,
        lease_duration: lease_duration.unwrap_or(Duration::from_secs(15)),
        renew_deadline: renew_deadline.unwrap_or(Duration::from_secs(10)),
        retry_period: retry_period.unwrap_or(Duration::from_secs(2)),
        has_given_durations: given.iter().any(Option::is_some),
    };
    let deadline = duration::format(election.renew_deadline);
    if election.renew_deadline >= election.lease_duration {
        let lease = duration::format(election.lease_duration);
        section.invalid("renewDeadline", &deadline, format_args!("must be shorter than leaseDuration ({lease})"));
    }
    if election.renew_deadline <= election.retry_period * 6 / 5 {
        let retry = duration::format(election.retry_period);
        section.invalid("renewDeadline", &deadline, format_args!("must be over 1.2 times retryPeriod ({retry})"));
    }
    section.is_enabled.then_some(election)
}

pub(super) fn cert_management(section: &mut Section<'_>) -> Option<CertManagement> {
    section.is_enabled = section.get("enable").unwrap_or(true);
    let service_name = section.parsed("webhookServiceName", |name: String| {
        names::dns_label(&name)?;
        name.starts_with(|c: char| c.is_ascii_lowercase()).then_some(name).ok_or("must begin with a letter")
    });
    let secret_name = section.parsed("webhookSecretName", |name: String| names::dns_subdomain(&name).map(|()| name));
    let default = CertManagement::default();
    section.is_enabled.then(|| CertManagement {
        service_name: service_name.unwrap_or(default.service_name),
        secret_name: secret_name.unwrap_or(default.secret_name),
    })
}

pub(super) fn rate_limit(section: &mut Section<'_>) -> Option<RateLimit> {
    let non_zero = |qps: f64| (qps != 0.0).then_some(qps).ok_or("would stop every request; write -1 for no limit");
    let qps = section.parsed("qps", non_zero).unwrap_or(300.0);
    section.is_enabled = qps > 0.0;
    let burst = section.count("burst", 1).unwrap_or(500);
    section.is_enabled.then_some(RateLimit { qps, burst })
}

/// Validates the keys that tune parts of Kueue which Berth has no counterpart to.
pub(super) fn check_unused(root: &mut Section<'_>) {
    if root.text("pprofBindAddress").is_some_and(|address| address != "0") {
        root.warn("pprofBindAddress is not supported: no profiles are served");
    }
    root.section("controller", |section| {
        let _: Vec<_> = section.entries("groupKindConcurrency", Ok::<i64, &str>);
        section.get::<i64>("cacheSyncTimeout");
    });
    if root.only_in(Version::V1beta1, "queueVisibility", "remove it") {
        root.optional("queueVisibility", |section| {
            section.section("clusterQueues", |queues| queues.get::<i32>("maxCount"));
            section.get::<i32>("updateIntervalSeconds");
            section.warn("queueVisibility has no effect, as in Kueue; remove it");
        });
    }
}
