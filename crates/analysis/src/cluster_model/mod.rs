//! The model that `check` and `why` evaluate: the input manifests, overlaid on a cluster's objects.
//!
//! | Modules | Job |
//! |---|---|
//! | `model`, `namespace_model`, `limit`, `diagnostics`, `view` | The state, and the `ClusterView` over it |
//! | `entry`, `object_set`, `definitions`, `kinds` | Each object, and the plural and scope of each kind |
//! | `live`, `related_objects`, `owners`, `recount`, `pod_security`,  `list_request` | Read the cluster objects that affect the input |
//! | `settings`, `namespaces`, `tenants`, `pools`, `quotas`, `compiled_quota`, `validation`,  `autoscalers`, `helm` | Validate and compile the policies, and derive the objects that controllers will write |
//! | `forecast`, `template_diff` | The usage delta of applying one object |

mod autoscalers;
mod compiled_quota;
mod definitions;
mod diagnostics;
mod entry;
mod forecast;
mod helm;
mod kinds;
mod limit;
mod list_request;
pub(crate) mod live;
mod model;
mod namespace_model;
mod namespaces;
mod object_set;
mod owners;
mod pod_security;
mod pools;
mod quotas;
mod recount;
mod related_objects;
mod settings;
mod template_diff;
mod tenants;
mod validation;
mod view;

pub(crate) use definitions::{KindDefinition, KindDefinitions};
pub(crate) use diagnostics::Diagnostics;
pub use diagnostics::{LocatedDiagnostic, Severity};
pub(crate) use entry::Entry;
pub use entry::ObjectReference;
pub(crate) use forecast::Forecast;
pub(crate) use limit::{Limit, NamespaceCost};
pub use model::ClusterModel;
pub(crate) use owners::OwnerIndex;
