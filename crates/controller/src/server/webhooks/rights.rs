//! What the sender of an admission request may do. The API server's answers are kept for a short while.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use berth_api::user::MASTERS;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use rustc_hash::FxHashMap;

use super::cache::LOOKUP_TIMEOUT;
use crate::client::with_timeout;

const MAX_ANSWERS: usize = 4096;
const YES_LASTS: Duration = Duration::from_secs(60);
const NO_LASTS: Duration = Duration::from_secs(2);

/// By the JSON of the question, each answer and until when it holds.
#[derive(Default)]
pub(super) struct Rights(Mutex<FxHashMap<String, (bool, Instant)>>);

pub(super) fn is_master(sender: &UserInfo) -> bool {
    sender.groups.iter().flatten().any(|group| group == MASTERS)
}

impl Rights {
    pub(super) async fn allow(
        &self,
        client: &Client,
        sender: &UserInfo,
        action: ResourceAttributes,
    ) -> Result<bool, String> {
        if is_master(sender) {
            return Ok(true);
        }
        let UserInfo { username: user, uid, groups, extra } = sender.clone();
        let spec = SubjectAccessReviewSpec {
            user,
            uid,
            groups,
            extra,
            resource_attributes: Some(action),
            non_resource_attributes: None,
        };
        let (question, answers) =
            (serde_json::json!(spec).to_string(), || self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(&(is_allowed, _)) = answers().get(&question).filter(|(_, until)| Instant::now() < *until) {
            return Ok(is_allowed);
        }
        let asking = async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            match Api::all(client.clone()).create(&PostParams::default(), &review).await {
                // Berth runs without the right to ask, and warns of that when it starts.
                Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(false),
                answer => answer.map(|answer| answer.status.is_some_and(|status| status.allowed)),
            }
        };
        let is_allowed =
            with_timeout(LOOKUP_TIMEOUT, asking).await.map_err(|why| format!("cannot check your rights: {why}"))?;
        let mut answers = answers();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(question, (is_allowed, Instant::now() + if is_allowed { YES_LASTS } else { NO_LASTS }));
        Ok(is_allowed)
    }
}
