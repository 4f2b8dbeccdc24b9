//! Installing Berth, swapping it for Kueue and removing it. Nothing here touches the network.

pub mod crd;
pub mod manifests;
pub mod migration;
pub mod multikueue;
pub mod openshift;
pub mod other_controllers;
pub mod permissions;
pub mod swap;
pub mod uninstall;
