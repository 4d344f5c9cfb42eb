//! The addresses of pods, for the caller check. The quota feature's pod watch supplies them.

mod cache;
mod index;

pub(crate) use cache::{PodIpCache, PodWatchState};
