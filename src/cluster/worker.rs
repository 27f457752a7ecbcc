//! Holds one shard, and answers the driver.

use super::{Call, from_bytes, to_bytes};
use crate::Cancel;
use crate::encode::Staged;
use crate::engine::sieve::{Pairs, Part};
use crate::engine::{Engine, Parcel};
use crate::error::bad_input;
use crate::matrix::{Matrix, Spill};
use crate::{Options, Result, Source};
use std::sync::Arc;

const OUT_OF_ORDER: &str = "a worker needs a table, and its messages in order";

/// One shard of a table.
pub struct Worker {
    source: Source,
    options: Options,
    spill: Arc<Spill>,
    state: State,
}

enum State {
    New,
    Read(Staged),
    Finished(Matrix),
    /// An empty shard has no engine.
    Started(Option<Box<Shard>>),
}

struct Shard {
    engine: Box<dyn Engine>,
    pairs: Pairs,
    parts: Vec<(Part, Box<dyn Engine>)>,
}

impl Worker {
    /// Of the options, only those about the machine count here.
    pub fn new(source: Source, options: Options) -> Self {
        Self { source, spill: Spill::new(options.memory), options, state: State::New }
    }

    /// Answers one message of the driver.
    pub fn answer(&mut self, message: &[u8], cancel: &Cancel) -> Result<Vec<u8>> {
        let (answer, state) = match (from_bytes(message)?, std::mem::replace(&mut self.state, State::New), &self.source)
        {
            (Call::Read(reading), _, Source::Table(table)) => {
                let (survey, staged) = reading.read(table, &self.spill, cancel)?;
                (to_bytes(&survey), State::Read(staged))
            }
            (Call::Products(blueprint), State::Read(staged), _) => {
                (to_bytes(&blueprint.products(&staged)), State::Read(staged))
            }
            (Call::Finish(blueprint), State::Read(staged), _) => {
                let matrix = blueprint.finish(staged, &self.spill)?;
                (to_bytes(&(matrix.shape(), matrix.frame())), State::Finished(matrix))
            }
            (Call::Start(frame, class_weights), State::Finished(matrix), _) => {
                let matrix = class_weights.map_or(Ok(matrix.clone()), |weights| matrix.balanced(&weights))?;
                let matrix = Arc::new(matrix.reframed(frame));
                let engine =
                    (matrix.shape().rows > 0).then(|| self.options.engine(&matrix, &mut Vec::new())).transpose()?;
                let share = engine.is_some().then(|| (matrix.shape(), matrix.tally(None)));
                let shard = engine
                    .map(|engine| Box::new(Shard { engine, pairs: Pairs::new(matrix.clone()), parts: Vec::new() }));
                (to_bytes(&share), State::Started(shard))
            }
            (_, State::Started(None), _) => (to_bytes(&None::<()>), State::Started(None)),
            (call, State::Started(Some(mut shard)), _) => {
                (shard.answer(call, &self.options, cancel)?, State::Started(Some(shard)))
            }
            _ => bad_input!("{OUT_OF_ORDER}"),
        };
        self.state = state;
        Ok(answer)
    }
}

impl Shard {
    fn answer(&mut self, call: Call, options: &Options, cancel: &Cancel) -> Result<Vec<u8>> {
        Ok(match call {
            Call::Sums(part, parcels) => {
                let opened = self.parts.iter().find(|(opened, _)| Some(*opened) == part);
                let engine = opened.map_or(&self.engine, |(_, engine)| engine);
                to_bytes(&Some(engine.sums(&Vec::from_iter(parcels.iter().map(Parcel::request)), cancel)?))
            }
            Call::Device => to_bytes(&Some((self.engine.name(), self.engine.processor()))),
            Call::Ranges => to_bytes(&Some(self.pairs.ranges())),
            Call::Recombine(recombination) => to_bytes(&Some(self.pairs.recombine(&recombination)?)),
            Call::TryCut(cut) => to_bytes(&Some(self.pairs.try_cut(&cut, cancel)?)),
            Call::Barrier(theta) => to_bytes(&Some(self.pairs.barrier(&theta, cancel)?)),
            Call::Probe { theta, step } => to_bytes(&Some(self.pairs.probe(&theta, &step, cancel)?)),
            Call::ClusterSums(request) => to_bytes(&Some(self.pairs.cluster_sums(&request, cancel)?)),
            Call::LeverageSums(theta, root) => to_bytes(&Some(self.pairs.leverage_sums(&theta, &root, cancel)?)),
            Call::KeepCut => {
                self.pairs.keep_cut();
                to_bytes(&Some(()))
            }
            Call::Open(part) => {
                self.parts.retain(|(opened, _)| *opened != part);
                let engine = options.engine_of_part(&self.pairs, part)?;
                let answer = to_bytes(&Some(engine.shape()));
                self.parts.push((part, engine));
                answer
            }
            Call::Read(_) | Call::Products(_) | Call::Finish(_) | Call::Start(..) => bad_input!("{OUT_OF_ORDER}"),
        })
    }
}
