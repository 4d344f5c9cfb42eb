//! Locates the Plimsoll binary under test.

use std::path::PathBuf;
use std::{env, io, path};

/// When `argv[0]` has this value, the binary runs as `plimsoll`.
pub(crate) const PLIMSOLL_ARG0: &str = "plimsoll";

/// Returns the binary to measure: the value of `PLIMSOLL_BINARY`, or else this executable.
pub(crate) fn get_plimsoll_binary() -> io::Result<PathBuf> {
    env::var_os("PLIMSOLL_BINARY").map_or_else(env::current_exe, path::absolute)
}
