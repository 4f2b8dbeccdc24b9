//! The Kueue API as Berth serves it. Nothing here touches the network or reads the clock.

pub mod admission;
pub mod config;
pub mod conversion;
pub mod crd;
pub mod documents;
pub mod duration;
pub mod manifests;
pub mod names;
pub mod problem;
pub mod quantity;
pub mod resources;
pub mod selector;
