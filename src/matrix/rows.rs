//! The same values with other facts about their rows: balanced weights and folds, and what they add up to.

use super::{Block, Groups, Matrix, Shape, Span, label_and_minority};
use crate::random;

/// The fold of a row that is never held out.
const NO_FOLD: u8 = u8::MAX;

impl Matrix {
    /// Each block in turn, within the memory budget.
    fn walk(&self) -> impl Iterator<Item = &Block> {
        let mut trail = self.trail();
        self.blocks.iter().inspect(move |block| trail.visit(block, 0..block.rows()))
    }

    /// Given the weight of each class, gives them all the same share of the total, which stays as it was.
    pub fn balanced(&self, weights: &[f64]) -> crate::Result<Self> {
        let factors: Vec<f64> =
            weights.iter().map(|weight| weights.iter().sum::<f64>() / weights.len() as f64 / weight).collect();
        let balance = |block: &Block| {
            let mut block = block.clone();
            let mut weights = Vec::new();
            if block.minorities.is_none() {
                weights.extend((0..block.rows()).map(|row| block.weight(row) * factors[block.labels[row] as usize]));
            } else {
                let mut labels = Vec::new();
                let mut minorities = Vec::new();
                for row in 0..block.rows() {
                    let [no, yes] = [0, 1].map(|class| factors[class] * block.shares(row)[class]);
                    let (label, minority) = label_and_minority([no, yes]);
                    labels.push(label);
                    minorities.push(minority);
                    weights.push(block.weight(row) * (no + yes));
                }
                block.labels = self.spill.keep(labels)?;
                block.minorities = Some(self.spill.keep(minorities)?);
            }
            Ok(Block { weights: Some(self.spill.keep(weights)?), ..block })
        };
        Ok(self.with_blocks(self.walk().map(balance).collect::<crate::Result<_>>()?))
    }

    /// Deals the rows of each class out to the folds, in rounds that start at random.
    /// A class of one row is never held out, so every fold's training rows have every class.
    pub fn with_folds(&self, folds: usize, seed: u32) -> Self {
        if self.blocks.iter().any(|block| block.groups.is_some()) {
            return self.with_folds_of_groups(folds, seed);
        }
        let mut sizes = vec![0usize; self.shape.class_weights.len()];
        for block in self.walk() {
            block
                .labels
                .iter()
                .enumerate()
                .for_each(|(row, &label)| sizes[label as usize] += usize::from(block.weight(row) > 0.0));
        }
        let mut dealt = vec![0; sizes.len()];
        let deal = |block: &Block| {
            let mut fold = |(row, &label): (usize, &f32)| {
                let class = label as usize;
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
        Self { blocks: self.walk().map(deal).collect(), ..self.clone() }
    }

    fn with_folds_of_groups(&self, folds: usize, seed: u32) -> Self {
        let mut groups = Groups::default();
        for block in self.walk() {
            for (row, &group) in block.groups.iter().flat_map(|groups| groups.iter()).enumerate() {
                for class in block.classes_of(row) {
                    groups.add(group, class);
                }
            }
        }
        let fold_of = groups.deal(&vec![1.0; folds], NO_FOLD, seed);
        let deal = |block: &Block| {
            let folds =
                block.groups.as_ref().map(|groups| Vec::from_iter(groups.iter().map(|group| fold_of[group])).into());
            Block { folds, ..block.clone() }
        };
        Self { blocks: self.walk().map(deal).collect(), ..self.clone() }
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
        let mut shape = Shape {
            class_weights: vec![0.0; self.shape.class_weights.len()],
            least_weight: f64::INFINITY,
            offset_sum: 0.0,
            ..self.shape
        };
        for (weights, least, offsets) in
            self.map_pieces(shape.rows.div_ceil(1 << 18), |spans| weigh_classes(self, &spans, fold))
        {
            crate::linalg::add_scaled(1.0, &weights, &mut shape.class_weights);
            shape.offset_sum += offsets;
            shape.least_weight = shape.least_weight.min(least);
        }
        shape
    }

    /// The number of rows that have weight.
    pub fn weighted_rows(&self) -> usize {
        let weightless = |block: &Block| {
            block.weights.iter().flat_map(|weights| weights.iter()).filter(|&&weight| weight == 0.0).count()
        };
        self.shape.rows - self.walk().map(weightless).sum::<usize>()
    }
}

/// The weight of each class, the least positive weight of a row, and the weighted sum of the offsets.
fn weigh_classes(matrix: &Matrix, spans: &[Span], held_out: Option<u8>) -> (Vec<f64>, f64, f64) {
    let (classes, mut trail) = (matrix.shape.class_weights.len(), matrix.trail());
    let (mut totals, mut least) = (vec![0.0; classes], f64::INFINITY);
    let mut offsets = 0.0;
    for Span { block, rows, .. } in spans {
        trail.visit(block, rows.clone());
        let labels = &block.labels[rows.clone()];
        if classes == 2 && block.weights.is_none() && block.offsets.is_none() && held_out.is_none() {
            let (groups, rest) = labels.as_chunks::<8>();
            let mut sums = [0.0; 8];
            groups.iter().for_each(|group| (0..8).for_each(|lane| sums[lane] += f64::from(group[lane])));
            let positive = sums.iter().sum::<f64>() + rest.iter().map(|&y| f64::from(y)).sum::<f64>();
            (totals[0], totals[1]) = (totals[0] + labels.len() as f64 - positive, totals[1] + positive);
            least = least.min(1.0);
            continue;
        }
        for (row, &label) in rows.clone().zip(labels) {
            let weight = if block.is_in(held_out, row) { 0.0 } else { block.weight(row) };
            offsets += weight * block.offset(row);
            let mut add = |class: usize, weight: f64| {
                totals[class] += weight;
                least = if weight > 0.0 { least.min(weight) } else { least };
            };
            if classes == 2 {
                let [no, yes] = block.shares(row);
                add(0, weight * no);
                add(1, weight * yes);
            } else {
                add(label as usize, weight);
            }
        }
    }
    (totals, least, offsets)
}
