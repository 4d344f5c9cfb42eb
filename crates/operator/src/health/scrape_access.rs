//! Authenticates and authorizes scrapes by bearer token, with a TokenReview and a
//! SubjectAccessReview. Decisions are cached, and reviews of unknown tokens are rate limited.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::timeout;

use plimsoll_runtime::client::{ApiClient, ApiError};
use plimsoll_runtime::throttled_log::log_failure;

pub(super) const METRICS_PATH: &str = "/metrics";

const ALLOW_TTL: Duration = Duration::from_secs(60);
const DENY_TTL: Duration = Duration::from_secs(10);
/// How long an allowed token stays allowed while its reviews fail. Metrics are needed most while
/// the API server is unavailable.
const STALE_ALLOW_TTL: Duration = Duration::from_secs(30 * 60);
/// The minimum time between two reviews of an allowed token.
const REVALIDATION_INTERVAL: Duration = Duration::from_secs(5);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);
/// For each of the two caches.
const MAX_CACHED_TOKENS: usize = 256;
/// The sustained rate and the burst size of reviews of tokens that are not in the allow cache.
const REVIEW_INTERVAL: Duration = Duration::from_millis(200);
const REVIEW_BURST: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Allowed,
    Unauthenticated,
    Forbidden,
    RateLimited,
    ReviewFailed,
}

/// The caches store a hash, so that no token stays in memory.
type TokenHash = Box<[u8]>;

struct AllowEntry {
    reviewed_at: Instant,
    next_review_at: Instant,
}

/// Allowed tokens have their own cache and bypass the rate limit, so a flood of other tokens
/// neither evicts them nor delays their revalidation.
#[derive(Default)]
struct DecisionCache {
    allowed: BTreeMap<TokenHash, AllowEntry>,
    denied: BTreeMap<TokenHash, (Access, Instant)>,
    /// When the rate limiter's token bucket is full again.
    bucket_full_at: Option<Instant>,
}

impl DecisionCache {
    /// None if the caller must review the token and then call [`Self::record_review`].
    fn find_decision(&mut self, token: &TokenHash, now: Instant) -> Option<Access> {
        self.allowed.retain(|_, entry| now < entry.reviewed_at + STALE_ALLOW_TTL);
        self.denied.retain(|_, (_, expires_at)| now < *expires_at);
        if let Some(entry) = self.allowed.get_mut(token) {
            if now < entry.next_review_at {
                return Some(Access::Allowed);
            }
            entry.next_review_at = now + REVALIDATION_INTERVAL;
            return None;
        }
        if let Some((access, _)) = self.denied.get(token) {
            return Some(*access);
        }
        let bucket_full_at = self.bucket_full_at.unwrap_or(now).max(now) + REVIEW_INTERVAL;
        if bucket_full_at > now + REVIEW_INTERVAL * REVIEW_BURST {
            return Some(Access::RateLimited);
        }
        self.bucket_full_at = Some(bucket_full_at);
        None
    }

    /// Returns the decision for the request whose review had this `result`.
    fn record_review(&mut self, token: TokenHash, result: Access, now: Instant) -> Access {
        match result {
            Access::ReviewFailed if self.allowed.contains_key(&token) => return Access::Allowed,
            Access::ReviewFailed | Access::RateLimited => {}
            Access::Allowed => {
                let entry = AllowEntry { reviewed_at: now, next_review_at: now + ALLOW_TTL };
                self.allowed.insert(token, entry);
                evict_oldest(&mut self.allowed, |entry| entry.reviewed_at);
            }
            Access::Unauthenticated | Access::Forbidden => {
                self.allowed.remove(&token);
                self.denied.insert(token, (result, now + DENY_TTL));
                evict_oldest(&mut self.denied, |(_, expires_at)| *expires_at);
            }
        }
        result
    }
}

fn evict_oldest<V>(cache: &mut BTreeMap<TokenHash, V>, get_time: impl Fn(&V) -> Instant) {
    if cache.len() > MAX_CACHED_TOKENS
        && let Some((oldest, _)) = cache.iter().min_by_key(|(_, entry)| get_time(entry))
    {
        cache.remove(&oldest.clone());
    }
}

#[derive(Default)]
pub(super) struct ScrapeAuthorizer(Mutex<DecisionCache>);

