//! What any controller needs, whatever it controls: a client, leader election, certificates and an HTTPS server.

pub(crate) mod calls;
pub mod certificates;
pub mod client;
pub mod https;
pub mod lease;
pub mod tls;
