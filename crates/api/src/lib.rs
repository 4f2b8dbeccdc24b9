//! The Kueue API as Berth serves it. Nothing here touches the network or reads the clock.

pub mod admission;
pub mod advice;
pub mod amounts;
pub mod capacity;
pub mod catalog;
pub mod config;
pub mod conversion;
pub mod crd;
pub mod digest;
pub mod documents;
pub mod duration;
pub mod growth;
pub mod jobs;
pub mod keys;
pub mod manifests;
pub mod names;
pub mod node;
pub mod pod;
pub mod problem;
pub mod provisioning;
pub mod quantity;
pub mod ranks;
pub mod resources;
pub mod selector;
pub mod words;
