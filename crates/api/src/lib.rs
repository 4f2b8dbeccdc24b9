//! The Kueue API as Berth serves it. Nothing here touches the network or reads the clock.

pub mod admission;
pub mod amounts;
pub mod catalog;
pub mod config;
pub mod conversion;
pub mod crd;
pub mod digest;
pub mod documents;
pub mod duration;
pub mod jobs;
pub mod keys;
pub mod manifests;
pub mod names;
mod pod;
pub mod problem;
pub mod quantity;
pub mod resources;
pub mod selector;
pub mod words;
