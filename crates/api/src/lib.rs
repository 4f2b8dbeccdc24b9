//! The Kueue API as Berth serves it: resource types, quantities, validation, conversion and the Configuration.
//!
//! Nothing here knows the engine, touches the network or reads the clock.

pub mod aggregated;
pub mod annotations;
pub mod budget;
pub mod by_resource;
pub mod capacity;
pub mod config;
pub mod conversion;
pub mod device_selector;
pub mod documents;
pub mod duration;
pub mod finding;
pub mod json;
pub mod keys;
pub mod names;
pub mod openapi;
pub mod paths;
pub mod problem;
pub mod quantity;
pub mod resources;
pub mod selector;
pub mod spelling;
pub mod user;
pub mod validation;
