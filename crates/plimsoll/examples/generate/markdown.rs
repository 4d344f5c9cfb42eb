//! Markdown tables.

pub(crate) fn render_table<const N: usize>(headers: [&str; N], rows: &[[String; N]]) -> String {
    let mut text = format!("| {} |\n|{}\n", headers.join(" | "), "---|".repeat(N));
    for row in rows {
        text += &format!("| {} |\n", row.each_ref().map(|text| escape_cell(text)).join(" | "));
    }
    text
}

/// Joins the lines of `text`, and escapes `|`, which would end the cell.
fn escape_cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

/// Formats `items` as code spans separated by commas.
pub(crate) fn format_code_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("`{}`", item.as_ref())).collect::<Vec<_>>().join(", ")
}
