//! Judges the fits along a path by other data, which is never trained on.

use super::setup::Setup;
use super::{Task, result};
use crate::error::bad_input;
use crate::model::{Ask, Model, Scored};
use crate::read::Source;
use crate::{Error, Result, linalg};

/// The weight of the labelled rows, and their summed loss under each θ. One read scores them all.
pub fn losses(task: Task, setup: &Setup, data: &Source, thetas: Vec<Vec<f64>>) -> Result<(f64, Vec<f64>)> {
    let fits = thetas.len();
    let outputs = task.engine.shape().outputs();
    let (intercepts, coefficients) = result::by_feature(task, &result::in_data_units(task, thetas.concat()));
    // Its outputs are those of all fits, side by side.
    let stack = result::unfitted(task, setup, intercepts, coefficients);
    let of_batch = |scored: Scored| {
        let rows = 0..scored.labels.len();
        let mut losses = vec![0.0; fits];
        for (row, logits) in scored.logits.chunks(fits * outputs).enumerate() {
            for (loss, logits) in losses.iter_mut().zip(logits.chunks(outputs)) {
                *loss += scored.weight(row) * loss_of(&scored, row, logits);
            }
        }
        (rows.map(|row| scored.weight(row)).sum::<f64>(), losses)
    };
    let mut weight = 0.0;
    let mut totals = vec![0.0; fits];
    let ask = Ask { labels: true, memory: task.options.memory, cancel: task.options.cancel.clone(), ..Ask::default() };
    let scored = stack.score(data, &ask, of_batch, |(more, losses)| {
        weight += more;
        linalg::add_scaled(1.0, &losses, &mut totals);
        Ok(())
    });
    if let Err(Error::Input(cause)) = &scored {
        bad_input!("the validation data cannot be scored: {cause}");
    }
    scored?;
    if weight == 0.0 {
        bad_input!("the validation data has no labelled rows");
    }
    Ok((weight, totals))
}

/// ln Σ exp z − z of the row's class.
fn loss_of(scored: &Scored, row: usize, logits: &[f64]) -> f64 {
    if let [z] = *logits {
        return z.max(0.0) + (-z.abs()).exp().ln_1p() - scored.shares(row)[1] * z;
    }
    let top = logits[Model::class_of(logits)];
    top + logits.iter().map(|z| (z - top).exp()).sum::<f64>().ln() - logits[scored.labels[row] as usize]
}
