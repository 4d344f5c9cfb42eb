//! One replica of Plimsoll: its caches, admission webhooks and controllers.
//!
//! Each module imports only the modules above it in this table.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `names`, `options` | The names of the operator's own objects, and its flags |
//! | `metrics`, `rbac` | The types in which features declare metrics and permissions |
//! | `ownership`, `resource_discovery` | Owner references, and discovery of counted resources |
//! | `cache` | The configuration, namespaces, CRDs and pod IPs, which all features share |
//! | `certificates` | The serving certificate |
//! | `membership` | The replica's Lease, its peers, and leader election |
//! | `admission` | The HTTPS server, the caller check and the router |
//! | `webhook_configuration` | The controller of the two webhook configurations |
//! | `health` | `/healthz`, `/readyz` and `/metrics` |
//! | `context`, `registry` | What a feature receives, and what it registers |
//! | `features` | One directory for each feature |
//! | `run` | Startup and shutdown |

mod admission;
mod cache;
mod certificates;
mod context;
mod features;
mod health;
mod membership;
mod metrics;
pub mod names;
mod options;
mod ownership;
pub mod rbac;
mod registry;
mod resource_discovery;
mod run;
mod webhook_configuration;

pub use admission::serve_noop;
pub use features::{RENDER_COMMAND, build_rbac_rules, build_tenancy_objects, serve_templates};
pub use options::Options;
pub use run::run;
