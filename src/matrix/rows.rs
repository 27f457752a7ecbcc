//! The same values with other facts about their rows: balanced weights, folds, or no centring.

use super::{Block, Frame, Matrix, Shape};
use crate::random;

/// The fold of a row that is never held out.
const NO_FOLD: u8 = u8::MAX;

impl Matrix {
    fn with_blocks(&self, blocks: Vec<Block>, frame: Frame) -> Self {
        Self::in_frame(blocks, self.shape.columns - self.shape.dense_columns, self.shape.class_weights.len(), frame)
    }

    /// Every class gets the same share of the total weight, which stays as it was.
    pub fn balanced(&self) -> Self {
        let weights = &self.shape.class_weights;
        let factors: Vec<f64> =
            weights.iter().map(|weight| self.shape.weight() / weights.len() as f64 / weight).collect();
        let balance = |block: &Block| {
            let row = |(row, &label): (usize, &f32)| match factors[..] {
                [no, yes] => {
                    let (no, yes) = (no * (1.0 - f64::from(label)), yes * f64::from(label));
                    ((yes / (no + yes)) as f32, block.weight(row) * (no + yes))
                }
                _ => (label, block.weight(row) * factors[label as usize]),
            };
            let (labels, weights): (Vec<f32>, Vec<f64>) = block.labels.iter().enumerate().map(row).unzip();
            Block { labels: labels.into(), weights: Some(weights.into()), ..block.clone() }
        };
        self.with_blocks(self.blocks.iter().map(balance).collect(), self.frame.clone())
    }

    /// In working units that keep zero at zero, as a model without an intercept needs.
    pub fn uncentred(&self) -> Self {
        let mut frame = Frame::identity(self.shape.dense_columns);
        for (j, scale) in frame.scale.iter_mut().enumerate() {
            let (shift, old) = self.frame.of(j);
            *scale = old.min(2f64.powf(-shift.abs().log2().round()));
        }
        Self { frame, ..self.clone() }
    }

    /// Deals the rows of each class out to the folds, in rounds that start at random.
    /// A class of one row is never held out, so every fold's training rows have every class.
    pub fn with_folds(&self, folds: usize, seed: u32) -> Self {
        let class_of = |label: f32| (label + 0.5) as usize;
        let mut sizes = vec![0usize; self.shape.class_weights.len()];
        for block in &self.blocks {
            block
                .labels
                .iter()
                .enumerate()
                .for_each(|(row, &label)| sizes[class_of(label)] += usize::from(block.weight(row) > 0.0));
        }
        let mut dealt = vec![0; sizes.len()];
        let deal = |block: &Block| {
            let mut fold = |(row, &label): (usize, &f32)| {
                let class = class_of(label);
                if sizes[class] < 2 || block.weight(row) == 0.0 {
                    return NO_FOLD;
                }
                let (round, turn) = (dealt[class] / folds, dealt[class] % folds);
                dealt[class] += 1;
                ((turn + (random::uniform(seed, round * sizes.len() + class) * folds as f32) as usize) % folds) as u8
            };
            Block {
                folds: Some(block.labels.iter().enumerate().map(&mut fold).collect::<Vec<_>>().into()),
                ..block.clone()
            }
        };
        Self { blocks: self.blocks.iter().map(deal).collect(), ..self.clone() }
    }

    /// With one fold given for each row.
    pub fn with_given_folds(&self, folds: &super::Buffer<u8>) -> Self {
        let with = |(block, &base): (&Block, &usize)| Block {
            folds: Some(folds.slice(base..base + block.rows())),
            ..block.clone()
        };
        Self { blocks: self.blocks.iter().zip(&self.bases).map(with).collect(), ..self.clone() }
    }

    /// The shape without the weight of one fold.
    pub fn shape_without(&self, fold: Option<u8>) -> Shape {
        let mask = |block: &Block| {
            let weights = (0..block.rows()).map(|row| if block.is_in(fold, row) { 0.0 } else { block.weight(row) });
            Block { weights: Some(weights.collect::<Vec<_>>().into()), ..block.clone() }
        };
        self.with_blocks(self.blocks.iter().map(mask).collect(), self.frame.clone()).shape
    }

    /// The number of rows that have weight.
    pub fn weighted_rows(&self) -> usize {
        let count = |block: &Block| {
            block
                .weights
                .as_ref()
                .map_or(block.rows(), |weights| weights.iter().filter(|&&weight| weight > 0.0).count())
        };
        self.blocks.iter().map(count).sum()
    }
}
