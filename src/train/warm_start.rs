//! An earlier model's coefficients, as a guess of θ.

use super::Task;
use crate::design::ClassIndex;
use crate::model::Model;
use crate::read::Dialect;

/// Columns are standardised, so a parameter past this is further from the optimum than zero is.
const WILD: f64 = 1e6;

/// Features are matched by name, or by position where either side has no names. What the model lacks starts at zero.
/// `held` marks the parameters that stay at zero.
pub fn guess(task: Task, held: &[bool]) -> Option<Vec<f64>> {
    let model: &Model = task.options.init.as_deref()?;
    let encoded = task.encoded;
    let width = held.len();
    let old_feature: Vec<Option<usize>> = match (&encoded.feature_names, &model.features) {
        (Some(names), Some(old)) => {
            let positions = foldhash::HashMap::from_iter(old.iter().zip(0..));
            names.iter().map(|name| positions.get(name).copied()).collect()
        }
        _ => (0..encoded.features).map(|feature| (feature < model.width()).then_some(feature)).collect(),
    };

    // One row for each class. With two, the first had no coefficients.
    let dialect = Dialect::default();
    let old_classes = ClassIndex::new(&model.classes, &model.design.labels.matching, &dialect);
    let mut theta = vec![0.0; encoded.classes.len() * width];
    for (row, class) in theta.chunks_mut(width).zip(&encoded.classes) {
        let Some(output) =
            old_classes.find(class).and_then(|old| (old + model.outputs()).checked_sub(model.classes.len()))
        else {
            continue;
        };
        row[0] = model.intercepts[output];
        for (entry, &feature) in row[1..].iter_mut().zip(&encoded.feature_of_column) {
            *entry = old_feature[feature as usize].map_or(0.0, |old| model.coefficients[output][old]);
        }
        move_to_references(task, held, row);
        for column in 0..encoded.matrix.shape().dense_columns {
            let (shift, scale) = encoded.matrix.frame().of(column);
            row[0] += if held[1 + column] && held[0] { 0.0 } else { row[1 + column] * shift };
            row[1 + column] /= scale;
        }
        for (entry, _) in row.iter_mut().zip(held).filter(|(_, is_held)| **is_held) {
            *entry = 0.0;
        }
    }
    if encoded.classes.len() == 2 {
        theta = (0..width).map(|j| theta[width + j] - theta[j]).collect();
    }
    Some(theta).filter(|theta| theta.iter().all(|entry| entry.abs() <= WILD))
}

/// The model may have had other reference levels. The intercept takes over what the present ones had.
fn move_to_references(task: Task, held: &[bool], row: &mut [f64]) {
    for factor in task.encoded.factors.iter().filter(|_| !held[0]) {
        let Some(reference) = factor.columns.clone().find(|&column| held[1 + column]) else { continue };
        let level = row[1 + reference];
        row[0] += level;
        for column in factor.columns.clone() {
            row[1 + column] -= level;
        }
    }
}
