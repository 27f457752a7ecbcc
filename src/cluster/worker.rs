//! Holds one shard, and answers the driver.

use super::{Call, from_bytes, to_bytes};
use crate::Cancel;
use crate::encode::{StagedBatch, Survey};
use crate::engine::{Engine, Parcel, Sums};
use crate::error::bad_input;
use crate::matrix::{Matrix, Spill};
use crate::{Options, Result, Source};
use std::sync::Arc;

/// One shard of a table.
pub struct Worker {
    source: Source,
    options: Options,
    spill: Arc<Spill>,
    state: State,
}

enum State {
    New,
    Read(Survey, Vec<StagedBatch>),
    Finished(Matrix),
    /// An empty shard has no engine.
    Started(Option<Box<dyn Engine>>),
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
                let (survey, batches) = reading.read(&**table, &self.spill, cancel)?;
                (to_bytes(&survey), State::Read(survey, batches))
            }
            (Call::Finish(blueprint), State::Read(survey, batches), _) => {
                let matrix = blueprint.finish(&survey, batches, &self.spill)?;
                (to_bytes(&(matrix.shape(), matrix.frame())), State::Finished(matrix))
            }
            (Call::Start(frame, class_weights), State::Finished(matrix), _) => {
                let matrix = class_weights.map_or(Ok(matrix.clone()), |weights| matrix.balanced(&weights))?;
                let matrix = Arc::new(matrix.reframed(frame));
                let engine =
                    (matrix.shape().rows > 0).then(|| self.options.engine(&matrix, &mut Vec::new())).transpose()?;
                let share = engine.as_ref().map(|engine| (matrix.shape(), matrix.tally(), engine.name()));
                (to_bytes(&share), State::Started(engine))
            }
            (Call::Sums(parcels), State::Started(engine), _) => {
                let requests: Vec<_> = parcels.iter().map(Parcel::request).collect();
                let sums: Vec<Sums> =
                    engine.as_ref().map_or(Ok(Vec::new()), |engine| engine.sums(&requests, cancel))?;
                (to_bytes(&sums), State::Started(engine))
            }
            _ => bad_input!("a worker needs a table, and its messages in order"),
        };
        self.state = state;
        Ok(answer)
    }
}
