//! The range of each column within each class. It shows the columns that separate classes by themselves.

use super::{Matrix, Span};
use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

const TILE_ROWS: usize = 64;

/// In working units. Once the classes are seen to overlap in every dense column, those ranges are no longer widened.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClassRanges {
    columns: usize,
    /// Class after class.
    least: Vec<f64>,
    greatest: Vec<f64>,
}

/// Classes whose values are all at or above a threshold, while those of the other classes are all at or below it.
pub struct Split {
    /// Those classes.
    pub above: Vec<usize>,
    /// The threshold.
    pub threshold: f64,
}

impl ClassRanges {
    fn classes(&self) -> usize {
        self.least.len() / self.columns.max(1)
    }

    fn of(&self, class: usize, column: usize) -> (f64, f64) {
        (self.least[class * self.columns + column], self.greatest[class * self.columns + column])
    }

    /// From the least value of any class to the greatest.
    pub fn width(&self, column: usize) -> f64 {
        let mut least = f64::MAX;
        let mut greatest = f64::MIN;
        for class in 0..self.classes() {
            let (low, high) = self.of(class, column);
            least = least.min(low);
            greatest = greatest.max(high);
        }
        greatest - least
    }

    /// The number of classes in which a column has a value above zero.
    pub fn classes_with(&self, column: usize) -> usize {
        (0..self.classes()).filter(|&class| self.of(class, column).1 > 0.0).count()
    }

    /// All that a column makes. Without an intercept, a threshold has to be zero.
    pub fn splits(&self, column: usize, has_intercept: bool) -> Vec<Split> {
        let mut splits = Vec::new();
        if self.width(column) == 0.0 {
            return splits;
        }
        let mut order = Vec::from_iter(0..self.classes());
        order.sort_by(|&a, &b| {
            let [a, b] = [a, b].map(|class| self.of(class, column));
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        let mut low = f64::NEG_INFINITY;
        for position in 1..order.len() {
            let (least, greatest) = self.of(order[position - 1], column);
            low = low.max(greatest);
            let (high, next_greatest) = self.of(order[position], column);
            let threshold = if has_intercept { 0.5 * (low + high) } else { 0.0 };
            // Classes that have one and the same value stay together.
            if low <= threshold && threshold <= high && least < next_greatest {
                splits.push(Split { above: order[position..].to_vec(), threshold });
            }
        }
        splits
    }

    /// Adds the ranges of other rows.
    pub fn merge(mut self, other: Self) -> Self {
        for cell in 0..self.least.len() {
            self.least[cell] = self.least[cell].min(other.least[cell]);
            self.greatest[cell] = self.greatest[cell].max(other.greatest[cell]);
        }
        self
    }

    /// Widens consecutive ranges, from the cell `first` on.
    #[inline(always)]
    fn widen(&mut self, first: usize, values: &[f64]) {
        for ((least, greatest), &x) in self.least[first..].iter_mut().zip(&mut self.greatest[first..]).zip(values) {
            *least = if x < *least { x } else { *least };
            *greatest = if x > *greatest { x } else { *greatest };
        }
    }

    /// Whether no further rows could make the column split the classes.
    fn overlaps(&self, column: usize) -> bool {
        let has_all_classes = (0..self.classes()).all(|class| self.of(class, column).0.is_finite());
        has_all_classes && self.width(column) > 0.0 && self.splits(column, true).is_empty()
    }
}

impl Matrix {
    /// Over the rows that have weight.
    pub fn class_ranges(&self) -> ClassRanges {
        let pieces = self.map_pieces(self.pieces_for(self.shape.parameters()).min(8), |spans| self.ranges_of(&spans));
        pieces.into_iter().reduce(ClassRanges::merge).expect("at least one piece")
    }

    fn ranges_of(&self, spans: &[Span]) -> ClassRanges {
        let columns = self.shape.columns;
        let dense_columns = self.shape.dense_columns;
        let classes = self.shape.class_weights.len();
        let cells = classes * columns;
        let mut ranges =
            ClassRanges { columns, least: vec![f64::INFINITY; cells], greatest: vec![f64::NEG_INFINITY; cells] };
        let mut rows_of_class = vec![0usize; classes];
        let mut entries = vec![0usize; cells];
        let mut trail = self.trail();
        let mut tile = vec![0.0; TILE_ROWS * dense_columns];
        let mut reads_dense = dense_columns > 0;
        let mut tiles = 0usize;
        for Span { block, rows, .. } in spans {
            let affine = block.dense.frame.to(&self.frame);
            for top in rows.clone().step_by(TILE_ROWS) {
                if !reads_dense && block.sparse.is_none() {
                    break;
                }
                let rows = top..rows.end.min(top + TILE_ROWS);
                trail.visit(block, rows.clone());
                if reads_dense {
                    block.dense.tile(rows.clone(), &affine, &mut tile, dense_columns);
                }
                dispatch!(crate::simd::level(), _ => for row in rows.filter(|&row| block.weight(row) > 0.0) {
                    for class in block.classes_of(row) {
                        rows_of_class[class] += 1;
                        if reads_dense {
                            ranges.widen(class * columns, &tile[(row - top) * dense_columns..][..dense_columns]);
                        }
                        if let Some(sparse) = &block.sparse {
                            sparse.for_each_in(row, |j, x| {
                                ranges.widen(class * columns + dense_columns + j, &[x]);
                                entries[class * columns + dense_columns + j] += 1;
                            });
                        }
                    }
                });
                tiles += 1;
                if reads_dense && tiles.is_power_of_two() {
                    reads_dense = !(0..dense_columns).all(|column| ranges.overlaps(column));
                }
            }
        }
        for (cell, &stored) in entries.iter().enumerate() {
            if cell % columns >= dense_columns && stored < rows_of_class[cell / columns] {
                ranges.widen(cell, &[0.0]);
            }
        }
        ranges
    }
}
