//! The URL at which the API server serves one resource.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Everything but the unreserved characters of RFC 3986.
const RESERVED_CHARACTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceEndpoint {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub(super) namespace: Option<String>,
    /// Reads return `PartialObjectMetadata`, which is smaller and omits the data of Secrets.
    pub is_metadata_only: bool,
}

impl ResourceEndpoint {
    pub fn new(group: &str, version: &str, plural: &str) -> Self {
        let (group, version, plural) = (group.into(), version.into(), plural.into());
        Self { group, version, plural, namespace: None, is_metadata_only: false }
    }

    pub fn for_type<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()))
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// An empty `namespace` selects the cluster scope.
    pub fn in_optional_namespace(self, namespace: &str) -> Self {
        Self { namespace: (!namespace.is_empty()).then(|| namespace.into()), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    pub fn with_full_objects(self) -> Self {
        Self { is_metadata_only: false, ..self }
    }

    /// For example `pods` or `deployments.apps`.
    pub fn group_resource(&self) -> String {
        match self.group.as_str() {
            "" => self.plural.clone(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// The group resource, followed by `@` and the namespace if the endpoint has one.
    pub fn display_name(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{}@{namespace}", self.group_resource()),
            None => self.group_resource(),
        }
    }

    pub(super) fn api_path(&self) -> String {
        let version = encode_path_segment(&self.version);
        match self.group.as_str() {
            "" => format!("/api/{version}"),
            group => format!("/apis/{}/{version}", encode_path_segment(group)),
        }
    }

    pub(super) fn to_request_builder(&self) -> kube::core::Request {
        let (api_path, plural) = (self.api_path(), encode_path_segment(&self.plural));
        kube::core::Request::new(match &self.namespace {
            Some(namespace) => {
                format!("{api_path}/namespaces/{}/{plural}", encode_path_segment(namespace))
            }
            None => format!("{api_path}/{plural}"),
        })
    }
}

pub(super) fn encode_path_segment(segment: &str) -> impl Display {
    utf8_percent_encode(segment, RESERVED_CHARACTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_and_a_name_are_each_encoded_as_one_path_segment() {
        let endpoint = ResourceEndpoint::new("apps", "v1", "deployments").in_namespace("a/b");
        let request = endpoint.to_request_builder().get("x?watch=1 é", &Default::default());
        assert_eq!(
            request.unwrap().uri().path(),
            "/apis/apps/v1/namespaces/a%2Fb/deployments/x%3Fwatch=1%20%C3%A9"
        );
    }
}
