//! What can go wrong, and how users' text is quoted when it does.

use std::path::Path;

/// The library's result type.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Each message says where it happened and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data or a model file cannot be used as it is.
    #[error("{0}")]
    Input(String),
    /// The options contradict each other or are out of range.
    #[error("{0}")]
    Usage(String),
    /// A file could not be read or written.
    #[error("{name}: {source}")]
    Io {
        /// The file's name.
        name: String,
        /// The system's reason.
        source: std::io::Error,
    },
    /// No adapter was found, or the adapter failed.
    #[error("{0}. --device cpu needs no GPU")]
    Gpu(String),
    /// The adapter of this name has no room left.
    #[error("{0} ran out of memory. Set --gpu-memory, or use --device cpu")]
    GpuMemory(String),
    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// A data file that its format's decoder refused. `name` is printable already.
    pub(crate) fn damaged(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::Input(format!("{name} is damaged or cut off ({}). Save or copy it again", printable(&cause.to_string())))
    }

    /// What went wrong with a GPU, without the advice.
    pub(crate) fn gpu_cause(&self) -> Option<String> {
        match self {
            Self::Gpu(cause) => Some(cause.clone()),
            Self::GpuMemory(adapter) => Some(format!("{adapter} ran out of memory")),
            _ => None,
        }
    }

    pub(crate) fn no_threads(cause: rayon::ThreadPoolBuildError) -> Self {
        Self::Input(format!("threads could not be started ({cause}). Try --threads 1"))
    }

    pub(crate) fn squares_overflow() -> Self {
        Self::Input("the data holds values so large that their squares overflow. Rescale or remove them".into())
    }

    /// Names the file in an I/O error, for use with `map_err`.
    pub(crate) fn io(path: impl AsRef<Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { name: printable(&path.as_ref().to_string_lossy()), source }
    }
}

/// Returns an [`Error::Input`] with a formatted message.
macro_rules! bad_input {
    ($($message:tt)*) => {
        return Err($crate::Error::Input(format!($($message)*)))
    };
}
pub(crate) use bad_input;

/// Escapes whatever a terminal would obey instead of showing.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Users' text for a message: in quotes, printable and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("\"{}…\"", printable(&text[..end])),
        None => format!("\"{}\"", printable(text)),
    }
}

/// The first few of a list, quoted, and how many more there are.
pub(crate) fn listed<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(12).map(|item| quoted(item.as_ref())).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 row" or "2 rows".
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// One of the values that a flag called `what` takes.
pub fn choice<T: clap::ValueEnum>(what: &str, name: &str) -> Result<T> {
    let names = T::value_variants().iter().filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
    T::from_str(name, true)
        .map_err(|_| Error::Usage(format!("there is no {what} {}. Use one of {}", quoted(name), listed(names))))
}
