//! Some libraries panic where they should fail: on a damaged file, or on a lost GPU.

use std::cell::Cell;

thread_local!(static WILL_BE_CAUGHT: Cell<bool> = const { Cell::new(false) });

/// Runs such a library. The error is the message of its panic.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let before = WILL_BE_CAUGHT.replace(true);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    WILL_BE_CAUGHT.set(before);
    outcome.map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(other) => other.downcast_ref::<&str>().copied().unwrap_or_default().to_owned(),
    })
}

/// Installs a panic hook that prints nothing for a panic that this crate turns into an [`Error`](crate::Error).
///
/// The hook belongs to the whole process, so the library never calls this itself.
pub fn silence_caught_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !WILL_BE_CAUGHT.get() {
            usual(panic)
        }
    }));
}
