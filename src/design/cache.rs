//! An index into plain data, made when it is first needed.

use std::sync::OnceLock;

/// It is no part of the data: it is not saved, copied or compared.
pub struct Cache<T>(OnceLock<T>);

impl<T> Cache<T> {
    /// `make` must not wait for other threads of the pool, which may be waiting here.
    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(make)
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> PartialEq for Cache<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> std::fmt::Debug for Cache<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Cache")
    }
}
