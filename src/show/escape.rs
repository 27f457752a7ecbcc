//! Users' text, so that it stays text in each format.

use crate::error::printable;

/// After a sign or an at sign, only a call or a link can do harm. So `-1`, `+44 20` and `@name` stay as they are.
pub fn is_formula(cell: &str) -> bool {
    let cell = cell.trim_start();
    let calls = || cell.contains(['|', '!']) || (cell.contains('(') && cell.contains(char::is_alphabetic));
    (cell.starts_with('=') && cell.len() > 1) || (cell.starts_with(['+', '-', '@']) && calls())
}

/// In quotes, if it needs them.
pub fn csv_field(cell: String) -> String {
    if cell.contains([',', '"', '\n', '\r']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

pub fn csv(text: &str) -> String {
    csv_field(format!("{}{}", if is_formula(text) { "'" } else { "" }, printable(text)))
}

pub fn html(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if "\\`*_[]<>|&~$#!@".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

pub fn latex(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            // After a line's end, these would be taken for its options.
            '[' | ']' | '*' => escaped.extend(['{', character, '}']),
            '\\' => escaped += "\\textbackslash{}",
            '^' => escaped += "\\textasciicircum{}",
            '~' => escaped += "\\textasciitilde{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '`' => escaped += "\\textasciigrave{}",
            _ => escaped.push(character),
        }
    }
    escaped
}
