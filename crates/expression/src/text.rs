//! Formats user input for error messages, on one line and with a bounded length.

/// Returns at most `max_chars` characters of `text`, with control characters replaced by spaces.
pub fn truncate_text(text: &str, max_chars: usize) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut truncated: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() {
        truncated.push_str("...");
    }
    truncated
}

/// Truncates and quotes user input for a message.
pub fn quote_text(text: &str) -> String {
    format!("\"{}\"", truncate_text(text, 80))
}
