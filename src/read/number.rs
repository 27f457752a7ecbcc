//! Numbers as programs print them, and as spreadsheets format them.

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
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

/// What a cell holds, if its column is numeric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// A finite number.
    Plain(f64),
    /// A finite number with thousands separators, a currency sign, a percent sign or brackets.
    Formatted(f64),
    /// Digits that may be a code: `007`, or `1935-`, which accounts write for −1935.
    Code(f64),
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
        if let Self::Plain(value) | Self::Formatted(value) | Self::Code(value) = self { Some(value) } else { None }
    }
}

/// False and true, as programs and spreadsheets in several languages write them.
const TRUTHS: [[&str; 2]; 7] = [
    ["false", "true"],
    ["f", "t"],
    ["falsch", "wahr"],
    ["faux", "vrai"],
    ["falso", "verdadero"],
    ["falso", "vero"],
    ["onwaar", "waar"],
];
const CURRENCIES: [&str; 18] =
    ["US$", "R$", "A$", "C$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "USD", "EUR", "GBP", "CHF", "kr", "zł"];

/// The value of a word for true or false, in any letter case.
pub fn truth(text: &str) -> Option<bool> {
    let position = |pair: &[&str; 2]| pair.iter().position(|word| word.eq_ignore_ascii_case(text));
    TRUTHS.iter().find_map(position).map(|position| position == 1)
}

/// Whether a cell is digits with a zero in front, such as `007`.
pub fn is_padded(cell: &[u8]) -> bool {
    cell.len() > 1 && cell[0] == b'0' && cell.iter().all(u8::is_ascii_digit)
}

/// Reads a cell that is not missing.
pub fn parse(text: &str, decimal: Decimal) -> Cell {
    let plain = plain(text.as_bytes(), decimal);
    let Some(value) = plain.or_else(|| formatted(text, decimal)).filter(|value| !value.is_nan()) else {
        return Cell::Word;
    };
    let is_period = text.strip_suffix('-').is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    if value.is_infinite() {
        Cell::Infinite
    } else if is_period || is_padded(text.as_bytes()) {
        Cell::Code(value)
    } else if plain.is_some() {
        Cell::Plain(value)
    } else {
        Cell::Formatted(value)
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
    // Most words end here: these are the small letters of exponents and currencies.
    let is_foreign = |byte: u8| byte.is_ascii_lowercase() && !b"ekrz".contains(&byte);
    if text.bytes().any(is_foreign) || text.bytes().filter(u8::is_ascii_alphabetic).count() > 3 {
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
