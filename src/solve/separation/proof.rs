//! Finds directions that separate pairs, checks each against every row, and sets its pairs aside.

use super::Search;
use super::limit::{relative_to_first_class, unit_vectors};
use crate::Result;
use crate::engine::sieve::{Cut, LENGTHS, Part, Probe, Remainder};
use crate::engine::{Gram, Request, Want};
use crate::linalg::{self, NullSpace};
use crate::matrix::ClassRanges;
use crate::solve::curvature::factored::SubspaceInverse;

const MOST_BARRIER_STEPS: usize = 100;
const MOST_TESTS: usize = 4;
/// The rising pairs are tested once their number is steady or, with a smaller pivot than this, at every step.
const SCARCE_DIGITS: f64 = 1e-8;
/// With a smaller pivot, a step on the barrier is partly rounding.
const LEAST_BARRIER_PIVOT: f64 = 2e-14;
/// The relative rounding of a margin along a direction that is known exactly.
const ROUNDING: f64 = 1e-13;
/// Pairs leave a direction undetermined if it has a pivot below this, and well below any that all rows have.
const LEAST_PIVOT: f64 = 1e-12;
const SHARE_OF_SMALLEST_PIVOT: f64 = 0.01;

/// What has been shown to be separated.
pub enum Proved {
    Nothing,
    /// This is what the other pairs leave undetermined, and the number of their rows.
    Some {
        null_space: NullSpace,
        rows: usize,
    },
    All,
}

pub struct Prover<'a> {
    search: Search<'a>,
    pub proved: Proved,
    /// Whether it has been shown that no other pair is separated.
    pub rest_has_optimum: bool,
    pub passes: f64,
}

impl<'a> Prover<'a> {
    pub fn new(search: Search<'a>) -> Self {
        Self { search, proved: Proved::Nothing, rest_has_optimum: false, passes: 0.0 }
    }

    fn width(&self) -> usize {
        self.search.problem.held.len()
    }

    /// The parameters that are not held. With many classes, the first one's are.
    fn parameters(&self) -> Vec<usize> {
        let shape = self.search.engine.shape();
        let first = if shape.outputs() > 1 { self.width() } else { 0 };
        (first..shape.parameters()).filter(|index| !self.search.problem.held[index % self.width()]).collect()
    }

    /// The number of directions that the pairs which are left do not determine.
    pub fn nullity(&self) -> usize {
        match &self.proved {
            Proved::Nothing => 0,
            Proved::Some { null_space, .. } => null_space.vectors.len(),
            Proved::All => usize::MAX,
        }
    }

    fn try_cut(&mut self, cut: &Cut) -> Result<Remainder> {
        self.passes += 1.0;
        self.search.sieve.try_cut(cut)
    }

    /// For a direction that has no error but its rounding.
    fn exact_cut(&self, direction: Vec<f64>) -> Cut {
        let mut slack = vec![0.0; self.width()];
        for (index, value) in direction.iter().enumerate() {
            slack[index % self.width()] += ROUNDING * value.abs();
        }
        Cut { direction, slack, is_on_original_columns: false }
    }

    /// What the pairs that the last cut left do not determine.
    fn null_space(&mut self) -> Result<NullSpace> {
        let Search { engine, sieve, smallest_pivot, settings, .. } = self.search;
        let zero = vec![0.0; engine.shape().parameters()];
        let request = Request::in_f64(&zero, Want::Gram(Gram::EXACT));
        self.passes += 2.0;
        let gram = sieve.engine(Part::Span)?.sum(request, settings.cancel)?.gram;
        let least_pivot = LEAST_PIVOT.min(SHARE_OF_SMALLEST_PIVOT * smallest_pivot);
        // A column that is constant in those pairs may be tiny there, and must not stand in for the intercept.
        let is_intercept = |index: usize| index.is_multiple_of(self.width());
        NullSpace::of(&gram, &self.parameters(), is_intercept, least_pivot).ok_or_else(crate::Error::squares_overflow)
    }

    /// Keeps the last cut, if it is a proof. `null_space` is that of what it left, if that is known.
    fn keep(&mut self, left: Remainder, null_space: Option<NullSpace>) -> Result<bool> {
        if left.pairs == 0 {
            self.proved = Proved::All;
            return Ok(true);
        }
        if left.violations > 0 {
            return Ok(false);
        }
        let null_space = null_space.map_or_else(|| self.null_space(), Ok)?;
        if null_space.vectors.len() <= self.nullity() {
            return Ok(false);
        }
        self.search.sieve.keep_cut()?;
        self.proved = Proved::Some { null_space, rows: left.rows };
        Ok(true)
    }

