//! The files and flags of etcd and the Kubernetes servers.

use std::path::Path;

use crate::{
    Result,
    pki::{Authority, new_key, save},
};

/// The node lifecycle controller is left out, so that Nodes stay Ready without a heartbeat.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,\
                           namespace,podgc,replicaset,resourceclaim-controller,resourcequota,serviceaccount,\
                           serviceaccount-token,statefulset,ttl-after-finished";

/// Every user of the machine can reach etcd's two ports, so both require a certificate that only the API server has.
pub(crate) fn etcd_flags(folder: &Path, client_port: u16, peer_port: u16) -> Vec<String> {
    let mut flags = vec![
        format!("--data-dir={}/etcd", folder.display()),
        format!("--listen-client-urls=https://127.0.0.1:{client_port}"),
        format!("--advertise-client-urls=https://127.0.0.1:{client_port}"),
        format!("--listen-peer-urls=https://127.0.0.1:{peer_port}"),
        format!("--initial-advertise-peer-urls=https://127.0.0.1:{peer_port}"),
        format!("--initial-cluster=default=https://127.0.0.1:{peer_port}"),
        "--enable-grpc-gateway=false".to_owned(),
    ];
    for prefix in ["--", "--peer-"] {
        let files = [("cert-file", "etcd.crt"), ("key-file", "etcd.key"), ("trusted-ca-file", "etcd-ca.crt")];
        flags.extend(files.map(|(flag, file)| format!("{prefix}{flag}={}", folder.join(file).display())));
        flags.push(format!("{prefix}client-cert-auth"));
    }
    flags
}

/// Writes the files that etcd and its client need.
pub(crate) fn save_etcd_keys(folder: &Path) -> Result<()> {
    let authority = Authority::new("berth-sandbox-etcd")?;
    save(&folder.join("etcd-ca.crt"), &authority.pem())?;
    authority.loopback_server()?.save(folder, "etcd")?;
    authority.client("kube-apiserver", None)?.save(folder, "etcd-client")
}

/// Writes the files that [`api_server_flags`] names.
pub(crate) fn save_api_server_keys(folder: &Path, authority: &Authority) -> Result<()> {
    save(&folder.join("ca.crt"), &authority.pem())?;
    authority.loopback_server()?.save(folder, "apiserver")?;

    let proxy_authority = Authority::new("berth-sandbox-front-proxy")?;
    save(&folder.join("front-proxy-ca.crt"), &proxy_authority.pem())?;
    proxy_authority.client("front-proxy", None)?.save(folder, "front-proxy")?;

    let token_signer = new_key()?;
    save(&folder.join("tokens.key"), &token_signer.serialize_pem())?;
    save(&folder.join("tokens.pub"), &token_signer.public_key_pem())
}

pub(crate) fn api_server_flags(folder: &Path, port: u16, etcd_port: u16) -> Vec<String> {
    let files = [
        ("tls-cert-file", "apiserver.crt"),
        ("tls-private-key-file", "apiserver.key"),
        ("client-ca-file", "ca.crt"),
        ("service-account-key-file", "tokens.pub"),
        ("service-account-signing-key-file", "tokens.key"),
        ("requestheader-client-ca-file", "front-proxy-ca.crt"),
        ("proxy-client-cert-file", "front-proxy.crt"),
        ("proxy-client-key-file", "front-proxy.key"),
        ("etcd-cafile", "etcd-ca.crt"),
        ("etcd-certfile", "etcd-client.crt"),
        ("etcd-keyfile", "etcd-client.key"),
    ];
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // Endpoints may not be loopback addresses.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://localhost",
        "--requestheader-allowed-names=front-proxy",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        // Pods need not wait for their namespace's service account, and nothing would remove a new Node's not-ready
        // taint.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ];
    let mut flags = vec![format!("--secure-port={port}"), format!("--etcd-servers=https://127.0.0.1:{etcd_port}")];
    flags.extend(files.map(|(flag, file)| format!("--{flag}={}", folder.join(file).display())));
    flags.extend(fixed.map(String::from));
    flags
}

pub(crate) fn controller_manager_flags(kubeconfig: &Path) -> Vec<String> {
    let mut flags = client_flags(kubeconfig);
    flags.push(format!("--controllers={CONTROLLERS}"));
    flags.push(format!("--service-account-private-key-file={}", kubeconfig.with_file_name("tokens.key").display()));
    flags
}

/// The flags of kube-scheduler and kube-controller-manager: no leader election, no port, and a high rate limit.
pub(crate) fn client_flags(kubeconfig: &Path) -> Vec<String> {
    let fixed = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000"];
    let mut flags = vec![format!("--kubeconfig={}", kubeconfig.display())];
    flags.extend(fixed.map(String::from));
    flags
}
