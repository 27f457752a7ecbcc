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

/// The common case, without a branch for each digit: a sign, up to 7 digits, and up to 15 in all.
/// The cell is `bytes[start..end]`, and the bytes after it may be looked at. Returns `None` for any other cell.
#[inline(always)]
pub fn short_decimal(bytes: &[u8], start: usize, end: usize, mark: u8) -> Option<f64> {
    const POWERS: [u64; 16] = {
        let (mut powers, mut i) = ([1; 16], 1);
        while i < 16 {
            powers[i] = 10 * powers[i - 1];
            i += 1;
        }
        powers
    };
    let window: &[u8; 32] = bytes.get(start..)?.first_chunk()?;
    let eight = |at: usize| u64::from_le_bytes(*window[at..].first_chunk().expect("inside")) ^ 0x3030_3030_3030_3030;
    let non_digits = |word: u64| (word | word.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
    // Keeps the first `count` bytes, behind leading zeros.
    let first = |word: u64, count: usize| (word << (32 - 4 * count)) << (32 - 4 * count);
    let value = |word: u64| {
        let pairs = (word.wrapping_mul(2561) >> 8) & 0x00ff_00ff_00ff_00ff;
        ((pairs.wrapping_mul(6_553_601) >> 16) & 0x0000_ffff_0000_ffff).wrapping_mul(42_949_672_960_001) >> 32
    };

    let (sign, length) = (usize::from(window[0] == b'-'), end - start);
    let whole = (non_digits(eight(sign)).trailing_zeros() / 8).min(7) as usize;
    let point = sign + whole;
    let decimals = length.saturating_sub(point + 1).min(15);
    let (near, far) = (decimals.min(8), decimals.saturating_sub(8));
    let (high, low) = (first(eight(point + 1), near), first(eight(point + 9), far));
    let ends_well = (point == length) | ((point < length) & (window[point] == mark));
    if !(ends_well & (whole > 0) & (length <= sign + 16) & (non_digits(high) | non_digits(low) == 0)) {
        return None;
    }
    // Both are exact in f64, so the one rounding is the right one.
    let digits = value(first(eight(sign), whole)) * POWERS[decimals] + value(high) * POWERS[far] + value(low);
    let size = digits as i64 as f64 / POWERS[decimals] as i64 as f64;
    Some(f64::from_bits(size.to_bits() | (sign as u64) << 63))
}
