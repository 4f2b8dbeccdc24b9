//! Connects to the database that a file names.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Error;
use crate::server::tls::crypto_provider;

/// If this file is beside the URL, the server's certificate must come from one of its authorities.
const AUTHORITY_FILE: &str = "ca.crt";

/// None if the file does not exist.
async fn read(path: &Path) -> Result<Option<String>, Error> {
    match tokio::fs::read_to_string(path).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| Error::Settings(format!("cannot read {}: {error}", path.display()))),
    }
}

/// TLS is required for any host but this one, unless the URL turns it off. The certificate is always verified.
fn parse(text: &str) -> Result<Config, Error> {
    let url = text.trim_start_matches('\u{feff}').trim();
    let url = ["verify-full", "verify-ca"]
        .iter()
        .fold(url.to_owned(), |url, mode| url.replace(&format!("sslmode={mode}"), "sslmode=require"));
    // The cause is left out, since it may quote the password.
    let mut config: Config = url.parse().map_err(|_| {
        Error::Settings(
            "its URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or has an unknown parameter"
                .to_owned(),
        )
    })?;
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    };
    let is_remote = !config.get_hosts().iter().all(is_local) || !config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    if config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(if is_remote { SslMode::Require } else { SslMode::Disable });
    }
    config.application_name("berth");
    Ok(config)
}

async fn tls(url_file: &Path) -> Result<MakeRustlsConnect, Error> {
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(match read(&url_file.with_file_name(AUTHORITY_FILE)).await? {
        Some(text) => CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| Error::Settings(error.to_string()))?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(authorities).with_no_client_auth()))
}

/// None if there is no file, or it is empty.
pub(super) async fn read_url(url_file: &Path) -> Result<Option<String>, Error> {
    Ok(read(url_file).await?.filter(|text| !text.trim().is_empty()))
}

/// The file is read each time, so that a new Secret needs no restart. Returns its text too.
pub(super) async fn connect(url_file: &Path) -> Result<Option<(Client, String)>, Error> {
    let Some(text) = read_url(url_file).await? else { return Ok(None) };
    let (client, connection) = parse(&text)?.connect(tls(url_file).await?).await?;
    // The client reports the errors of its connection, which ends when the client is dropped.
    tokio::spawn(connection);
    Ok(Some((client, text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_this_host_only_under_tls_unless_that_is_turned_off() {
        let urls = [
            "db.example/berth",
            "db.example/berth?sslmode=verify-full",
            "db.example/berth?sslmode=disable",
            "127.0.0.1/berth",
        ];
        let modes =
            urls.map(|rest| parse(&format!("\u{feff}postgresql://berth:secret@{rest}\r\n")).unwrap().get_ssl_mode());
        assert_eq!(modes, [SslMode::Require, SslMode::Require, SslMode::Disable, SslMode::Disable]);
        assert!(!parse("postgresql://berth:secret@db?secret=1").unwrap_err().to_string().contains("secret"));
    }
}
