//! The step under L1 on a sketch: its columns for a working set of parameters, which coordinate descent needs.

use super::{Sketched, length};
use crate::engine::sketch::Entry;
use crate::linalg::{self, dot};
use crate::solve::curvature::proximal::{self, Coordinate, NEAR_LEAVING, Quadratic};
use crate::solve::curvature::{Limits, Step};
use crate::solve::objective::Point;
use crate::solve::{Problem, knob};
use rayon::prelude::*;

/// A working set adds as many parameters as are non-zero, and at least this many for each output.
const LEAST_NEWCOMERS: usize = 256;
/// The tolerance of a solve whose step is not the last.
const ROUGH: f64 = 1e-2;
/// Keeps the matrix definite where columns repeat.
const JITTER: f64 = 1e-10;
/// Without a ridge, a column whose rows are all but certain has no curvature. Damping in proportion to the gradient
/// keeps it from moving their logits by more than this, and vanishes at the optimum.
const LONGEST_MOVE: f64 = 3.0;
const OUTSIDE: u32 = u32::MAX;

pub fn step(sketched: &Sketched, point: &Point, problem: &Problem, limits: Limits) -> Step {
    let Sketched { members, units, .. } = sketched;
    let width = problem.held.len();
    let working = WorkingSet::new(point, problem, sketched.weight);
    let mut matrix = Columns::new(sketched, &working, problem);

    let stiffness = sketched.stiffness(point, problem);
    let mut coordinates = Vec::new();
    for column in &mut matrix.columns {
        let j = column.parameter % width;
        let gradient = point.gradient[column.parameter] - column.mean * point.gradient[column.parameter - j];
        let theta = point.theta[column.parameter];
        let damping = violation(theta, gradient, problem.lasso[j]) * column.typical_value() / knob("RAD", LONGEST_MOVE);
        column.ridge = units * (stiffness[j] + damping) + JITTER * column.squares;
        coordinates.push(Coordinate {
            theta,
            gradient: units * gradient,
            lasso: units * problem.lasso[j],
            curvature: if problem.held[j] { 0.0 } else { column.variance + column.ridge },
        });
    }
    let mut solved = proximal::minimise(&mut matrix, &coordinates, knob("LT", ROUGH), units * limits.allowed_gap);

    let mut direction = vec![0.0; point.theta.len()];
    let mut stiffness = 0.0;
    for (column, change) in matrix.columns.iter().zip(&solved.step) {
        direction[column.parameter] += change;
        direction[column.parameter - column.parameter % width] -= column.mean * change;
        stiffness += column.ridge * change * change;
    }
    let mut slope = dot(&point.gradient, &direction) + problem.lasso_change(&point.theta, &direction);
    let moves = matrix.logits();
    let line = length::Line { slope: slope * units, stiffness, moves: &moves, inflation: sketched.inflation };
    // Only the whole step has exact zeros, so it is kept unless it is clearly too long.
    let length = line.minimum(members);
    if knob("V", 0.0) > 0.0 {
        eprintln!("    L1 pairs {} working {} entries {} products {} t {length:.2} infl {:.2} left {:.2e}", members.size().pairs, coordinates.len(), matrix.columns.iter().map(|c| c.entries.len()).sum::<usize>(), solved.products, sketched.inflation, working.gap_outside);
    }
    if length < knob("LL", 0.7) {
        for change in &mut direction {
            *change *= length;
        }
        slope = dot(&point.gradient, &direction) + problem.lasso_change(&point.theta, &direction);
    }
    solved.gain = solved.gain / units + working.gap_outside;
    Step { direction, slope, gap: solved.gain, is_truncated: solved.is_truncated, work: 0.0 }
}

/// How far a gradient is from the conditions for an optimum.
fn violation(theta: f64, gradient: f64, lasso: f64) -> f64 {
    if theta == 0.0 { (gradient.abs() - lasso).max(0.0) } else { (gradient + lasso * theta.signum()).abs() }
}

/// The parameters that may move in this step.
struct WorkingSet {
    /// For each output: its intercept, then its other parameters, counted within the output.
    by_output: Vec<Vec<usize>>,
    /// What those that were left out would gain, each by itself.
    gap_outside: f64,
}

