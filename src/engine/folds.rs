//! Lets the fits of several folds share each read of the data.
//!
//! Each fit runs on a thread of its own against an engine that only passes its requests on. Once every fit that is
//! still running has asked, each real engine answers all that are on its data at once.

use super::{Cancel, Engine, LocalRows, Parcel, Processor, Request, Sums};
use crate::matrix::Shape;
use crate::{Error, Result};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

enum Question {
    Sums(Parcel),
    Total(f64),
}

enum Answer {
    Sums(Box<Sums>),
    Total(f64),
}

/// The engine of one fold's fit.
pub struct Member {
    shape: Shape,
    name: String,
    processor: Processor,
    room: usize,
    local_rows: Option<LocalRows>,
    line: Mutex<(Sender<Question>, Receiver<Answer>)>,
}

impl Member {
    /// Waits until every running fit has called this, and returns the sum of their values.
    pub fn total(&self, value: f64) -> Result<f64> {
        let Answer::Total(total) = self.ask(Question::Total(value))? else { unreachable!("the answer fits") };
        Ok(total)
    }

    fn ask(&self, question: Question) -> Result<Answer> {
        let line = self.line.lock().map_err(|_| Error::Cancelled)?;
        line.0.send(question).map_err(|_| Error::Cancelled)?;
        line.1.recv().map_err(|_| Error::Cancelled)
    }
}

impl Engine for Member {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn processor(&self) -> Processor {
        self.processor
    }

    fn room(&self) -> usize {
        self.room
    }

    fn local_rows(&self) -> Option<LocalRows> {
        self.local_rows.clone()
    }

    fn sums(&self, requests: &[Request], _: &Cancel) -> Result<Vec<Sums>> {
        let mut answers = Vec::new();
        for request in requests {
            let Answer::Sums(sums) = self.ask(Question::Sums(Parcel::of(request)))? else {
                unreachable!("the answer fits")
            };
            answers.push(*sums);
        }
        Ok(answers)
    }
}

/// The other end of a member's line. A fit that has ended has hung up.
struct Line<'a> {
    engine: &'a dyn Engine,
    held_out: Option<u8>,
    questions: Receiver<Question>,
    answers: Sender<Answer>,
}

/// The rows of one fit.
pub struct Share<'a> {
    /// Has them, and the held-out ones.
    pub engine: &'a dyn Engine,
    /// The fold to leave out.
    pub held_out: Option<u8>,
    /// Without that fold.
    pub shape: Shape,
}

/// Runs `fit` once for each share, given its number. Returns the results, and the reads that they took.
pub fn fit_together<T: Send>(
    shares: Vec<Share>,
    cancel: &Cancel,
    fit: impl Fn(&Member, usize) -> Result<T> + Sync,
) -> Result<(Vec<T>, f64)> {
    let threads = rayon::current_num_threads().div_ceil(shares.len());
    let room = shares[0].engine.room() / shares.len();
    let fit = &fit;
    std::thread::scope(|scope| {
        let mut lines = Vec::new();
        let mut fits = Vec::new();
        for (number, Share { engine, held_out, shape }) in shares.into_iter().enumerate() {
            let (asks, questions) = channel();
            let (answers, hears) = channel();
            let line = Mutex::new((asks, hears));
            let local_rows = engine.local_rows().map(|rows| LocalRows { held_out, ..rows });
            let member = Member { shape, name: engine.name(), processor: engine.processor(), room, local_rows, line };
            lines.push(Line { engine, held_out, questions, answers });
            fits.push(scope.spawn(move || {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
                pool.map_err(Error::no_threads)?.install(|| fit(&member, number))
            }));
        }
        let reads = serve(lines, cancel)?;
        let results = fits.into_iter().map(|fit| fit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok((results.collect::<Result<_>>()?, reads))
    })
}

/// Answers questions until every fit has ended. Returns the number of reads.
fn serve(lines: Vec<Line>, cancel: &Cancel) -> Result<f64> {
    let mut reads = 0.0;
    let mut running: Vec<&Line> = lines.iter().collect();
    let mut waiting = Vec::new();
    let mut total = 0.0;
    while !running.is_empty() {
        let mut parcels = Vec::new();
        for line in std::mem::take(&mut running) {
            match line.questions.recv() {
                Ok(Question::Sums(parcel)) => {
                    parcels.push(parcel);
                    running.push(line);
                }
                Ok(Question::Total(value)) => {
                    total += value;
                    waiting.push(line);
                }
                Err(_) => {}
            }
        }
        if running.is_empty() {
            for line in &waiting {
                drop(line.answers.send(Answer::Total(total)));
            }
            total = 0.0;
            running.append(&mut waiting);
            continue;
        }
        let asked = Vec::from_iter(running.iter().zip(&parcels));
        for group in asked.chunk_by(|a, b| std::ptr::addr_eq(a.0.engine, b.0.engine)) {
            let mut requests = Vec::new();
            for (line, parcel) in group {
                requests.push(Request { held_out: line.held_out, ..parcel.request() });
            }
            for (sums, (line, _)) in group[0].0.engine.sums(&requests, cancel)?.into_iter().zip(group) {
                drop(line.answers.send(Answer::Sums(Box::new(sums))));
            }
        }
        reads += 1.0;
    }
    Ok(reads)
}
