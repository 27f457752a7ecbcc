//! Weighted statistics of every column, from one pass in f64.

use super::{Frame, Matrix, Span};
use fearless_simd::dispatch;

/// What is known of one column. Rows of weight zero do not count.
#[derive(Clone, Copy, Debug)]
pub struct ColumnSummary {
    /// The weighted mean.
    pub mean: f64,
    /// The weighted standard deviation, with divisor S.
    pub deviation: f64,
    /// The share of the weight on non-zero values.
    pub density: f64,
    /// The least value.
    pub least: f64,
    /// The greatest value.
    pub greatest: f64,
    /// Whether every value is 0 or 1.
    pub is_flag: bool,
}

impl ColumnSummary {
    /// What a standardised penalty multiplies the coefficient by.
    pub fn penalty_scale(&self) -> f64 {
        if self.density > 0.0 && (self.is_flag || self.density < 0.5) {
            self.deviation.hypot(self.mean) / self.density.sqrt()
        } else {
            self.deviation
        }
    }

    /// Whether the column has one value throughout.
    pub fn is_constant(&self) -> bool {
        self.least == self.greatest
    }

    /// Whether a model would be the same without the column.
    pub fn adds_nothing(&self, has_intercept: bool) -> bool {
        self.is_constant() && (has_intercept || self.least == 0.0)
    }
}

/// The summaries of all columns.
#[derive(Clone, Debug)]
pub struct Summary {
    /// In the matrix's order.
    pub columns: Vec<ColumnSummary>,
}

/// Running sums, one array for each so that a dense row updates them as vectors.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    sum: Vec<f64>,
    squares: Vec<f64>,
    non_zero: Vec<f64>,
    least: Vec<f64>,
    greatest: Vec<f64>,
    /// Non-zero once a value is neither 0 nor 1.
    other: Vec<u64>,
    /// Stored entries of each sparse column. Fewer than `rows` means that it has a zero.
    entries: Vec<usize>,
    rows: usize,
}

impl Tally {
    fn new(columns: usize) -> Self {
        Self {
            sum: vec![0.0; columns],
            squares: vec![0.0; columns],
            non_zero: vec![0.0; columns],
            least: vec![f64::INFINITY; columns],
            greatest: vec![f64::NEG_INFINITY; columns],
            other: vec![0; columns],
            entries: vec![0; columns],
            rows: 0,
        }
    }

    /// Adds rows `(weight, values)` to the `N` columns from `first`, in registers.
    #[inline(always)]
    fn add<const N: usize>(
        &mut self,
        first: usize,
        units: ([f64; N], [f64; N]),
        rows: impl Iterator<Item = (f64, [f64; N])>,
    ) {
        macro_rules! in_registers {
            ($($field:ident),*; $body:block) => {
                $(let mut $field: [_; N] = self.$field[first..first + N].try_into().expect("N columns");)*
                $body
                $(self.$field[first..first + N].copy_from_slice(&$field);)*
            };
        }
        in_registers!(sum, squares, non_zero, least, greatest, other; {
            for (weight, x) in rows {
                for j in 0..N {
                    let centred = (x[j] - units.0[j]) * units.1[j];
                    sum[j] += weight * centred;
                    squares[j] += weight * centred * centred;
                    non_zero[j] += if x[j] != 0.0 { weight } else { 0.0 };
                    least[j] = if x[j] < least[j] { x[j] } else { least[j] };
                    greatest[j] = if x[j] > greatest[j] { x[j] } else { greatest[j] };
                    other[j] |= u64::from((x[j] != 0.0) & (x[j] != 1.0));
                }
            }
        });
    }