impl WorkingSet {
    /// The non-zero parameters, and those at zero that violate the conditions for an optimum most.
    fn new(point: &Point, problem: &Problem, weight: f64) -> Self {
let _lap = crate::solve::lap("working");
        let width = problem.held.len();
        let mut by_output = Vec::new();
        let mut candidates = Vec::new();
        for (output, (theta, gradient)) in point.theta.chunks(width).zip(point.gradient.chunks(width)).enumerate() {
            let mut parameters = vec![0];
            for j in 1..width {
                if theta[j] != 0.0 {
                    parameters.push(j);
                } else if gradient[j].abs() > NEAR_LEAVING * problem.lasso[j] {
                    let curvature = point.hxx[j] / weight + problem.ridge[j];
                    let violation = (gradient[j].abs() - problem.lasso[j]) / curvature.max(f64::MIN_POSITIVE).sqrt();
                    candidates.push((violation, output, j));
                }
            }
            by_output.push(parameters);
        }
        let non_zero: usize = by_output.iter().map(Vec::len).sum();
        let room = ((knob("WG", 1.0) * non_zero as f64) as usize).max(knob("WN", LEAST_NEWCOMERS as f64) as usize * by_output.len());
        let mut gap_outside = 0.0;
        if candidates.len() > room {
            candidates.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
            gap_outside = candidates.drain(room..).map(|(violation, ..)| 0.5 * violation.max(0.0).powi(2)).sum();
        }
        for (_, output, j) in candidates {
            by_output[output].push(j);
        }
        Self { by_output, gap_outside }
    }
}

/// One parameter's column. Its entries are indexed by pair.
#[derive(Default)]
struct Column {
    /// Its index in θ.
    parameter: usize,
    entries: Vec<Entry>,
    /// A column of the head is centred on this.
    mean: f64,
    /// Σ curvature·x², before and after centring.
    squares: f64,
    variance: f64,
    ridge: f64,
    /// Its entry of s.
    step: f64,
}

/// A pair's part in the Hessian: its response is weight·(u − ū), and it adds share·u to its row's ū.
#[derive(Clone, Copy, Default)]
struct Coupling {
    weight: f64,
    share: f64,
    row: usize,
}

/// The u of each pair and the ū of each row, for some vector.
struct Image {
    logits: Vec<f64>,
    means: Vec<f64>,
}

struct Columns {
    columns: Vec<Column>,
    couplings: Vec<Coupling>,
    /// With two classes a pair's weight is its own curvature, and no ū is needed.
    is_coupled: bool,
    /// Of s.
    image: Image,
}

impl Columns {
    fn new(sketched: &Sketched, working: &WorkingSet, problem: &Problem) -> Self {
let _lap = crate::solve::lap("cols");
        let members = &sketched.members;
        let is_coupled = members.outputs() > 1;
        let mut couplings = Vec::new();
        let mut rows = 0;
        if is_coupled {
            for (part, &first) in members.parts.iter().zip(&members.first_pairs) {
                for row in 0..part.rows() {
                    let weights = members.weights[first..][part.pair_span(row)].iter().map(|&weight| f64::from(weight));
                    let total: f64 = weights.clone().sum();
                    couplings.extend(weights.map(|weight| Coupling { weight, share: weight / total, row: rows }));
                    rows += 1;
                }
            }
        } else {
            couplings.resize(members.pairs(), Coupling::default());
            for member in &members.by_output[0] {
                couplings[member.pair as usize].weight = member.curvature.into();
            }
        }
        let of_output = |(output, parameters): (usize, &Vec<usize>)| columns_of(sketched, output, parameters, problem);
        let columns = working.by_output.par_iter().enumerate().flat_map_iter(of_output).collect();
        let image = Image { logits: vec![0.0; couplings.len()], means: vec![0.0; rows] };
        Self { columns, couplings, is_coupled, image }
    }

    fn logits(&self) -> Vec<f32> {
        self.image.logits.iter().map(|&u| u as f32).collect()
    }

    fn response(&self, image: &Image, pair: usize) -> f64 {
        let coupling = &self.couplings[pair];
        coupling.weight * (image.logits[pair] - if self.is_coupled { image.means[coupling.row] } else { 0.0 })
    }
}

