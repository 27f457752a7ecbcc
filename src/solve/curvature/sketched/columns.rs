//! A sketch by columns, for some of the parameters, as coordinate descent needs it.
//!
//! The members of all outputs are put end to end, and an entry's index is its member's place among them.

use super::members::Members;
use crate::engine::Head;
use crate::engine::sketch::Entry;
use crate::solve::Problem;
use crate::solve::curvature::proximal::Quadratic;
use rayon::prelude::*;
use std::ops::Range;

const OUTSIDE: u32 = u32::MAX;

/// One parameter's column.
#[derive(Clone, Default)]
pub struct Column {
    pub output: usize,
    /// The parameter, counted within its output.
    pub j: usize,
    entries: Range<usize>,
    /// A column that every member has is centred on this.
    pub mean: f64,
    /// Σ curvature·x², before and after centring.
    pub squares: f64,
    pub variance: f64,
    /// The root mean square of its entries, or 1 if it has none.
    pub typical_value: f64,
    /// The curvature that is not the sketch's.
    pub ridge: f64,
    /// Its entry of s.
    step: f64,
}

/// A member's part in the Hessian: its response is weight·(u − ū), and it adds share·u to its row's ū.
#[derive(Clone, Copy)]
struct Slot {
    /// u, for the step s.
    logit: f32,
    weight: f32,
    share: f32,
    row: u32,
}

pub struct Columns {
    pub columns: Vec<Column>,
    /// For each output.
    entries: Vec<Vec<Entry>>,
    slots: Vec<Slot>,
    /// The ū of each row. Empty with two classes, where a member's weight is its own curvature.
    means: Vec<f32>,
}

impl Columns {
    /// `parameters` has a list for each output, which starts with the intercept.
    pub fn new(members: &Members, head: &Head, parameters: &[Vec<usize>], problem: &Problem) -> Self {
        let mut first_rows = vec![0];
        for part in &members.parts {
            first_rows.push(first_rows[first_rows.len() - 1] + part.rows());
        }
        let is_coupled = members.outputs() > 1;
        let mut slots = Vec::new();
        let mut first_slots = Vec::new();
        let mut masses = vec![0.0; if is_coupled { first_rows[members.parts.len()] } else { 0 }];
        for list in &members.by_output {
            first_slots.push(slots.len());
            for member in list {
                let row = first_rows[member.part as usize] + member.row as usize;
                let weight = if is_coupled { members.weights[member.pair as usize] } else { member.curvature };
                slots.push(Slot { logit: 0.0, weight, share: 0.0, row: row as u32 });
                if is_coupled {
                    masses[row] += weight;
                }
            }
        }
        if is_coupled {
            for slot in &mut slots {
                slot.share = slot.weight / masses[slot.row as usize];
            }
        }

        let of_output = |places: &mut Vec<u32>, output: usize| {
            let mut transposed = Transposed::new(members, head, output, &parameters[output], places);
            transposed.measure(members, first_slots[output], !problem.held[0]);
            (transposed.columns, transposed.entries)
        };
        let outputs = (0..members.outputs()).into_par_iter().with_min_len(members.outputs().div_ceil(16));
        let (columns, entries): (Vec<_>, Vec<_>) =
            outputs.map_init(|| vec![OUTSIDE; problem.held.len()], of_output).unzip();
        Self { columns: columns.concat(), entries, slots, means: vec![0.0; masses.len()] }
    }

    /// How far s moves the logit of each pair.
    pub fn logits(&self, members: &Members) -> Vec<f32> {
        let mut logits = vec![0.0; members.pairs()];
        for (member, slot) in members.by_output.iter().flatten().zip(&self.slots) {
            logits[member.pair as usize] = slot.logit;
        }
        logits
    }

    /// Σ ridge·s²
    pub fn ridge_square(&self) -> f64 {
        self.columns.iter().map(|column| column.ridge * column.step * column.step).sum()
    }

    /// u − ū
    #[inline(always)]
    fn deviation(&self, slot: &Slot) -> f32 {
        slot.logit - self.means.get(slot.row as usize).unwrap_or(&0.0)
    }
}

/// One output's columns.
struct Transposed {
    output: usize,
    columns: Vec<Column>,
    entries: Vec<Entry>,
}

