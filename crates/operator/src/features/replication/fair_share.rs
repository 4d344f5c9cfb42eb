//! How Tenants share `replication.memoryMiB`. The rule limits both the memory that TenantResources
//! retain and their number.

/// An estimate of the memory of one open watch.
pub(super) const WATCH_BYTES: usize = 32 << 10;
/// A Tenant within this share may use the last quarter of the limit. A larger Tenant may not.
const PROTECTED_SHARE_BYTES: usize = 2 << 20;

/// Which limit is exceeded, and its size in bytes.
#[derive(Debug, PartialEq)]
pub(super) enum ExceededLimit {
    Tenant(usize),
    Total(usize),
}

/// `total_bytes` includes `tenant_bytes`. One Tenant may use a quarter of `limit_bytes`.
pub(super) fn check_fair_share(
    limit_bytes: usize,
    tenant_bytes: usize,
    total_bytes: usize,
) -> Result<(), ExceededLimit> {
    let quarter = limit_bytes / 4;
    let reserved_bytes = if tenant_bytes <= PROTECTED_SHARE_BYTES { 0 } else { quarter };
    if tenant_bytes > quarter {
        Err(ExceededLimit::Tenant(quarter))
    } else if total_bytes > limit_bytes - reserved_bytes {
        Err(ExceededLimit::Total(limit_bytes))
    } else {
        Ok(())
    }
}
