//! Seeded problems.

use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use std::sync::Arc;
use wlogit::matrix::{Block, Matrix, Sparse};
use wlogit::read::ArrayPart;
use wlogit::{Array, ColumnOptions, Dense, Labels, Order, Source};

/// SplitMix64.
pub struct Rng(pub u64);

impl Rng {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.uniform() * bound as f64) as usize
    }

    pub fn normals(&mut self, count: usize, size: f64) -> Vec<f64> {
        (0..count).map(|_| size * self.normal()).collect()
    }
}

/// Rows, and a class for each.
#[derive(Clone)]
pub struct Problem {
    pub x: Vec<Vec<f64>>,
    pub y: Vec<usize>,
    pub classes: usize,
    pub weights: Option<Vec<f64>>,
    pub offsets: Option<Vec<f64>>,
}

impl Problem {
    /// Correlated columns that f32 holds exactly, and two classes from a logistic model.
    pub fn new(seed: u64, rows: usize, columns: usize) -> Self {
        Self::with(seed, rows, columns, 2, 1.0)
    }

    /// With only a share `density` of the values non-zero.
    pub fn with(seed: u64, rows: usize, columns: usize, classes: usize, density: f64) -> Self {
        let mut rng = Rng(seed);
        let size = 1.0 / (density * columns as f64).max(1.0).sqrt();
        let truth: Vec<_> = (0..classes).map(|_| rng.normals(columns, size)).collect();
        let (mut x, mut y) = (Vec::new(), Vec::new());
        for _ in 0..rows {
            let mut last = 0.0;
            let mut next = |_| {
                last = 0.6 * last + 3.0 * (rng.uniform() - 0.5);
                if density >= 1.0 || rng.uniform() < density { f64::from(last as f32) } else { 0.0 }
            };
            let row: Vec<f64> = (0..columns).map(&mut next).collect();
            let logit = |w: &Vec<f64>| w.iter().zip(&row).map(|(w, x)| w * x).sum::<f64>() - (-rng.uniform().ln()).ln();
            y.push(truth.iter().map(logit).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0);
            x.push(row);
        }
        Self { x, y, classes, weights: None, offsets: None }
    }

    pub fn columns(&self) -> usize {
        self.x[0].len()
    }

    pub fn map_column(&mut self, column: usize, map: impl Fn(f64) -> f64) {
        self.x.iter_mut().for_each(|row| row[column] = map(row[column]));
    }

    /// The first `columns` columns of some rows, in f64.
    fn dense(rows: &[Vec<f64>], columns: usize) -> Dense {
        let values: Vec<f64> = rows.iter().flat_map(|row| &row[..columns]).copied().collect();
        Dense::new(values, rows.len(), columns, Order::RowMajor)
    }

    /// The other columns, without values if all are 1.
    fn sparse(rows: &[Vec<f64>], dense_columns: usize) -> Sparse {
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in rows {
            for (index, &value) in (0..).zip(&row[dense_columns..]).filter(|(_, value)| **value != 0.0) {
                indices.push(index);
                values.push(value);
            }
            starts.push(indices.len() as u64);
        }
        let values = values.iter().any(|&value| value != 1.0).then(|| values.into());
        Sparse::new(starts.into(), indices.into(), values)
    }

    /// A matrix in blocks of `height` rows, whose columns from `dense_columns` on are sparse. Row i is in fold i mod 3.
    pub fn matrix(&self, dense_columns: usize, height: usize, store: impl Fn(Dense) -> Dense) -> Arc<Matrix> {
        let block = |first: usize| {
            let rows = first..self.x.len().min(first.saturating_add(height));
            let x = &self.x[rows.clone()];
            let sparse = (dense_columns < self.columns()).then(|| Self::sparse(x, dense_columns));
            let labels: Vec<f32> = self.y[rows.clone()].iter().map(|&y| y as f32).collect();
            let part = |all: &Option<Vec<f64>>| all.as_ref().map(|all| all[rows.clone()].to_vec().into());
            let folds =
                self.weights.as_ref().map(|_| rows.clone().map(|row| (row % 3) as u8).collect::<Vec<_>>().into());
            let block = Block::new(store(Self::dense(x, dense_columns)), sparse, labels.into());
            Block { weights: part(&self.weights), offsets: part(&self.offsets), folds, ..block }
        };
        Matrix::new(
            (0..self.x.len()).step_by(height).map(block).collect(),
            self.columns() - dense_columns,
            self.classes,
        )
        .into()
    }

