//! Renders Markdown tables with aligned columns.

/// The first row is the header.
pub(crate) fn render_table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let format_line = |row: &[String; COLUMNS]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} ")).collect();
        cells + "|\n"
    };
    let separator = widths.map(|width| "-".repeat(width));
    rows.iter().take(1).chain([&separator]).chain(rows.iter().skip(1)).map(format_line).collect()
}