impl ScrapeAuthorizer {
    pub(super) async fn check_token(&self, client: &ApiClient, token: &str) -> Access {
        let hash = hash_token(token);
        if let Some(access) = self.0.lock().find_decision(&hash, Instant::now()) {
            return access;
        }
        let result = timeout(REVIEW_TIMEOUT, review_token(client, token)).await;
        let result = result.unwrap_or(Err(ApiError::Timeout)).unwrap_or_else(|error| {
            log_failure("cannot review the bearer token of a scrape", &error);
            Access::ReviewFailed
        });
        self.0.lock().record_review(hash, result, Instant::now())
    }
}

fn hash_token(token: &str) -> TokenHash {
    digest(&SHA256, token.as_bytes()).as_ref().into()
}

async fn review_token(client: &ApiClient, token: &str) -> Result<Access, ApiError> {
    let Some(user) = client.authenticate_token(token).await? else {
        return Ok(Access::Unauthenticated);
    };
    let is_allowed = client.is_path_allowed(&user, "get", METRICS_PATH).await?;
    Ok(if is_allowed { Access::Allowed } else { Access::Forbidden })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the decision, and whether it needed a review. A review would return `result`.
    fn check_scrape(
        cache: &mut DecisionCache,
        token: &str,
        result: Access,
        now: Instant,
    ) -> (Access, bool) {
        match cache.find_decision(&hash_token(token), now) {
            Some(access) => (access, false),
            None => (cache.record_review(hash_token(token), result, now), true),
        }
    }

    #[test]
    fn a_decision_is_cached_until_its_ttl_expires() {
        let (cache, start) = (&mut DecisionCache::default(), Instant::now());
        assert_eq!(check_scrape(cache, "a", Access::Allowed, start), (Access::Allowed, true));
        let before_expiry = start + ALLOW_TTL / 2;
        assert_eq!(
            check_scrape(cache, "a", Access::Forbidden, before_expiry),
            (Access::Allowed, false)
        );
        let revoked_at = start + ALLOW_TTL;
        assert_eq!(
            check_scrape(cache, "a", Access::Forbidden, revoked_at),
            (Access::Forbidden, true)
        );
        assert_eq!(
            check_scrape(cache, "a", Access::Allowed, revoked_at),
            (Access::Forbidden, false)
        );
        let granted_at = revoked_at + DENY_TTL;
        assert_eq!(check_scrape(cache, "a", Access::Allowed, granted_at), (Access::Allowed, true));
    }

    #[test]
    fn a_failed_review_allows_only_a_recently_allowed_token() {
        let (cache, start) = (&mut DecisionCache::default(), Instant::now());
        let failed = Access::ReviewFailed;
        check_scrape(cache, "a", Access::Allowed, start);
        assert_eq!(check_scrape(cache, "b", failed, start), (failed, true));
        assert_eq!(check_scrape(cache, "a", failed, start + ALLOW_TTL), (Access::Allowed, true));
        assert_eq!(check_scrape(cache, "a", failed, start + ALLOW_TTL), (Access::Allowed, false));
        assert_eq!(check_scrape(cache, "a", failed, start + STALE_ALLOW_TTL), (failed, true));
    }

    #[test]
    fn a_flood_of_tokens_is_rate_limited_and_does_not_block_an_allowed_token() {
        let (cache, start) = (&mut DecisionCache::default(), Instant::now());
        check_scrape(cache, "reader", Access::Allowed, start);
        let mut review_count = 0;
        for index in 1..=12_000 {
            let now = start + Duration::from_millis(10) * index;
            let (_, is_reviewed) =
                check_scrape(cache, &index.to_string(), Access::Unauthenticated, now);
            review_count += u32::from(is_reviewed);
            assert_eq!(check_scrape(cache, "reader", Access::Allowed, now).0, Access::Allowed);
        }
        // The burst and 120 s at five a second, minus the first review of "reader".
        assert_eq!(review_count, REVIEW_BURST + 600 - 1);
    }

    #[test]
    fn the_allow_cache_evicts_its_oldest_token_when_full() {
        let (cache, start) = (&mut DecisionCache::default(), Instant::now());
        for index in 0..=MAX_CACHED_TOKENS as u32 {
            check_scrape(
                cache,
                &index.to_string(),
                Access::Allowed,
                start + REVIEW_INTERVAL * index,
            );
        }
        assert_eq!(cache.allowed.len(), MAX_CACHED_TOKENS);
        assert!(!cache.allowed.contains_key(&hash_token("0")));
    }
}
