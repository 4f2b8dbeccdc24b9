//! What Berth tells users: messages, explanations, plans and the JSON of each report. Nothing here uses the network.

pub mod alternatives;
pub mod answers;
pub mod diagnosis;
pub mod messages;
pub mod plan;
pub mod pod_diagnosis;
pub mod warnings;
