//! Dates and times, as days since 1970.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{NaiveTime, Timelike};
use std::sync::LazyLock;

/// The spellings that are recognised unasked. Any may be followed by a time of day.
pub const DATE_FORMATS: [&str; 22] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%d-%m-%y",
    "%m-%d-%y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%d %B %Y",
    "%d %B %y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    TIME_OF_DAY,
];
const TIME_OF_DAY: &str = "%H:%M";

/// The date and time, to the nearest millisecond, of some days since 1970.
pub fn instant(days: f64) -> Option<chrono::NaiveDateTime> {
    chrono::DateTime::from_timestamp_millis((days * 86_400e3).round() as i64).map(|at| at.naive_utc())
}

/// A compiled `strftime` pattern.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DateFormat {
    /// The pattern.
    pub pattern: String,
    items: Vec<Item<'static>>,
}

impl From<DateFormat> for String {
    fn from(format: DateFormat) -> Self {
        format.pattern
    }
}

impl TryFrom<String> for DateFormat {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        Self::new(&pattern).ok_or(pattern)
    }
}

impl DateFormat {
    /// Returns `None` if the pattern is not valid.
    pub fn new(pattern: &str) -> Option<Self> {
        Some(Self { pattern: pattern.into(), items: StrftimeItems::new(pattern).parse_to_owned().ok()? })
    }

    /// The same, for a pattern that the user gave.
    pub fn given(pattern: &str) -> crate::Result<Self> {
        let invalid = || format!("{} is not a date format. An example is %d/%m/%Y", crate::error::quoted(pattern));
        Self::new(pattern).ok_or_else(|| crate::Error::Usage(invalid()))
    }

    /// Year, month and day, as typed formats and most programs write them.
    pub fn iso() -> &'static Self {
        static ISO: LazyLock<DateFormat> = LazyLock::new(|| DateFormat::new(DATE_FORMATS[0]).expect("a pattern"));
        &ISO
    }

    /// A time of day alone.
    pub fn time_of_day() -> Self {
        Self::new(TIME_OF_DAY).expect("a pattern")
    }

    /// One spelling for an instant that this pattern gave: ISO's, without what is zero or absent.
    pub fn spell(&self, days: f64) -> Option<String> {
        let instant = instant(days)?;
        Some(if self.pattern == TIME_OF_DAY && (0.0..1.0).contains(&days) {
            instant.time().to_string()
        } else if instant.time() == NaiveTime::MIN {
            instant.date().to_string()
        } else {
            instant.to_string()
        })
    }

    /// An instant in this pattern, if that needs no zone.
    pub fn write(&self, at: chrono::NaiveDateTime) -> Option<String> {
        let mut text = String::new();
        at.format_with_items(self.items.iter()).write_to(&mut text).ok().map(|()| text)
    }

    /// An ISO date has only one meaning, so it is taken wherever the pattern does not fit.
    pub fn days_or_iso(&self, text: &str) -> Option<f64> {
        self.days(text).or_else(|| Self::iso().days(text))
    }

    /// Days since 1970-01-01 in UTC. A time without a date is a fraction of a day.
    pub fn days(&self, text: &str) -> Option<f64> {
        static TIMES: LazyLock<[Vec<Item>; 5]> = LazyLock::new(|| {
            ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", " %#z"]
                .map(|pattern| StrftimeItems::new(pattern).collect())
        });
        let mut parsed = Parsed::new();
        let mut rest = text;
        if self.pattern != TIME_OF_DAY {
            rest = chrono::format::parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
            rest = rest.strip_prefix(['T', ',']).unwrap_or(rest).trim_start();
        }
        if !rest.is_empty() {
            let twelve_hours = rest.ends_with(['M', 'm']);
            (parsed, rest) = TIMES[if twelve_hours { 0..2 } else { 2..4 }].iter().find_map(|items| {
                let mut parsed = parsed.clone();
                chrono::format::parse_and_remainder(&mut parsed, rest, items.iter()).ok().map(|rest| (parsed, rest))
            })?;
        }
        if !matches!(rest.trim(), "" | "UTC" | "GMT") {
            chrono::format::parse(&mut parsed, rest, TIMES[4].iter()).ok()?;
        }

        let has_date = parsed.year().or(parsed.year_mod_100()).is_some();
        if has_date && parsed.day().or(parsed.ordinal()).is_none() {
            parsed.set_day(1).ok()?;
        }
        // A year of two digits belongs to the pattern that says so.
        let date =
            has_date.then(|| parsed.to_naive_date().ok().filter(|_| parsed.year().is_none_or(|year| year >= 1000)));
        let days = date.map_or(Some(0), |date| Some(date?.to_epoch_days()))?;
        let has_hour = parsed.hour_mod_12().is_some();
        if has_hour && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        let time = if has_date && !has_hour { NaiveTime::MIN } else { parsed.to_naive_time().ok()? };
        let seconds = f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) * 1e-9;
        Some(f64::from(days) + (seconds - f64::from(parsed.offset().unwrap_or(0))) / 86_400.0)
    }
}
