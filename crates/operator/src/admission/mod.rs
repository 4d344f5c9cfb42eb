//! Serves admission reviews: the HTTPS server, the caller check, and the router to the features.

mod caller_check;
mod connections;
mod http_error;
mod live_reads;
mod metrics;
mod nesting;
mod noop;
mod request;
mod response;
mod route;
mod router;
pub(crate) mod server;
pub(crate) mod tls;

pub(crate) use caller_check::CallerCheck;
pub(crate) use connections::{ConnectionMonitor, get_current_address};
pub(crate) use http_error::HttpError;
pub(crate) use live_reads::LiveReads;
pub(crate) use metrics::AdmissionMetrics;
pub use noop::serve_noop;
pub(crate) use request::{
    AdmissionRequest, ObjectVersions, Operation, RawAdmissionRequest, build_malformed_error,
    decode_user_info, to_caller,
};
pub(crate) use response::{AdmissionResponse, Mutation};
pub(crate) use route::{
    POLICY_ROUTE, Review, ReviewHandler, ReviewResult, Route, RouteTable, UnverifiedCaller,
};
pub(crate) use router::Router;
