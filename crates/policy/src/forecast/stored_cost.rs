//! Sums the cost of stored objects for several quotas in one pass over a list.

use plimsoll_quantity::Quantity;
use serde_json::Value;

use super::{CostedObject, QuotaUsage};
use crate::FieldError;

pub struct StoredCost<'a> {
    /// Each quota, with one total for each of its keys.
    totals: Vec<(&'a QuotaUsage, Vec<Quantity>)>,
}

impl<'a> StoredCost<'a> {
    pub fn new(quotas: impl IntoIterator<Item = &'a QuotaUsage>) -> Self {
        Self { totals: quotas.into_iter().map(|it| (it, it.compute_total_cost([]))).collect() }
    }

    /// Whether a quota reads arbitrary fields of the objects of `group_resource`.
    pub fn needs_objects(&self, group_resource: &str) -> bool {
        self.totals.iter().any(|(quota, _)| {
            quota.cost_function.reads_objects() && quota.counts_resource(group_resource)
        })
    }

    pub fn add_object(&mut self, group_resource: &str, object: &Value) -> Result<(), FieldError> {
        let object = CostedObject::from_json(
            group_resource,
            object,
            "",
            self.needs_objects(group_resource),
        )?;
        self.totals.iter_mut().for_each(|(quota, totals)| quota.add_cost(&object, totals));
        Ok(())
    }

    /// Returns the totals of each quota, in the order in which the quotas were given.
    pub fn into_totals(self) -> Vec<Vec<Quantity>> {
        self.totals.into_iter().map(|(_, totals)| totals).collect()
    }
}