fn columns_of(sketched: &Sketched, output: usize, parameters: &[usize], problem: &Problem) -> Vec<Column> {
    let Sketched { members, head, .. } = sketched;
    let width = problem.held.len();
    let list = &members.by_output[output];
    let mass: f64 = list.iter().map(|member| f64::from(member.curvature)).sum();
    let mut columns = Vec::new();
    let mut places = vec![OUTSIDE; width];
    let mut of_head = Vec::new();
    for (place, &j) in parameters.iter().enumerate() {
        columns.push(Column { parameter: output * width + j, ..Column::default() });
        places[j] = place as u32;
        if let Some(position) = j.checked_sub(1).and_then(|column| head.place_of(column)) {
            of_head.push((place, position));
        }
    }

    let mut x = vec![0.0; members.stride];
    for member in list {
        members.unpack_head(member, &mut x);
        let mut push = |place: usize, value: f32| {
            let column = &mut columns[place];
            column.entries.push(Entry { index: member.pair, value });
            column.mean += f64::from(member.curvature) * f64::from(value);
            column.squares += f64::from(member.curvature) * f64::from(value).powi(2);
        };
        push(0, 1.0);
        for &(place, position) in &of_head {
            push(place, x[position]);
        }
        for entry in members.tail(member) {
            let place = places[1 + entry.index as usize];
            if place != OUTSIDE {
                push(place as usize, entry.value);
            }
        }
    }

    for (place, column) in columns.iter_mut().enumerate() {
        // Only a column that every member has stays as sparse as it was when it is centred.
        let is_centred = place > 0 && !problem.held[0] && mass > 0.0 && column.entries.len() == list.len();
        column.mean = if is_centred { f64::from((column.mean / mass) as f32) } else { 0.0 };
        column.variance = column.squares;
        if is_centred {
            column.variance = 0.0;
            for (entry, member) in column.entries.iter_mut().zip(list) {
                entry.value -= column.mean as f32;
                column.variance += f64::from(member.curvature) * f64::from(entry.value).powi(2);
            }
        }
    }
    columns
}

impl Quadratic for Columns {
    fn product_at(&self, i: usize) -> f64 {
        let column = &self.columns[i];
        column.dot(|pair| self.response(&self.image, pair)) + column.ridge * column.step
    }

    fn shift(&mut self, i: usize, change: f64) {
        let column = &mut self.columns[i];
        column.step += change;
        column.add_to(change, &mut self.image.logits);
        if self.is_coupled {
            for entry in &column.entries {
                let coupling = &self.couplings[entry.index as usize];
                self.image.means[coupling.row] += change * f64::from(entry.value) * coupling.share;
            }
        }
    }

    fn times(&self, v: &[f64], is_wanted: impl Fn(usize) -> bool + Sync) -> Vec<f64> {
        let mut image = Image { logits: vec![0.0; self.couplings.len()], means: vec![0.0; self.image.means.len()] };
        for (column, &factor) in self.columns.iter().zip(v) {
            if factor != 0.0 {
                column.add_to(factor, &mut image.logits);
            }
        }
        if self.is_coupled {
            for (coupling, u) in self.couplings.iter().zip(&image.logits) {
                image.means[coupling.row] += coupling.share * u;
            }
        }
        let responses = linalg::tabulate(self.couplings.len(), |pair| self.response(&image, pair));
        let entry = |(i, column): (usize, &Column)| {
            if is_wanted(i) { column.dot(|pair| responses[pair]) + column.ridge * v[i] } else { 0.0 }
        };
        self.columns.par_iter().enumerate().with_min_len(256).map(entry).collect()
    }
}

impl Column {
    /// The root mean square of its entries, or 1 if it has none.
    fn typical_value(&self) -> f64 {
        if self.entries.is_empty() {
            return 1.0;
        }
        let squares: f64 = self.entries.iter().map(|entry| f64::from(entry.value).powi(2)).sum();
        (squares / self.entries.len() as f64).sqrt()
    }

    #[inline]
    fn dot(&self, of_pair: impl Fn(usize) -> f64) -> f64 {
        let term = |entry: &Entry| f64::from(entry.value) * of_pair(entry.index as usize);
        let (twos, rest) = self.entries.as_chunks::<2>();
        let mut sums = [rest.iter().map(term).sum(), 0.0];
        for [first, second] in twos {
            sums = [sums[0] + term(first), sums[1] + term(second)];
        }
        sums[0] + sums[1]
    }

    fn add_to(&self, factor: f64, by_pair: &mut [f64]) {
        for entry in &self.entries {
            by_pair[entry.index as usize] += factor * f64::from(entry.value);
        }
    }
}
