//! Numbers as programs print them, and as spreadsheets format them.

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    #[default]
    #[value(name = ".", alias = "point", alias = "dot")]
    Point,
    /// 1.234,5
    #[value(name = ",", alias = "comma")]
    Comma,
}

impl Decimal {
    /// The mark itself.
    pub(crate) fn mark(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }

    /// The other convention.
    pub(crate) fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// How one file writes numbers.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// The decimal mark.
    pub decimal: Decimal,
    /// The user's spellings of a missing value.
    pub missing_tokens: Vec<String>,
}

/// What a cell holds, if its column is numeric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// A finite number.
    Plain(f64),
    /// A finite number with thousands separators, a currency sign, a percent sign or brackets.
    Formatted(f64),
    /// A gap.
    Missing,
    /// An infinity.
    Infinite,
    /// Anything else.
    Word,
}

impl Cell {
    /// The number, if it is one.
    pub fn value(self) -> Option<f64> {
        if let Self::Plain(value) | Self::Formatted(value) = self { Some(value) } else { None }
    }
}

const MISSING: [&str; 12] = ["", "na", "n/a", "n.a.", "nan", "-nan", "null", "?", "#n/a", "#na", "<na>", "\\n"];
/// These mean a gap among numbers, but can be the name of a class.
const MISSING_AMONG_NUMBERS: [&str; 8] = ["none", "nil", "nat", ".", "-", "--", "–", "—"];
const CURRENCIES: [&str; 18] =
    ["US$", "R$", "A$", "C$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "USD", "EUR", "GBP", "CHF", "kr", "zł"];

impl Style {
    /// Whether a cell means a gap even among words.
    pub fn is_missing(&self, text: &str) -> bool {
        MISSING.iter().any(|token| token.eq_ignore_ascii_case(text))
            || self.missing_tokens.iter().any(|token| token == text)
    }

    /// Reads a cell.
    pub fn classify(&self, text: &str) -> Cell {
        let text = text.trim();
        if self.is_missing(text) || MISSING_AMONG_NUMBERS.iter().any(|token| token.eq_ignore_ascii_case(text)) {
            return Cell::Missing;
        }
        parse(text, self.decimal)
    }
}

/// Reads a cell that is not missing.
pub fn parse(text: &str, decimal: Decimal) -> Cell {
    match plain(text.as_bytes(), decimal).map(Cell::Plain).or_else(|| formatted(text, decimal).map(Cell::Formatted)) {
        Some(cell) if cell.value().is_some_and(f64::is_finite) => cell,
        Some(cell) if cell.value().is_some_and(f64::is_infinite) => Cell::Infinite,
        _ => Cell::Word,
    }
}

/// A number as a program prints it. It may be NaN or infinite.
pub fn plain(bytes: &[u8], decimal: Decimal) -> Option<f64> {
    if decimal == Decimal::Point {
        return fast_float2::parse(bytes).ok();
    }
    let swap = |&byte| {
        if byte == b',' {
            b'.'
        } else if byte == b'.' {
            b','
        } else {
            byte
        }
    };
    fast_float2::parse(bytes.iter().map(swap).collect::<Vec<_>>()).ok()
}

fn formatted(text: &str, decimal: Decimal) -> Option<f64> {
    fn take<'a>(text: &mut &'a str, strip: impl Fn(&'a str) -> Option<&'a str>) -> bool {
        strip(text).map(|rest| *text = rest.trim()).is_some()
    }
    // Most words end here.
    if text.bytes().filter(u8::is_ascii_alphabetic).count() > 3 {
        return None;
    }
    let currency = |text| CURRENCIES.iter().find_map(|sign| str::strip_prefix(text, sign).or(text.strip_suffix(sign)));
    let mut text = text;
    let mut priced = take(&mut text, currency);
    if priced && text == "-" {
        return Some(0.0);
    }
    let negative = take(&mut text, |text| text.strip_prefix('(')?.strip_suffix(')'))
        || take(&mut text, |text| text.strip_prefix(['-', '−', '–']).or(text.strip_suffix('-')));
    if !negative {
        take(&mut text, |text| text.strip_prefix('+'));
    }
    priced = priced || take(&mut text, currency);
    let percent = !priced && take(&mut text, |text| text.strip_suffix('%'));

    let (whole, fraction) = text.split_once(char::from(decimal.mark())).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split([char::from(decimal.other().mark()), ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    // Groups of three, or of two before the last as in India. No grouped number starts with a zero.
    let well_grouped = match &groups[..] {
        [first, middle @ .., last] => {
            let size = middle.first().map_or(3, |group| group.len());
            let even = (2..=3).contains(&size) && middle.iter().all(|group| group.len() == size);
            even && last.len() == 3 && (1..=size).contains(&first.len()) && !first.starts_with('0')
        }
        _ => true,
    };
    let digits = groups.concat();
    if !well_grouped || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // Moving the exponent, where there is none, reads 12.3% as exactly 0.123.
    let exponent = if percent { "e-2" } else { "" };
    let value: f64 = fast_float2::parse(format!("{digits}.{fraction}{exponent}")).ok()?;
    Some(if negative { -value } else { value })
}
