//! TokenReviews and SubjectAccessReviews.

use k8s_openapi::api::authentication::v1::{TokenReview, UserInfo};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec, SubjectAccessReview, SubjectAccessReviewSpec,
};
use serde_json::json;

use super::api_client::ApiClient;
use super::endpoint::ResourceEndpoint;
use super::error::ApiError;

fn build_attributes(verb: &str, endpoint: &ResourceEndpoint, name: &str) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(endpoint.group.clone()),
        resource: Some(endpoint.plural.clone()),
        namespace: endpoint.namespace.clone(),
        name: Some(name.into()),
        ..ResourceAttributes::default()
    }
}

impl ApiClient {
    /// An empty `name` checks the permission for every object of `endpoint`.
    pub async fn is_allowed(
        &self,
        user: &UserInfo,
        verb: &str,
        endpoint: &ResourceEndpoint,
        name: &str,
    ) -> Result<bool, ApiError> {
        let resource_attributes = Some(build_attributes(verb, endpoint, name));
        let spec = SubjectAccessReviewSpec { resource_attributes, ..Default::default() };
        self.review_access(user, spec).await
    }

    /// For a non-resource URL, such as `/metrics`.
    pub async fn is_path_allowed(
        &self,
        user: &UserInfo,
        verb: &str,
        path: &str,
    ) -> Result<bool, ApiError> {
        let non_resource_attributes =
            Some(NonResourceAttributes { verb: Some(verb.into()), path: Some(path.into()) });
        let spec = SubjectAccessReviewSpec { non_resource_attributes, ..Default::default() };
        self.review_access(user, spec).await
    }

    /// Whether this client may use `verb` on every object of `endpoint`, which need not be served.
    pub async fn is_self_allowed(
        &self,
        verb: &str,
        endpoint: &ResourceEndpoint,
    ) -> Result<bool, ApiError> {
        let resource_attributes = Some(build_attributes(verb, endpoint, ""));
        let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
        let request = SelfSubjectAccessReview { spec, ..Default::default() };
        let response =
            self.create(&ResourceEndpoint::for_type::<SelfSubjectAccessReview>(), &request).await?;
        Ok(response.status.is_some_and(|status| status.allowed))
    }

    /// Returns the user of a bearer token, or `None` if the API server rejects `token`.
    pub async fn authenticate_token(&self, token: &str) -> Result<Option<UserInfo>, ApiError> {
        let request = json!({"spec": {"token": token}});
        let response: TokenReview =
            self.create_as(&ResourceEndpoint::for_type::<TokenReview>(), &request).await?;
        Ok(response.status.filter(|it| it.authenticated == Some(true)).and_then(|it| it.user))
    }

    async fn review_access(
        &self,
        user: &UserInfo,
        attributes: SubjectAccessReviewSpec,
    ) -> Result<bool, ApiError> {
        let UserInfo { username: user, uid, groups, extra } = user.clone();
        let spec = SubjectAccessReviewSpec { user, uid, groups, extra, ..attributes };
        let request = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let response =
            self.create(&ResourceEndpoint::for_type::<SubjectAccessReview>(), &request).await?;
        Ok(response.status.is_some_and(|status| status.allowed))
    }
}
