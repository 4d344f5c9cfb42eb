//! Validates the policies that affect no usage: TenantOwners, replications and tenancy settings.

use plimsoll_api::{GlobalTenantResource, TenantOwner, TenantResource};
use plimsoll_policy::replication::{self, Replication};
use plimsoll_policy::tenant::{self, CompiledTenantOwner};
use serde::de::DeserializeOwned;

use super::{ClusterModel, Diagnostics, Entry, kinds};

impl ClusterModel {
    /// An update fails only for an error that it adds.
    pub(super) fn validate_other_policies(&mut self) {
        let list_input = |kind| self.objects.list(kind).filter(|it| it.is_input());
        for entry in list_input(kinds::TENANT_OWNER) {
            let [new, old] =
                [self.diagnostics.deserialize_entry::<TenantOwner>(entry), entry.stored_as()]
                    .map(|it| it.as_ref().map(CompiledTenantOwner::compile));
            self.diagnostics.add_field_errors(
                entry,
                new.iter().flat_map(|it| it.list_added_errors(old.as_ref())),
            );
        }
        for entry in list_input(kinds::REPLICATION) {
            validate_replication::<TenantResource>(entry, &mut self.diagnostics);
        }
        for entry in list_input(kinds::GLOBAL_REPLICATION) {
            validate_replication::<GlobalTenantResource>(entry, &mut self.diagnostics);
        }
        for entry in list_input(kinds::CONFIGURATION) {
            let compile = |spec| tenant::Settings::compile(spec, self.get_operator_namespace());
            let stored = entry.stored_as::<plimsoll_api::PlimsollConfiguration>();
            let errors = compile(&self.configuration)
                .list_added_errors(stored.as_ref().map(|it| compile(&it.spec)).as_ref());
            self.diagnostics.add_field_errors(entry, errors);
        }
    }
}

fn validate_replication<T: DeserializeOwned + Into<Replication>>(
    entry: &Entry,
    diagnostics: &mut Diagnostics,
) {
    let [new, old] = [diagnostics.deserialize_entry::<T>(entry), entry.stored_as()]
        .map(|it| it.map(Into::<Replication>::into));
    diagnostics.add_field_errors(
        entry,
        new.iter().flat_map(|new| replication::validate_replication(old.as_ref(), new)),
    );
}
