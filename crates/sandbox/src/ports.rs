//! Reserves loopback ports for servers that have not started yet.

use std::{
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
};

use crate::{Error, Result};

/// Below the ephemeral range, so that no outgoing connection takes a port before its server has started.
const RANGE: Range<u16> = 10_000..32_000;

/// Loopback TCP ports that no other sandbox, in any process, will choose while this value lives.
#[derive(Default)]
pub(crate) struct Ports {
    /// Each TCP port is locked by binding the UDP port of the same number. That leaves the TCP port free for the
    /// server, and the kernel releases the lock however this process ends.
    locks: Vec<UdpSocket>,
}

impl Ports {
    pub(crate) fn reserve(&mut self) -> Result<u16> {
        let start = RandomState::new().hash_one(()) as usize % RANGE.len();
        for port in RANGE.cycle().skip(start).take(RANGE.len()) {
            let address = (Ipv4Addr::LOCALHOST, port);
            if let Ok(lock) = UdpSocket::bind(address)
                && TcpListener::bind(address).is_ok()
            {
                self.locks.push(lock);
                return Ok(port);
            }
        }
        Err(Error::NoFreePort)
    }
}