    /// As an array for `train`, dense or sparse.
    pub fn source(&self, sparse: bool) -> Source {
        let labels = Labels::from_numbers("y", self.y.iter().map(|&y| y as f32).collect::<Vec<_>>().into()).unwrap();
        let dense = Self::dense(&self.x, if sparse { 0 } else { self.columns() });
        let part =
            ArrayPart { name: "x".into(), dense: dense.clone(), sparse: sparse.then(|| Self::sparse(&self.x, 0)) };
        let weights = self.weights.clone().map(Into::into);
        Source::Array(Array {
            note: None,
            parts: vec![part],
            columns: self.columns(),
            weights,
            ..Array::dense(dense, Some(labels))
        })
    }

    /// As a table with the columns x0, x1, … and y, then w and o if there are weights and offsets, then `more`.
    pub fn table(&self, more: &[(&str, Vec<f64>)]) -> (Source, ColumnOptions) {
        let column = |j: usize| (format!("x{j}"), self.x.iter().map(|row| row[j]).collect());
        let mut columns: Vec<(String, Vec<f64>)> = (0..self.columns()).map(column).collect();
        let features = columns.iter().map(|(name, _)| name.clone()).collect();
        columns.push(("y".into(), self.y.iter().map(|&y| y as f64).collect()));
        let mut add = |name: &str, values: Option<&Vec<f64>>| {
            columns.push((name.into(), values?.clone()));
            Some(name.to_owned())
        };
        let weights = add("w", self.weights.as_ref());
        let offset = add("o", self.offsets.as_ref());
        for (name, values) in more {
            add(name, Some(values));
        }
        let arrays = columns.into_iter().map(|(name, values)| (name, Arc::new(Float64Array::from(values)) as ArrayRef));
        let batch = RecordBatch::try_from_iter(arrays).unwrap();
        let source = Source::from_arrow(batch.schema(), vec![batch], &Default::default()).unwrap();
        (source, ColumnOptions { target: Some("y".into()), features, weights, offset, ..ColumnOptions::default() })
    }

    /// Only some of the rows.
    pub fn part(&self, keeps: impl Fn(usize) -> bool) -> Self {
        let rows = Vec::from_iter((0..self.y.len()).filter(|&row| keeps(row)));
        let of_rows = |values: &Vec<f64>| rows.iter().map(|&row| values[row]).collect();
        Self {
            x: rows.iter().map(|&row| self.x[row].clone()).collect(),
            y: rows.iter().map(|&row| self.y[row]).collect(),
            classes: self.classes,
            weights: self.weights.as_ref().map(of_rows),
            offsets: self.offsets.as_ref().map(of_rows),
        }
    }

    /// As text, with the columns x0, x1, … and y, then w and o if there are weights and offsets.
    pub fn csv(&self) -> String {
        let extras = [("w", &self.weights), ("o", &self.offsets)];
        let extras: Vec<_> = extras.iter().filter_map(|(name, values)| Some((name, values.as_ref()?))).collect();
        let mut text: String = (0..self.columns()).map(|j| format!("x{j},")).collect::<String>() + "y";
        text.extend(extras.iter().map(|(name, _)| format!(",{name}")));
        for (i, (row, y)) in self.x.iter().zip(&self.y).enumerate() {
            text.push('\n');
            text.extend(row.iter().map(|x| format!("{x:?},")));
            text += &y.to_string();
            text.extend(extras.iter().map(|(_, values)| format!(",{}", values[i])));
        }
        text + "\n"
    }
}
