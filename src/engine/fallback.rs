//! An engine that goes on with another when its GPU fails. Both hold the same rows, so no step is lost.

use super::{Cancel, Engine, Processor, Request, Sums};
use crate::Result;
use crate::matrix::Shape;
use std::sync::OnceLock;

/// A first engine, and a second to fall back on.
pub struct Fallback {
    engines: [Box<dyn Engine>; 2],
    failure: OnceLock<String>,
}

impl Fallback {
    /// Starts with `first`.
    pub fn new(first: Box<dyn Engine>, second: Box<dyn Engine>) -> Self {
        Self { engines: [first, second], failure: OnceLock::new() }
    }

    fn current(&self) -> &dyn Engine {
        &*self.engines[usize::from(self.failure.get().is_some())]
    }
}

impl Engine for Fallback {
    fn shape(&self) -> &Shape {
        self.engines[0].shape()
    }

    fn name(&self) -> String {
        self.current().name() + &self.failure.get().map(|cause| format!(", after {cause}")).unwrap_or_default()
    }

    fn processor(&self) -> Processor {
        self.current().processor()
    }

    fn room(&self) -> usize {
        self.current().room()
    }

    fn sums(&self, requests: &[Request], cancel: &Cancel) -> Result<Vec<Sums>> {
        match self.current().sums(requests, cancel) {
            Err(error) if error.gpu_cause().is_some_and(|cause| self.failure.set(cause).is_ok()) => {
                self.current().sums(requests, cancel)
            }
            answer => answer,
        }
    }
}