    #[inline(always)]
    fn add_tile(&mut self, tile: &[f64], rows: &[(usize, f64)], frame: &Frame) {
        let width = frame.shift.len();
        let mut first = 0;
        macro_rules! strips {
            ($($n:literal),*) => {$(
                while width - first >= $n {
                    let strip = |values: &[f64], at: usize| values[at..at + $n].try_into().expect("a whole strip");
                    let rows = rows.iter().map(|&(i, weight)| (weight, strip(tile, i * width + first)));
                    self.add::<$n>(first, (strip(&frame.shift, first), strip(&frame.scale, first)), rows);
                    first += $n;
                }
            )*};
        }
        strips!(8, 4, 1);
    }

    /// Adds the tally of other rows.
    pub fn merge(mut self, other: Self) -> Self {
        for j in 0..self.sum.len() {
            self.sum[j] += other.sum[j];
            self.squares[j] += other.squares[j];
            self.non_zero[j] += other.non_zero[j];
            self.least[j] = self.least[j].min(other.least[j]);
            self.greatest[j] = self.greatest[j].max(other.greatest[j]);
            self.other[j] |= other.other[j];
            self.entries[j] += other.entries[j];
        }
        self.rows += other.rows;
        self
    }
}

impl Matrix {
    /// Summarises every column. A NaN or an infinity makes its column's mean non-finite.
    pub fn summary(&self) -> Summary {
        let tally = self.tally.clone().unwrap_or_else(|| self.tally(None).into());
        self.summary_of(&tally, self.shape.weight())
    }

    /// The same for the rows outside a fold, given their weight.
    pub fn summary_without(&self, fold: u8, weight: f64) -> Summary {
        self.summary_of(&self.tally(Some(fold)), weight)
    }

    fn summary_of(&self, tally: &Tally, total: f64) -> Summary {
        let shape = &self.shape;
        let columns = crate::linalg::tabulate(shape.columns, |j| {
            let (shift, scale) = self.frame.of(j);
            let mean = tally.sum[j] / total;
            let unstored = (j >= shape.dense_columns && tally.entries[j] < tally.rows).then_some(0.0);
            ColumnSummary {
                mean: mean / scale + shift,
                deviation: (tally.squares[j] / total - mean * mean).max(0.0).sqrt() / scale,
                density: tally.non_zero[j] / total,
                least: unstored.into_iter().fold(tally.least[j], f64::min),
                greatest: unstored.into_iter().fold(tally.greatest[j], f64::max),
                is_flag: tally.other[j] == 0,
            }
        });
        Summary { columns }
    }

    /// The sums behind [`Self::summary`].
    pub fn tally(&self, held_out: Option<u8>) -> Tally {
        let tallies = self.map_pieces(self.pieces_for(self.shape.columns), |spans| self.tally_of(&spans, held_out));
        tallies.into_iter().reduce(Tally::merge).expect("at least one piece")
    }

    fn tally_of(&self, spans: &[Span], held_out: Option<u8>) -> Tally {
        let mut trail = self.trail();
        let width = self.shape.dense_columns;
        let height = (4096 / width.max(1)).clamp(16, 128);
        let mut tally = Tally::new(self.shape.columns);
        let (mut tile, mut counted) = (vec![0.0; height * width], Vec::new());
        for Span { block, rows, .. } in spans {
            let to_data_units = block.dense.frame.to(&Frame::identity(width));
            for top in rows.clone().step_by(height) {
                let rows = top..rows.end.min(top + height);
                trail.visit(block, rows.clone());
                counted.clear();
                for row in rows.clone() {
                    if block.weight(row) > 0.0 && !block.is_in(held_out, row) {
                        counted.push((row - top, block.weight(row)));
                    }
                }
                tally.rows += counted.len();
                block.dense.tile(rows, &to_data_units, &mut tile, width);
                dispatch!(crate::simd::level(), _ => tally.add_tile(&tile, &counted, &self.frame));
                let Some(sparse) = &block.sparse else { continue };
                for &(i, weight) in &counted {
                    sparse.for_each_in(top + i, |column, x| {
                        tally.add(width + column, ([0.0], [1.0]), std::iter::once((weight, [x])));
                        tally.entries[width + column] += 1;
                    });
                }
            }
        }
        tally
    }
}
