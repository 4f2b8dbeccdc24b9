//! Logs at startup which features are off because a permission or an APIService is missing.

use berth_api::aggregated;
use berth_api::config::Settings;
use berth_install::permissions::optional_permissions;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

pub(super) async fn report_missing(client: Client, settings: Settings) -> kube::Result<()> {
    for need in optional_permissions(&settings) {
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(need.attributes.clone()), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
        if answer.status.is_some_and(|status| !status.allowed) {
            tracing::warn!("{}", need.missing_message());
        }
    }
    let groups = client.list_api_groups().await?.groups;
    let is_registered = |name| groups.iter().any(|group| group.name == name);
    if is_registered(aggregated::VISIBILITY_GROUP) && !is_registered(aggregated::GROUP) {
        tracing::warn!(
            "The API {} is not registered, so berth why, queue, top and the dashboard are off; apply the output of \
             berth manifests --additions",
            aggregated::GROUP
        );
    }
    Ok(())
}
