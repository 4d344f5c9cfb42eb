//! Parses the verb and resource of an API request.

use http::{Method, Uri};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    /// A create, update, patch or delete.
    Write,
}

/// A request that reached a [`FaultProxy`](super::FaultProxy), whether or not it was forwarded.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub method: Method,
    /// Without the query.
    pub path: String,
    pub query: String,
    pub verb: Verb,
    /// The plural name, such as `pods`, also for a subresource. Empty for non-resource paths such
    /// as discovery.
    pub resource: String,
}

impl RecordedRequest {
    /// Whether the request is a write and not a dry run.
    pub fn is_stored_write(&self) -> bool {
        self.verb == Verb::Write && !self.query.contains("dryRun=")
    }

    pub(super) fn new(method: &Method, uri: &Uri) -> Self {
        let segments: Vec<_> =
            uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let resource_segments = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let target = match resource_segments {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => resource_segments,
            ["namespaces", _, rest @ ..] => rest,
            _ => resource_segments,
        };
        let query = uri.query().unwrap_or_default().to_owned();
        let is_watch = query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"));
        let verb = match target {
            _ if method != Method::GET => Verb::Write,
            _ if is_watch => Verb::Watch,
            [_] => Verb::List,
            _ => Verb::Get,
        };
        let resource = target.first().copied().unwrap_or_default().to_owned();
        Self { method: method.clone(), path: uri.path().to_owned(), query, verb, resource }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_parses_resource_and_verb() {
        for (method, uri, resource, verb) in [
            (Method::GET, "/api/v1/pods?&watch=true&resourceVersion=7", "pods", Verb::Watch),
            (Method::GET, "/api/v1/namespaces?limit=500", "namespaces", Verb::List),
            (Method::GET, "/api/v1/namespaces/pods", "namespaces", Verb::Get),
            (Method::PUT, "/api/v1/namespaces/a/finalize", "namespaces", Verb::Write),
            (Method::GET, "/apis/apps/v1/namespaces/a/deployments", "deployments", Verb::List),
            (Method::PATCH, "/api/v1/namespaces/a/pods/b/status", "pods", Verb::Write),
            (Method::GET, "/apis/apps/v1", "", Verb::Get),
        ] {
            let recorded = RecordedRequest::new(&method, &uri.parse().unwrap());
            assert_eq!((recorded.resource.as_str(), recorded.verb), (resource, verb), "{uri}");
        }
    }
}