impl Transposed {
    /// Entries are indexed within the output. `places` is scratch with an entry for each parameter, all [`OUTSIDE`]
    /// before and after.
    fn new(members: &Members, head: &Head, output: usize, parameters: &[usize], places: &mut [u32]) -> Self {
        let list = &members.by_output[output];
        let mut of_head = Vec::new();
        for (place, &j) in parameters.iter().enumerate() {
            places[j] = place as u32;
            if let Some(position) = j.checked_sub(1).and_then(|column| head.place_of(column)) {
                of_head.push((place, position));
            }
        }
        // The tail's entries that are wanted, each with its column's place.
        let mut wanted = Vec::new();
        let mut counts = vec![0; parameters.len()];
        for (index, member) in list.iter().enumerate() {
            for entry in members.tail(member) {
                let place = places[1 + entry.index as usize];
                if place != OUTSIDE {
                    wanted.push((place, Entry { index: index as u32, value: entry.value }));
                    counts[place as usize] += 1;
                }
            }
        }
        counts[0] = list.len();
        for &(place, _) in &of_head {
            counts[place] = list.len();
        }

        let mut columns = Vec::new();
        let mut total = 0;
        for (&j, count) in parameters.iter().zip(counts) {
            places[j] = OUTSIDE;
            columns.push(Column { output, j, entries: total..total, ..Column::default() });
            total += count;
        }
        let mut transposed = Self { output, columns, entries: vec![Entry { index: 0, value: 0.0 }; total] };
        let mut x = vec![0.0; members.stride];
        for (index, member) in (0..).zip(list) {
            transposed.push(0, Entry { index, value: 1.0 });
            members.unpack_head(member, &mut x);
            for &(place, position) in &of_head {
                transposed.push(place, Entry { index, value: x[position] });
            }
        }
        for (place, entry) in wanted {
            transposed.push(place as usize, entry);
        }
        transposed
    }

    #[inline(always)]
    fn push(&mut self, place: usize, entry: Entry) {
        let end = &mut self.columns[place].entries.end;
        self.entries[*end] = entry;
        *end += 1;
    }

    /// Centres the columns that stay as sparse that way, fills in their sizes, and indexes the entries among all slots.
    fn measure(&mut self, members: &Members, first_slot: usize, has_intercept: bool) {
        let list = &members.by_output[self.output];
        let curvature = |entry: &Entry| f64::from(list[entry.index as usize].curvature);
        let mass: f64 = list.iter().map(|member| f64::from(member.curvature)).sum();
        for column in &mut self.columns {
            let entries = &mut self.entries[column.entries.clone()];
            if column.j > 0 && has_intercept && mass > 0.0 && entries.len() == list.len() {
                let sum: f64 = entries.iter().map(|entry| curvature(entry) * f64::from(entry.value)).sum();
                column.mean = f64::from((sum / mass) as f32);
            }
            let mut plain_squares = 0.0;
            for entry in entries.iter_mut() {
                entry.value -= column.mean as f32;
                plain_squares += f64::from(entry.value).powi(2);
                column.variance += curvature(entry) * f64::from(entry.value).powi(2);
                entry.index += first_slot as u32;
            }
            column.squares = column.variance + mass * column.mean * column.mean;
            column.typical_value = if entries.is_empty() { 1.0 } else { (plain_squares / entries.len() as f64).sqrt() };
        }
    }
}

impl Quadratic for Columns {
    fn product_at(&self, i: usize) -> f64 {
        let column = &self.columns[i];
        let term = |entry: &Entry| {
            let slot = &self.slots[entry.index as usize];
            entry.value * slot.weight * self.deviation(slot)
        };
        let (groups, rest) = self.entries[column.output][column.entries.clone()].as_chunks::<4>();
        let mut total = f64::from(rest.iter().map(term).sum::<f32>());
        for [a, b, c, d] in groups {
            total += f64::from((term(a) + term(b)) + (term(c) + term(d)));
        }
        total + column.ridge * column.step
    }

    fn shift(&mut self, i: usize, change: f64) {
        let column = &mut self.columns[i];
        column.step += change;
        for entry in &self.entries[column.output][column.entries.clone()] {
            let slot = &mut self.slots[entry.index as usize];
            let moved = change as f32 * entry.value;
            slot.logit += moved;
            if let Some(mean) = self.means.get_mut(slot.row as usize) {
                *mean += moved * slot.share;
            }
        }
    }

    fn square(&self, _: &[f64]) -> f64 {
        let of_sketch: f64 = self.slots.iter().map(|slot| f64::from(slot.weight * self.deviation(slot).powi(2))).sum();
        of_sketch + self.ridge_square()
    }
}