    /// Each split of the classes by one column is a separating direction, and so is their sum.
    pub fn try_single_columns(&mut self, ranges: &ClassRanges) -> Result<()> {
        let shape = self.search.engine.shape();
        let width = self.width();
        let mut by_class = vec![0.0; shape.class_weights.len() * width];
        let mut sizes_of_intercepts = 0.0;
        for column in 0..shape.columns {
            let slope = 1.0 / ranges.width(column);
            for split in ranges.splits(column, !self.search.problem.held[0]) {
                sizes_of_intercepts += slope * split.threshold.abs();
                for class in split.above {
                    by_class[class * width] -= slope * split.threshold;
                    by_class[class * width + 1 + column] += slope;
                }
            }
        }
        if shape.outputs() == 1 {
            by_class = relative_to_first_class(&by_class, width).split_off(width);
        }
        let mut cut = Cut { is_on_original_columns: true, ..self.exact_cut(by_class) };
        cut.slack[0] += ROUNDING * sizes_of_intercepts;
        let left = self.try_cut(&cut)?;
        self.keep(left, None).map(drop)
    }

    /// Whether θ itself gives every pair that is left a positive margin.
    pub fn separates_all(&mut self, theta: &[f64]) -> Result<bool> {
        let left = self.try_cut(&self.exact_cut(theta.to_vec()))?;
        Ok(left.pairs == 0 && self.keep(left, None)?)
    }

    /// Runs Newton's method on the barrier, until no pair is left that rises without end.
    pub fn try_barrier(&mut self) -> Result<()> {
        let Search { engine, sieve, problem, .. } = self.search;
        let mut theta = vec![0.0; engine.shape().parameters()];
        let mut last_rising = 0;
        for _ in 0..MOST_BARRIER_STEPS {
            let directions = match &self.proved {
                Proved::Nothing => unit_vectors(&self.parameters()),
                Proved::Some { null_space, .. } => {
                    null_space.clear_free(&mut theta);
                    unit_vectors(&null_space.independent)
                }
                Proved::All => break,
            };
            let mut sums = sieve.barrier(&theta)?;
            let inverse = SubspaceInverse::new(&mut sums.gram, &directions, problem, 1.0);
            let mut step = linalg::tabulate(theta.len(), |j| -sums.gradient[j]);
            inverse.solve(&mut step);
            let probe = sieve.probe(&theta, &step)?;
            self.passes += 2.0;
            if probe.rising == 0 {
                self.rest_has_optimum = inverse.smallest_pivot() >= LEAST_BARRIER_PIVOT;
                break;
            }
            if probe.wrong == 0 {
                self.separates_all(&linalg::tabulate(theta.len(), |j| theta[j] + step[j]))?;
            } else if probe.rising == last_rising || inverse.smallest_pivot() < SCARCE_DIGITS {
                self.try_rising_pairs(&step, probe.rising)?;
            }
            last_rising = probe.rising;
            linalg::add_scaled(best_length(&probe), &step, &mut theta);
        }
        Ok(())
    }

    /// If the rising pairs are separated, the others leave directions undetermined, and the step is nearly one of those.
    /// Where that direction fails, the test is made again on the pairs that it does raise.
    fn try_rising_pairs(&mut self, step: &[f64], mut candidates: usize) -> Result<()> {
        for _ in 0..MOST_TESTS {
            let null_space = self.null_space()?;
            if null_space.vectors.len() <= self.nullity() {
                break;
            }
            let left = self.try_cut(&self.cut_within(&null_space, step))?;
            // The other pairs have no margin along it, so it can only take candidates.
            let takes_all = left.taken == candidates;
            if self.keep(left, takes_all.then_some(null_space))? || takes_all {
                break;
            }
            candidates = left.taken;
        }
        Ok(())
    }

    /// Along the null vector that has the step's free parameters, with slack for its error.
    fn cut_within(&self, null_space: &NullSpace, step: &[f64]) -> Cut {
        let NullSpace { independent, sizes, error, .. } = null_space;
        let mut direction = vec![0.0; step.len()];
        let mut length = 0.0;
        for vector in &null_space.vectors {
            for &(j, value) in vector {
                direction[j] += step[vector[0].0] * value;
                length = f64::max(length, (step[vector[0].0] * value * sizes[j]).abs());
            }
        }
        let mut cut = self.exact_cut(direction);
        for &j in independent.iter().filter(|&&j| cut.direction[j] != 0.0) {
            let slack = &mut cut.slack[j % self.width()];
            *slack = slack.max(error * length / sizes[j]);
        }
        cut
    }
}

/// Where the slope is zero, between the lengths at which it is known.
fn best_length(probe: &Probe) -> f64 {
    let Some(long) = (1..LENGTHS.len()).find(|&place| probe.slopes[place] > 0.0) else {
        return LENGTHS[LENGTHS.len() - 1];
    };
    let share = probe.slopes[long - 1] / (probe.slopes[long - 1] - probe.slopes[long]);
    LENGTHS[long - 1] + share * (LENGTHS[long] - LENGTHS[long - 1])
}
