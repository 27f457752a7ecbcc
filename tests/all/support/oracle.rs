//! An independent solver: Newton's method in f64, on columns that are made orthogonal first.
//! It shares no code with the crate.

use super::Problem;

const MOST_CLASSES: usize = 6;

pub struct Optimum {
    pub objective: f64,
    /// The intercept, then the coefficients: once for two classes, else for each class.
    pub theta: Vec<f64>,
    /// Whether the steps died away. If not, the data is separated.
    pub exists: bool,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The x that minimises ‖Ax − b‖, by modified Gram-Schmidt done twice. `a` holds the columns.
/// A column that the earlier ones determine gets zero.
fn least_squares(mut a: Vec<Vec<f64>>, mut b: Vec<f64>) -> Vec<f64> {
    let size = a.len();
    let mut r = vec![vec![0.0; size + 1]; size];
    a.push(std::mem::take(&mut b));
    #[allow(clippy::needless_range_loop, reason = "it is a column of both")]
    for j in 0..=size {
        let (done, rest) = a.split_at_mut(j);
        let length = dot(&rest[0], &rest[0]).sqrt();
        for (i, q) in done.iter().enumerate().chain(done.iter().enumerate()) {
            let share = dot(q, &rest[0]);
            r[i][j] += share;
            rest[0].iter_mut().zip(q).for_each(|(x, q)| *x -= share * q);
        }
        if j < size {
            let left = dot(&rest[0], &rest[0]).sqrt();
            r[j][j] = if left > 1e-14 * length { left } else { f64::INFINITY };
            rest[0].iter_mut().for_each(|x| *x /= r[j][j]);
        }
    }
    let mut x = vec![0.0; size];
    for i in (0..size).rev() {
        x[i] = (r[i][size] - dot(&r[i][i + 1..size], &x[i + 1..])) / r[i][i];
    }
    x
}

/// ½ Σ ridgeⱼ·wⱼ² + lasso·Σ |wⱼ|. With a lasso there must be a ridge.
#[derive(Clone, Copy)]
pub struct Strengths<'a> {
    pub ridge: &'a [f64],
    pub lasso: f64,
}

/// −ln p of a class, with all its digits.
fn surprise(logits: &[f64], class: usize) -> f64 {
    let top = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
    let others = (0..logits.len()).filter(|&k| k != top).map(|k| (logits[k] - logits[top]).exp());
    logits[top] - logits[class] + others.sum::<f64>().ln_1p()
}

impl Problem {
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// Of every class, without the offset. With two, the first is zero.
    fn moves(&self, theta: &[f64], row: usize) -> [f64; MOST_CLASSES] {
        let mut moves = [0.0; MOST_CLASSES];
        for (class, w) in (usize::from(self.classes == 2)..).zip(theta.chunks(1 + self.columns())) {
            moves[class] = w[0] + dot(&self.x[row], &w[1..]);
        }
        moves
    }

    fn logits(&self, theta: &[f64], row: usize) -> [f64; MOST_CLASSES] {
        let mut logits = self.moves(theta, row);
        logits[1] += self.offsets.as_ref().map_or(0.0, |offsets| offsets[row]);
        logits
    }

    /// The mean loss plus ½ Σ ridgeⱼ·wⱼ².
    pub fn objective(&self, theta: &[f64], ridge: &[f64]) -> f64 {
        self.penalised_loss(theta, Strengths { ridge, lasso: 0.0 })
    }

    pub fn penalised_loss(&self, theta: &[f64], Strengths { ridge, lasso }: Strengths) -> f64 {
        let rows = 0..self.y.len();
        let loss: f64 = rows
            .clone()
            .map(|row| self.weight(row) * surprise(&self.logits(theta, row)[..self.classes], self.y[row]))
            .sum();
        let mut penalty = 0.0;
        for output in theta.chunks(1 + self.columns()) {
            penalty +=
                ridge.iter().zip(&output[1..]).map(|(ridge, w)| 0.5 * ridge * w * w + lasso * w.abs()).sum::<f64>();
        }
        loss / rows.map(|row| self.weight(row)).sum::<f64>() + penalty
    }

    /// The objective of a model's coefficients.
    pub fn objective_of(&self, model: &wlogit::Model, ridge: &[f64]) -> f64 {
        self.objective(&theta_of(model), ridge)
    }

    pub fn optimum(&self, ridge: &[f64]) -> Optimum {
        self.optimum_under(Strengths { ridge, lasso: 0.0 })
    }

    pub fn optimum_under(&self, strengths: Strengths) -> Optimum {
        // Columns are shifted by a value of their own, so that a large offset costs no digits.
        let origin = |j: usize| {
            let mut column: Vec<f64> = self.x.iter().map(|row| row[j]).collect();
            *column.select_nth_unstable_by(self.x.len() / 2, f64::total_cmp).1
        };
        let origin: Vec<f64> = (0..self.columns()).map(origin).collect();
        let mut shifted = self.clone();
        (0..self.columns()).for_each(|j| shifted.map_column(j, |x| x - origin[j]));
        let mut optimum = shifted.newton(strengths);
        for output in optimum.theta.chunks_mut(1 + self.columns()) {
            output[0] -= dot(&output[1..], &origin);
        }
        optimum
    }

