//! One module for each feature. This is the only file that names them all.

pub(crate) mod autoscaler;
pub(crate) mod forecast;
pub(crate) mod namespace_labels;
pub(crate) mod overcommit;
pub(crate) mod pool;
pub(crate) mod quota;
pub(crate) mod replication;
pub(crate) mod tenant;
#[cfg(test)]
mod testing;

pub use replication::{RENDER_COMMAND, serve_templates};
pub use tenant::build_tenancy_objects;

use crate::rbac::RbacRules;
use crate::registry::Registry;

/// For each `feature(dependencies)`, calls `feature::register` with the handles that those
/// dependencies returned, and `feature::add_rules`.
macro_rules! define_features {
    ($($feature:ident($($dependency:ident),*),)*) => {
        pub(crate) fn register_features(registry: &mut Registry) {
            $(
                #[allow(unused_variables)]
                let $feature = $feature::register(registry, $(&$dependency),*);
            )*
        }

        /// Builds the rules of every role. `owner_cluster_role` is the value of that flag.
        pub fn build_rbac_rules(owner_cluster_role: &str) -> RbacRules {
            let mut rules = RbacRules::new(owner_cluster_role);
            $($feature::add_rules(&mut rules);)*
            rules
        }
    };
}

// A feature may depend only on earlier ones. Mutating webhooks run in this order.
define_features! {
    namespace_labels(),
    quota(namespace_labels),
    pool(namespace_labels),
    autoscaler(quota),
    overcommit(namespace_labels, autoscaler),
    tenant(namespace_labels, quota, pool),
    replication(namespace_labels),
    forecast(quota, pool, autoscaler, overcommit, tenant),
}
