//! Runs one piece of device work at a time, with working memory that is kept from one to the next.

use super::Context;
use super::recorder::{Recorder, Workspace};
use super::results::Results;
use crate::{Error, Result};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Runner {
    pub context: &'static Context,
    /// Whether memory has run out in a solve on a sketch.
    pub is_cramped: AtomicBool,
    subgroups: bool,
    workspace: Mutex<Workspace>,
    /// After any failure but one of memory, what lies on the device cannot be trusted. All later work fails with it.
    failure: OnceLock<String>,
}

impl Runner {
    pub fn new(context: &'static Context, subgroups: bool) -> Self {
        Self { context, is_cramped: false.into(), subgroups, workspace: Mutex::default(), failure: OnceLock::new() }
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs what `record` records, and waits for it. `record` must not use the thread pool, since it holds a lock.
    pub fn run<T>(&self, record: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<(T, Results)> {
        let mut workspace = self.workspace();
        if let Some(cause) = self.failure.get() {
            return Err(Error::Gpu(cause.clone()));
        }
        let outcome = self.context.guard(|| {
            let mut recorder = Recorder::new(self.context, self.subgroups, &mut workspace);
            let recorded = record(&mut recorder)?;
            Ok((recorded, recorder.finish()?))
        });
        if let Err(error) = &outcome {
            workspace.release();
            if let Error::Gpu(cause) = error {
                self.failure.get_or_init(|| cause.clone());
            }
        }
        outcome
    }
}
