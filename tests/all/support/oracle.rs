//! An independent solver for two classes: Newton's method in f64, on columns that are made orthogonal first.
//! It shares no code with the crate.

use super::Problem;

pub struct Optimum {
    pub objective: f64,
    /// The intercept, then the coefficients.
    pub theta: Vec<f64>,
    /// Whether the steps died away. If not, the data is separated.
    pub exists: bool,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The x that minimises ‖Ax − b‖, by modified Gram-Schmidt done twice. `a` holds the columns.
fn least_squares(mut a: Vec<Vec<f64>>, mut b: Vec<f64>) -> Vec<f64> {
    let size = a.len();
    let mut r = vec![vec![0.0; size + 1]; size];
    a.push(std::mem::take(&mut b));
    #[allow(clippy::needless_range_loop, reason = "it is a column of both")]
    for j in 0..=size {
        let (done, rest) = a.split_at_mut(j);
        for (i, q) in done.iter().enumerate().chain(done.iter().enumerate()) {
            let share = dot(q, &rest[0]);
            r[i][j] += share;
            rest[0].iter_mut().zip(q).for_each(|(x, q)| *x -= share * q);
        }
        if j < size {
            r[j][j] = dot(&rest[0], &rest[0]).sqrt().max(1e-300);
            rest[0].iter_mut().for_each(|x| *x /= r[j][j]);
        }
    }
    let mut x = vec![0.0; size];
    for i in (0..size).rev() {
        x[i] = (r[i][size] - dot(&r[i][i + 1..size], &x[i + 1..])) / r[i][i];
    }
    x
}

impl Problem {
    fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    fn logits(&self, theta: &[f64]) -> Vec<f64> {
        let offset = |row: usize| self.offsets.as_ref().map_or(0.0, |offsets| offsets[row]);
        self.x.iter().enumerate().map(|(row, x)| theta[0] + dot(x, &theta[1..]) + offset(row)).collect()
    }

    /// The mean loss plus ½ Σ ridgeⱼ·wⱼ².
    pub fn objective(&self, theta: &[f64], ridge: &[f64]) -> f64 {
        let loss = |(row, z): (usize, f64)| {
            let against = if self.y[row] == 1 { -z } else { z };
            self.weight(row) * (against.max(0.0) + (-against.abs()).exp().ln_1p())
        };
        let total: f64 = (0..self.y.len()).map(|row| self.weight(row)).sum();
        let penalty: f64 = ridge.iter().zip(&theta[1..]).map(|(ridge, w)| 0.5 * ridge * w * w).sum();
        self.logits(theta).into_iter().enumerate().map(loss).sum::<f64>() / total + penalty
    }

    /// The objective of a model's coefficients.
    pub fn objective_of(&self, model: &wlogit::Model, ridge: &[f64]) -> f64 {
        self.objective(&[&model.intercepts[..], &model.coefficients[0]].concat(), ridge)
    }

    pub fn optimum(&self, ridge: &[f64]) -> Optimum {
        // Columns are shifted by a value of their own, so that a large offset costs no digits.
        let origin = |j: usize| {
            let mut column: Vec<f64> = self.x.iter().map(|row| row[j]).collect();
            *column.select_nth_unstable_by(self.x.len() / 2, f64::total_cmp).1
        };
        let origin: Vec<f64> = (0..self.columns()).map(origin).collect();
        let mut shifted = self.clone();
        (0..self.columns()).for_each(|j| shifted.map_column(j, |x| x - origin[j]));
        let mut optimum = shifted.newton(ridge);
        optimum.theta[0] -= dot(&optimum.theta[1..], &origin);
        optimum
    }

    fn newton(&self, ridge: &[f64]) -> Optimum {
        let (rows, size) = (self.y.len(), 1 + self.columns());
        let total: f64 = (0..rows).map(|row| self.weight(row)).sum();
        let mut theta = vec![0.0; size];
        for _ in 0..150 {
            let (mut a, mut b) = (vec![vec![0.0; rows + size]; size], vec![0.0; rows + size]);
            for (row, z) in self.logits(&theta).into_iter().enumerate() {
                let (z, root) = (z.clamp(-300.0, 300.0), (self.weight(row) / total).sqrt());
                (0..size).for_each(|j| {
                    a[j][row] = root / (2.0 * (z / 2.0).cosh()) * if j == 0 { 1.0 } else { self.x[row][j - 1] }
                });
                b[row] = root * if self.y[row] == 1 { (-z / 2.0).exp() } else { -(z / 2.0).exp() };
            }
            for j in 1..size {
                (a[j][rows + j], b[rows + j]) = (ridge[j - 1].sqrt(), -ridge[j - 1].sqrt() * theta[j]);
            }
            let step = least_squares(a, b);
            let before = self.objective(&theta, ridge);
            let along = |length: f64| theta.iter().zip(&step).map(|(t, s)| t + length * s).collect::<Vec<_>>();
            let helps = |&length: &f64| self.objective(&along(length), ridge) <= before * (1.0 + 1e-9);
            let Some(length) = (0..60).map(|halvings| 0.5f64.powi(halvings)).find(helps) else { break };
            theta = along(length);
            let logits = self.logits(&theta);
            let moves = self.x.iter().zip(logits).map(|(x, z)| (step[0] + dot(x, &step[1..])).abs() / z.abs().max(1.0));
            if moves.fold(0.0, f64::max) < 1e-6 {
                return Optimum { objective: self.objective(&theta, ridge), theta, exists: true };
            }
        }
        Optimum { objective: self.objective(&theta, ridge), theta, exists: false }
    }
}
