use std::{fs, future::pending, net::SocketAddr, os::unix::fs::symlink, path::Path, sync::Arc};

use axum::Router;
use berth_api::config::{Settings, Tls, TlsVersion};
use berth_controller::runtime::certificates::from_files;
use berth_controller::server::{certificate::ServingCertificate, https::HttpsServer, tls::crypto_provider};
use bytes::Bytes;
use http_body_util::Empty;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{
    ClientConfig, RootCertStore, SupportedProtocolVersion,
    pki_types::{CertificateDer, pem::PemObject},
    version::{TLS12, TLS13},
};
use tokio::sync::Notify;

use crate::eventually;

pub(crate) async fn bind(certificate: ServingCertificate, options: &Tls) -> HttpsServer {
    HttpsServer::bind("127.0.0.1", 0, options, certificate).await.unwrap()
}

/// Whether a new connection that trusts only `bundle` gets a reply.
pub(crate) async fn answers(address: SocketAddr, bundle: &[u8], version: &'static SupportedProtocolVersion) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    let tls = ClientConfig::builder_with_provider(Arc::new(crypto_provider()))
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().build();
    let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector);
    client.get(format!("https://{address}/").parse().unwrap()).await.is_ok()
}

/// Writes a new self-signed pair, as a Windows editor would save it, and returns the certificate.
fn write_pair(folder: &Path) -> Vec<u8> {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::create_dir_all(folder).unwrap();
    for (name, pem) in [("tls.crt", pair.cert.pem()), ("tls.key", pair.signing_key.serialize_pem())] {
        fs::write(folder.join(name), format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
    }
    pair.cert.pem().into_bytes()
}

async fn serve_files(folder: &Path, options: &Tls) -> SocketAddr {
    let server = bind(from_files(folder).await.unwrap(), options).await;
    let address = server.address();
    tokio::spawn(server.serve(Router::new(), pending()));
    address
}

#[tokio::test]
async fn a_swapped_link_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let (old, new) = (write_pair(&path("old")), write_pair(&path("new")));
    symlink("old", path("data")).unwrap();
    let address = serve_files(&path("data"), &Settings::default().tls).await;
    assert!(answers(address, &old, &TLS12).await);

    symlink("new", path("next")).unwrap();
    fs::rename(path("next"), path("data")).unwrap();
    eventually("the new certificate is served", async || answers(address, &new, &TLS13).await).await;
}

#[tokio::test]
async fn half_of_a_new_pair_is_not_served() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let (old, new) = (write_pair(&path("live")), write_pair(&path("new")));
    let address = serve_files(&path("live"), &Settings::default().tls).await;

    // A second server starts polling later. Once it has reloaded, the first has polled too.
    write_pair(&path("witness"));
    let witness = serve_files(&path("witness"), &Settings::default().tls).await;
    fs::copy(path("new/tls.crt"), path("live/tls.crt")).unwrap();
    let renewed = write_pair(&path("witness"));
    eventually("the witness has looked", async || answers(witness, &renewed, &TLS13).await).await;
    assert!(answers(address, &old, &TLS13).await);

    fs::copy(path("new/tls.key"), path("live/tls.key")).unwrap();
    eventually("the whole pair is served", async || answers(address, &new, &TLS13).await).await;
}

#[tokio::test]
async fn the_minimum_version_is_enforced() {
    let folder = tempfile::tempdir().unwrap();
    let certificate = write_pair(folder.path());
    let address = serve_files(folder.path(), &Tls { min_version: TlsVersion::Tls13, ..Settings::default().tls }).await;
    assert!(answers(address, &certificate, &TLS13).await);
    assert!(!answers(address, &certificate, &TLS12).await);
}

#[tokio::test]
async fn a_request_under_way_is_answered_at_shutdown() {
    let folder = tempfile::tempdir().unwrap();
    let certificate = write_pair(folder.path());
    let server = bind(from_files(folder.path()).await.unwrap(), &Settings::default().tls).await;
    let (address, arrived) = (server.address(), Arc::new(Notify::new()));
    let signal = arrived.clone();
    let router = Router::new().fallback(async move || {
        signal.notify_one();
        while tokio::net::TcpStream::connect(address).await.is_ok() {
            tokio::task::yield_now().await;
        }
    });
    let (served, answered) =
        tokio::join!(server.serve(router, arrived.notified()), answers(address, &certificate, &TLS13));
    served.unwrap();
    assert!(answered);
}

#[tokio::test]
async fn errors_name_the_missing_file_and_the_busy_address() {
    let folder = tempfile::tempdir().unwrap();
    let error = from_files(folder.path()).await.unwrap_err().to_string();
    assert!(error.contains(folder.path().join("tls.crt").to_str().unwrap()), "{error}");

    write_pair(folder.path());
    let address = serve_files(folder.path(), &Settings::default().tls).await;
    let certificate = from_files(folder.path()).await.unwrap();
    let policy = Settings::default().tls;
    let error = HttpsServer::bind("127.0.0.1", address.port(), &policy, certificate).await.err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot listen on {address}")), "{error}");
}
