//! A real Kubernetes control plane on loopback, with simulated nodes.
//!
//! [`Sandbox::start`] runs etcd and kube-apiserver. Then, as needed and in this order: [`Sandbox::install`]
//! manifests, [`Sandbox::run_controller`] for them, [`Sandbox::start_controllers`] and [`Sandbox::add_nodes`].

mod binaries;
mod control_plane;
mod controller;
mod error;
mod install;
mod kubelet;
mod nodes;
mod pki;
mod ports;
mod process;
mod sandbox;
mod wait;

pub use binaries::binary;
pub use error::{Error, Result};
pub use install::Installation;
pub use kubelet::DurationParser;
pub use nodes::NodePool;
pub use process::Process;
pub use sandbox::Sandbox;
