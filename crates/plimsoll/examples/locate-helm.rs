//! Prints the path of the Helm binary that the tests use, and installs it if it is missing.

use anyhow::Result;
use plimsoll_sandbox::Tool;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!("{}", Tool::Helm.locate().await?.display());
    Ok(())
}
