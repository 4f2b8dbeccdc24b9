//! What Berth tells people: messages, explanations, plans and the JSON of each report. Nothing here touches the network.

pub mod advice;
pub mod alternatives;
pub mod answers;
pub mod diagnosis;
pub mod messages;
pub mod plan;
pub mod pod_diagnosis;
