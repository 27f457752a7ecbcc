//! Tables and numbers as text. Users' text is made printable on the way.

use crate::error::printable;
use comfy_table::{CellAlignment, Table, presets};

/// Aligned columns: the first `left` of them to the left, the others to the right.
pub fn table(left: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < left { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}

/// Names on the left, and values beside them.
pub fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(2, pairs.into_iter().map(|(name, value)| vec![name.into(), value]))
}

/// Six decimals, or six digits and an exponent where decimals would hide them.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e-3..1e7 => format!("{value:.6}"),
        _ => format!("{value:.5e}"),
    }
}

pub fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", 1e3 * seconds) } else { format!("{seconds:.2} s") }
}