    /// A and b, such that AᵀA is the mean loss's Hessian and −Aᵀb its gradient. A has room for a row for each parameter.
    /// Each row and class k give √(s·pₖ)·(eₖ − p) ⊗ x. With two classes those are parallel, and one stands for both.
    fn linearise(&self, theta: &[f64]) -> (Vec<Vec<f64>>, Vec<f64>) {
        let width = 1 + self.columns();
        let total: f64 = (0..self.y.len()).map(|row| self.weight(row)).sum();
        let mut a = Vec::from_iter(theta.iter().map(|_| Vec::with_capacity(self.y.len() + theta.len())));
        let mut b = Vec::new();
        let mut p = Vec::new();
        for (row, &label) in self.y.iter().enumerate() {
            let logits = self.logits(theta, row);
            let top = logits[..self.classes].iter().copied().fold(f64::MIN, f64::max);
            p.clear();
            p.extend(logits[..self.classes].iter().map(|z| (z - top).max(-300.0).exp()));
            let sum: f64 = p.iter().sum();
            p.iter_mut().for_each(|p| *p /= sum);
            let weight = self.weight(row) / total;
            let mut add_row = |factors: &[f64], target: f64| {
                for (columns, factor) in a.chunks_mut(width).zip(factors) {
                    for (column, x) in columns.iter_mut().zip([1.0].iter().chain(&self.x[row])) {
                        column.push(factor * x);
                    }
                }
                b.push(target);
            };
            if let [no, yes] = p[..] {
                let ratio = if label == 1 { (no / yes).sqrt() } else { -(yes / no).sqrt() };
                add_row(&[(weight * no * yes).sqrt()], weight.sqrt() * ratio);
                continue;
            }
            for k in 0..self.classes {
                let others = p.iter().enumerate().filter(|&(l, _)| l != k).map(|(_, p)| p).sum::<f64>();
                let factor = |l: usize| (weight * p[k]).sqrt() * if l == k { others } else { -p[l] };
                add_row(
                    &Vec::from_iter((0..self.classes).map(factor)),
                    if k == label { (weight / p[k]).sqrt() } else { 0.0 },
                );
            }
        }
        for values in a.iter_mut().chain([&mut b]) {
            values.resize(values.len() + theta.len(), 0.0);
        }
        (a, b)
    }

    /// Under a lasso, each step keeps every parameter on one side of zero.
    fn newton(&self, strengths: Strengths) -> Optimum {
        let width = 1 + self.columns();
        let size = width * if self.classes == 2 { 1 } else { self.classes };
        let is_penalised = |index: usize| !index.is_multiple_of(width) && strengths.ridge[index % width - 1] > 0.0;
        let mut theta = vec![0.0; size];
        theta[0] = -self.offsets.as_ref().map_or(0.0, |offsets| offsets.iter().sum::<f64>() / offsets.len() as f64);
        let mut exists = false;
        let mut idle_steps = 0;
        for _ in 0..150 {
            let (mut a, mut b) = self.linearise(&theta);
            let first_extra = b.len() - size;
            let mut signs = vec![0.0; size];
            for index in 0..size {
                if !is_penalised(index) {
                    // Only differences between classes matter.
                    if size > width && index < width {
                        a[index].fill(0.0);
                    }
                    continue;
                }
                let pull = dot(&a[index], &b);
                if strengths.lasso > 0.0 && theta[index] == 0.0 && pull.abs() <= strengths.lasso {
                    a[index].fill(0.0);
                    continue;
                }
                signs[index] = if theta[index] == 0.0 { pull.signum() } else { theta[index].signum() };
                let root = strengths.ridge[index % width - 1].sqrt();
                a[index][first_extra + index] = root;
                b[first_extra + index] = -root * theta[index] - strengths.lasso * signs[index] / root;
            }
            let step = least_squares(a, b);
            let along = |length: f64| {
                let moved = |index: usize| theta[index] + length * step[index];
                let crosses = |index: usize| strengths.lasso > 0.0 && moved(index) * signs[index] < 0.0;
                Vec::from_iter((0..size).map(|index| if crosses(index) { 0.0 } else { moved(index) }))
            };
            let before = self.penalised_loss(&theta, strengths);
            let helps = |&length: &f64| self.penalised_loss(&along(length), strengths) <= before * (1.0 + 1e-9);
            let Some(length) = (0..60).map(|halvings| 0.5f64.powi(halvings)).find(helps) else { break };
            theta = along(length);
            let largest = |values: [f64; MOST_CLASSES]| values.into_iter().map(f64::abs).fold(0.0, f64::max);
            let is_still =
                |row: usize| largest(self.moves(&step, row)) < 1e-6 * largest(self.logits(&theta, row)).max(1.0);
            exists = (0..self.y.len()).all(is_still);
            let after = self.penalised_loss(&theta, strengths);
            idle_steps = if after < (1.0 - 1e-14) * before && after > 1e-40 { 0 } else { idle_steps + 1 };
            if exists || idle_steps == 12 {
                break;
            }
        }
        Optimum { objective: self.penalised_loss(&theta, strengths), theta, exists }
    }
}

/// Laid out as an optimum's.
pub fn theta_of(model: &wlogit::Model) -> Vec<f64> {
    model.intercepts.iter().zip(&model.coefficients).flat_map(|(b, w)| [b].into_iter().chain(w)).copied().collect()
}
