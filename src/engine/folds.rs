//! Lets the fits of several folds share each read of the data.
//!
//! Each fit runs on a thread of its own against an engine that only passes its requests on. Once every fit that is
//! still running has asked, the real engine answers them all at once.

use super::{Cancel, Engine, Parcel, Request, Sums};
use crate::matrix::Shape;
use crate::{Error, Result};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

/// The engine of one fold's fit.
struct Member {
    shape: Shape,
    name: String,
    speed: f64,
    line: Mutex<(Sender<Parcel>, Receiver<Sums>)>,
}

impl Engine for Member {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn speed(&self) -> f64 {
        self.speed
    }

    fn sums(&self, requests: &[Request], _: &Cancel) -> Result<Vec<Sums>> {
        let line = self.line.lock().map_err(|_| Error::Cancelled)?;
        let ask =
            |request| line.0.send(Parcel::of(request)).ok().and_then(|()| line.1.recv().ok()).ok_or(Error::Cancelled);
        requests.iter().map(ask).collect()
    }
}

/// Runs `fit` once for each (held-out fold, shape of the other rows). Returns the results, and the reads that they took.
pub fn fit_together<T: Send>(
    engine: &dyn Engine,
    folds: Vec<(Option<u8>, Shape)>,
    cancel: &Cancel,
    fit: impl Fn(&dyn Engine, Option<u8>) -> Result<T> + Sync,
) -> Result<(Vec<T>, f64)> {
    let threads = rayon::current_num_threads().div_ceil(folds.len());
    std::thread::scope(|scope| {
        let (mut lines, mut fits) = (Vec::new(), Vec::new());
        for (held_out, shape) in folds {
            let ((asks, asked), (answers, answered), fit) = (channel(), channel(), &fit);
            let member =
                Member { shape, name: engine.name(), speed: engine.speed(), line: Mutex::new((asks, answered)) };
            lines.push((held_out, asked, answers));
            fits.push(scope.spawn(move || {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
                pool.map_err(Error::no_threads)?.install(|| fit(&member, held_out))
            }));
        }
        let mut reads = 0.0;
        loop {
            // A fit that has ended has hung up.
            let mut parcels = Vec::new();
            lines.retain(|(_, asked, _)| asked.recv().map(|parcel: Parcel| parcels.push(parcel)).is_ok());
            if lines.is_empty() {
                break;
            }
            let requests =
                parcels.iter().zip(&lines).map(|(parcel, &(held_out, ..))| Request { held_out, ..parcel.request() });
            for (sums, (.., answers)) in engine.sums(&requests.collect::<Vec<_>>(), cancel)?.into_iter().zip(&lines) {
                drop(answers.send(sums));
            }
            reads += 1.0;
        }
        let results = fits.into_iter().map(|fit| fit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok((results.collect::<Result<_>>()?, reads))
    })
}
