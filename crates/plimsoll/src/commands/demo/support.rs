//! The timeout and the output that all steps of the demo share.

use std::time::Duration;

use anyhow::Result;

use crate::terminal::print;
use crate::terminal::text_writer::{TextStyle, TextWriter};

pub(super) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Prints a blank line and a paragraph.
pub(super) fn print_paragraph(style: TextStyle, text: &str) -> Result<()> {
    print("\n")?;
    let mut writer = TextWriter::for_stdout();
    writer.write_paragraph(0, &[(style, text)]);
    writer.print().map(drop)
}
