//! Serves a router over TLS.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use axum_server::{
    Handle, Server,
    accept::{TcpConfigAcceptor, TcpKeepaliveConfig, TcpSocketConfig},
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use berth_api::config::{Address, Tls};
use rustls::{ServerConfig, server::NoClientAuth};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

use super::{
    certificate::ServingCertificate,
    tls::{AcceptAnyClient, server_config},
};

/// How long requests in flight get to finish at shutdown. The API server waits this long for a webhook.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
const BACKLOG: u32 = 1024;
const KEEPALIVE_PERIOD: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum HttpsError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("the tls settings cannot be used: {0}")]
    Tls(#[from] rustls::Error),
}

/// An empty `host` means every address, IPv4 and IPv6. As in Kueue, so do `0.0.0.0` and `::`.
fn is_every_address(host: &str) -> bool {
    host.is_empty() || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}

pub(super) async fn listen(host: &str, port: u16) -> Result<TcpListener, HttpsError> {
    let listener = if is_every_address(host) {
        match listen_on_both_families(port) {
            // The host has no IPv6.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
            }
            outcome => outcome,
        }
    } else {
        TcpListener::bind((host, port)).await
    };
    listener.map_err(|cause| HttpsError::Listen { address: format!("{host}:{port}"), cause })
}

fn listen_on_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v6()?;
    // Otherwise the host's `net.ipv6.bindv6only` decides.
    SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}

/// A bound port. Connections are queued from the moment of binding, and handshakes succeed once
/// [`ServingCertificate::is_ready`].
pub struct HttpsServer {
    listener: TcpListener,
    address: SocketAddr,
    config: RustlsConfig,
}

impl HttpsServer {
    pub async fn bind(host: &str, port: u16, tls: &Tls, certificate: ServingCertificate) -> Result<Self, HttpsError> {
        Self::bind_with(host, port, server_config(tls, Arc::new(certificate), Arc::new(NoClientAuth))?).await
    }

    /// Asks clients for a certificate and attaches it to each request. The router must verify it.
    pub(super) async fn bind_with_client_auth(
        address: &Address,
        tls: &Tls,
        certificate: ServingCertificate,
    ) -> Result<Self, HttpsError> {
        let config = server_config(tls, Arc::new(certificate), Arc::new(AcceptAnyClient::default()))?;
        Self::bind_with(&address.host, address.port, config).await
    }

    async fn bind_with(host: &str, port: u16, config: ServerConfig) -> Result<Self, HttpsError> {
        let config = RustlsConfig::from_config(Arc::new(config));
        let listener = listen(host, port).await?;
        let address =
            listener.local_addr().map_err(|cause| HttpsError::Listen { address: format!("{host}:{port}"), cause })?;
        Ok(Self { address, listener, config })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `shutdown` resolves and the requests in flight have been answered.
    pub async fn serve(self, router: Router, shutdown: impl Future<Output = ()>) -> Result<(), HttpsError> {
        let socket = TcpSocketConfig::new().nodelay(true).keepalive(TcpKeepaliveConfig::new().time(KEEPALIVE_PERIOD));
        let handle = Handle::<SocketAddr>::new();
        let server = Server::from_listener(self.listener)
            .acceptor(RustlsAcceptor::new(self.config).acceptor(TcpConfigAcceptor::new(socket)))
            .first_request_timeout(FIRST_REQUEST_TIMEOUT)
            .accept_error_handler(
                |peer: Option<&SocketAddr>, error| tracing::debug!(?peer, %error, "A connection failed"),
            )
            .handle(handle.clone());
        let mut serving = pin!(server.serve(router.into_make_service()));
        let outcome = tokio::select! {
            outcome = &mut serving => outcome,
            () = shutdown => {
                handle.graceful_shutdown(Some(SHUTDOWN_GRACE));
                serving.await
            }
        };
        outcome.map_err(|cause| HttpsError::Listen { address: self.address.to_string(), cause })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unspecified_address_of_either_family_stands_for_both() {
        let hosts = ["", "0.0.0.0", "::", "127.0.0.1", "::1", "localhost"];
        assert_eq!(hosts.map(super::is_every_address), [true, true, true, false, false, false]);
    }
}
