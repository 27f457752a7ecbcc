//! Runs work on this process's threads, without the interpreter lock, and stops it on Ctrl-C.

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::ThreadPool;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use wlogit::{Cancel, Error};

pub fn to_python(error: Error) -> PyErr {
    let message = crate::words::in_python(&error.to_string());
    match error {
        Error::Io { ref source, .. } => std::io::Error::new(source.kind(), message).into(),
        Error::Gpu(_) | Error::GpuMemory(_) => PyRuntimeError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

/// A forked child has none of its parent's threads, so each process makes a pool of its own.
/// The interpreter lock is held here, so that no fork can happen while the mutex is.
fn pool(_: Python) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = slot.filter(|&(process, _)| process == std::process::id()) {
        return Ok(pool);
    }
    // joblib and Ray give each worker its share of the cores this way.
    let threads = std::env::var("OMP_NUM_THREADS").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(slot.insert((std::process::id(), Box::leak(Box::new(pool)))).1)
}

pub fn run<T: Send>(py: Python, work: impl FnOnce(&Cancel) -> wlogit::Result<T> + Send) -> PyResult<T> {
    let (pool, cancel) = (pool(py)?, &Cancel::default());
    py.detach(|| {
        let (sender, receiver) = channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work(cancel))));
            // Waking from sleep would add a tenth to a small fit.
            let start = Instant::now();
            while start.elapsed() < Duration::from_micros(500) {
                if let Ok(result) = receiver.try_recv() {
                    return result.map_err(to_python);
                }
                std::thread::yield_now();
            }
            loop {
                match receiver.recv_timeout(Duration::from_millis(50)) {
                    Ok(result) => return result.map_err(to_python),
                    // The work panicked, and the scope passes that on.
                    Err(RecvTimeoutError::Disconnected) => return Err(to_python(Error::Cancelled)),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| cancel.cancel())?
                    }
                }
            }
        })
    })
}

/// The options of a fit, which Python sends as JSON.
pub fn options(json: &str, cancel: &Cancel) -> wlogit::Result<wlogit::Options> {
    let options =
        serde_json::from_str(json).map_err(|error| Error::Usage(format!("an option is not valid: {error}")))?;
    Ok(wlogit::Options { cancel: cancel.clone(), ..options })
}
