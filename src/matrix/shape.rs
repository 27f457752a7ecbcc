//! The size of a matrix, and the weight of its classes.

/// Data with at most this many values is kept in f64.
pub const SMALL_DATA: usize = 1_000_000;

/// The size of a matrix, which is all that a solver knows of it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    /// The number of rows.
    pub rows: usize,
    /// Dense and sparse columns together.
    pub columns: usize,
    /// The dense columns, which come first.
    pub dense_columns: usize,
    /// Stored entries of the sparse columns.
    pub sparse_values: usize,
    /// The largest size among them.
    pub largest_sparse_value: f64,
    /// The total weight of each class.
    pub class_weights: Vec<f64>,
    /// The least weight above zero that a row gives to a class.
    pub least_weight: f64,
    /// The weighted sum of the offsets.
    pub offset_sum: f64,
}

impl Shape {
    /// Dense columns, rows of weight one, and classes of equal size.
    pub(crate) fn plain(rows: usize, columns: usize, classes: usize) -> Self {
        Self {
            rows,
            columns,
            dense_columns: columns,
            sparse_values: 0,
            largest_sparse_value: 0.0,
            class_weights: vec![rows as f64 / classes as f64; classes],
            least_weight: 1.0,
            offset_sum: 0.0,
        }
    }

    /// Logits for each row: one with two classes, else one for each class.
    pub fn outputs(&self) -> usize {
        if self.class_weights.len() == 2 { 1 } else { self.class_weights.len() }
    }

    /// Whether a fit is so quick that it can run in f64, to the last digit.
    pub fn is_small(&self) -> bool {
        self.values().max(self.columns) * self.outputs().div_ceil(4) <= SMALL_DATA
    }

    /// Whether the weights, and their products with probabilities, are within the range of f32.
    pub fn suits_f32(&self) -> bool {
        self.least_weight >= 1e-10 && self.weight() <= 1e25
    }

    /// Whether the columns clearly outnumber the rows.
    pub(crate) fn is_wide(&self) -> bool {
        4 * self.columns > 5 * self.rows
    }

    /// Coefficients and intercepts together.
    pub fn parameters(&self) -> usize {
        self.outputs() * (self.columns + 1)
    }

    /// The values that a pass reads.
    pub fn values(&self) -> usize {
        self.rows * self.dense_columns + self.sparse_values
    }

    /// The mean number of stored sparse values in a row.
    pub fn entries_per_row(&self) -> f64 {
        self.sparse_values as f64 / self.rows as f64
    }

    /// The number of sparse columns, which follow the dense ones.
    pub fn sparse_columns(&self) -> usize {
        self.columns - self.dense_columns
    }

    /// Whether at least half of the columns are dense.
    pub fn is_mostly_dense(&self) -> bool {
        self.dense_columns >= self.sparse_columns()
    }

    /// The mean loss of predicting each class's share for every row.
    pub fn entropy(&self) -> f64 {
        let shares = self.class_weights.iter().map(|weight| weight / self.weight());
        shares.filter(|&share| share > 0.0).map(|share| -share * share.ln()).sum()
    }

    /// The shape with another's rows added.
    pub fn joined(mut self, other: Self) -> Self {
        self.rows += other.rows;
        self.offset_sum += other.offset_sum;
        self.sparse_values += other.sparse_values;
        self.largest_sparse_value = self.largest_sparse_value.max(other.largest_sparse_value);
        crate::linalg::add_scaled(1.0, &other.class_weights, &mut self.class_weights);
        Self { least_weight: self.least_weight.min(other.least_weight), ..self }
    }

    /// The sum of all weights, S.
    pub fn weight(&self) -> f64 {
        self.class_weights.iter().sum()
    }
}
