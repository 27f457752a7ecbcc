//! Units in which f32 keeps a column's information: centred, and scaled by a power of two.

/// The units x′ = (x − shift)·scale, for each dense column.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Frame {
    /// A typical value.
    pub shift: Vec<f64>,
    /// A power of two, so that scaling never rounds.
    pub scale: Vec<f64>,
}

/// The change from one frame to another: x′ = x·factor + term.
pub struct Affine {
    /// One for each column.
    pub factor: Vec<f64>,
    /// One for each column.
    pub term: Vec<f64>,
}

impl Frame {
    /// The data's own units.
    pub fn identity(columns: usize) -> Self {
        Self { shift: vec![0.0; columns], scale: vec![1.0; columns] }
    }

    /// Adds a column, given a sample of it. Medians keep outliers from setting the units.
    pub fn push_from_sample(&mut self, sample: &mut Vec<f64>) {
        sample.retain(|value| value.is_finite());
        let centre = median(sample).unwrap_or(0.0);
        sample.iter_mut().for_each(|value| *value = (*value - centre).abs());
        sample.retain(|&deviation| deviation > 0.0);
        let spread = median(sample).unwrap_or(centre.abs());
        // A shift that f32 holds exactly brings a zero back as a zero.
        let short = f64::from(centre as f32);
        self.shift.push(if (short - centre).abs() <= spread { short } else { centre });
        let exponent = if spread > 0.0 { spread.log2().round().clamp(-1000.0, 1000.0) } else { 0.0 };
        self.scale.push(2f64.powi(-exponent as i32));
    }

    /// Units of about the same size that keep zero at zero, as a model without an intercept needs.
    pub fn uncentred(&self) -> Self {
        let scale = |(shift, scale): (&f64, &f64)| scale.min(2f64.powf(-shift.abs().log2().round()));
        Self { shift: vec![0.0; self.shift.len()], scale: self.shift.iter().zip(&self.scale).map(scale).collect() }
    }

    /// The map from values in this frame to values in `target`.
    pub fn to(&self, target: &Frame) -> Affine {
        let columns = 0..self.shift.len();
        Affine {
            factor: columns.clone().map(|j| target.scale[j] / self.scale[j]).collect(),
            term: columns.map(|j| (self.shift[j] - target.shift[j]) * target.scale[j]).collect(),
        }
    }

    /// The shift and scale of any column. Those past the dense ones keep their own units.
    pub fn of(&self, column: usize) -> (f64, f64) {
        self.shift.get(column).map_or((0.0, 1.0), |&shift| (shift, self.scale[column]))
    }

    /// Rewrites one output's `[intercept, coefficients…]` from this frame into the data's units.
    pub fn to_data_units(&self, output: &mut [f64]) {
        for j in 0..self.shift.len() {
            output[1 + j] *= self.scale[j];
            output[0] -= output[1 + j] * self.shift[j];
        }
    }
}

fn median(values: &mut [f64]) -> Option<f64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1)
}

/// The rows that units are chosen from.
pub fn spread_rows(rows: usize) -> impl Iterator<Item = usize> {
    crate::random::strata(0, rows, 65).map(|(row, _)| row)
}
