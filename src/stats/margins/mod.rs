//! Average marginal effects, with errors by the delta method.
//!
//! An effect is a mean over rows of a function of their logits. So its gradient by the parameters is Σ c·x, where c is
//! that function's derivative by a row's logit.

mod changes;

use super::inference::Wald;
use crate::design::{Features, Piece, Span, TableDesign, UNSEEN};
use crate::error::{bad_input, counted};
use crate::model::{Ask, Model, TableScorer};
use crate::read::{self, Batch, Source};
use crate::{Result, linalg};
use changes::{Change, ChangeKind, slopes_of};
use serde::Serialize;

/// The mean change in a probability.
#[derive(Clone, Debug, Serialize)]
pub struct Effect {
    /// A column, for the derivative by it. Or a level, for the change from its reference.
    pub name: String,
    /// The class whose probability changes.
    pub class: String,
    /// The change.
    pub effect: f64,
    /// Its standard error, if the model has a covariance. The rest is there only if this is.
    pub std_error: Option<f64>,
    /// Wald's statistic.
    pub z: Option<f64>,
    /// Two-sided.
    pub p: Option<f64>,
    /// The 95% interval.
    pub interval: Option<[f64; 2]>,
}

/// All effects of a model on some data.
#[derive(Clone, Debug, Serialize)]
pub struct Margins {
    /// For each column or level, and for each class that has coefficients.
    pub effects: Vec<Effect>,
    /// The rows that they are averaged over.
    pub rows: usize,
    /// What was left out.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Sums over rows. Each change has, for each class, the effect and then its gradient, laid out as the parameters are.
#[derive(Default)]
struct Totals {
    rows: usize,
    skipped: usize,
    weight: f64,
    sums: Vec<f64>,
}

struct Averager<'a> {
    model: &'a Model,
    design: &'a TableDesign,
    scorer: &'a TableScorer<'a>,
    spans: Vec<Span>,
    all_terms: Vec<usize>,
    changes: Vec<Change>,
    /// The length of a gradient, which is zero if no errors can be had.
    parameters: usize,
}

impl Model {
    /// The effect of each column or level on the probability, averaged over the rows of a table or a dense array.
    pub fn margins(&self, source: &Source) -> Result<Margins> {
        self.margins_with(source, &Ask::default())
    }

    #[doc(hidden)]
    pub fn margins_with(&self, source: &Source, ask: &Ask) -> Result<Margins> {
        let table = self.as_table(source)?;
        // Where the target is at hand, the rows count as they did in training.
        let target = self.design.table().and_then(|design| design.roles.target.as_ref());
        let labels = ask.target.is_some() || target.is_some_and(|target| table.find(target).is_ok());
        let ask = &Ask { labels, ..ask.clone() };
        let design = &*self.design_for(&table, ask)?;
        let scorer = &TableScorer::new(self, design, &table, ask)?;
        let parameters = if self.covariance.is_some() { self.outputs() * (1 + self.width()) } else { 0 };
        let changes = changes::changes(self, design);
        let averager = Averager {
            model: self,
            design,
            scorer,
            spans: design.spans(),
            all_terms: (0..design.terms.len()).collect(),
            changes,
            parameters,
        };
        let mut all =
            Totals { sums: vec![0.0; averager.changes.len() * self.outputs() * (1 + parameters)], ..Totals::default() };
        read::scan(
            table.jobs(&scorer.plan),
            &ask.cancel,
            |batch| averager.totals(batch),
            |more| {
                all.rows += more.rows;
                all.skipped += more.skipped;
                all.weight += more.weight;
                linalg::add_scaled(1.0, &more.sums, &mut all.sums);
                Ok(())
            },
        )?;
        if all.weight == 0.0 {
            bad_input!("{} has no rows to average over", table.name());
        }
        let mut notes = scorer.remarks().notes;
        if averager.changes.is_empty() {
            notes.push("there are no effects to show, since text and lists have none".into());
        }
        if all.skipped > 0 {
            notes.push(format!(
                "skipped {} with a level or a gap that training did not have",
                counted(all.skipped, "row")
            ));
        }
        linalg::scale(1.0 / all.weight, &mut all.sums);
        Ok(Margins { effects: averager.effects(&all.sums), rows: all.rows, notes })
    }
}

impl Averager<'_> {
    fn effects(&self, means: &[f64]) -> Vec<Effect> {
        let model = self.model;
        let classes = &model.classes[model.classes.len() - model.outputs()..];
        let names = self.changes.iter().flat_map(|change| classes.iter().map(move |class| (&change.name, class)));
        let lacks_estimate = foldhash::HashSet::from_iter(model.penalty.columns.iter().flatten());
        let mut effects = Vec::new();
        for ((name, class), means) in names.zip(means.chunks(1 + self.parameters)) {
            let covariance = model.covariance.as_ref().filter(|_| !lacks_estimate.contains(name));
            let std_error = covariance.map(|covariance| covariance.deviation(&means[1..])).filter(|&error| error > 0.0);
            let Wald { z, p, interval } = Wald::of(means[0], std_error);
            effects.push(Effect {
                name: name.clone(),
                class: class.clone(),
                effect: means[0],
                std_error,
                z,
                p,
                interval,
            });
        }
        effects
    }

    fn totals(&self, mut batch: Batch) -> Result<Totals> {
        let facts = self.scorer.choose_rows(&mut batch)?;
        if batch.rows == 0 {
            return Ok(Totals::default());
        }
        let rows = batch.rows;
        let cells = self.scorer.cells(&mut batch.slice(0..rows))?;
        let (features, unseen) = self.design.apply(cells.clone(), rows);
        self.scorer.count_unseen(&unseen, &batch)?;
        let logits = self.scorer.logits(&features, facts.offsets.as_deref(), &batch)?;
        let mut weights = facts.weights.unwrap_or_else(|| vec![1.0; rows]);
        let count = |weights: &[f64]| weights.iter().filter(|&&weight| weight > 0.0).count();
        let before = count(&weights);
        for &row in unseen.iter().flat_map(|unseen| &unseen.rows) {
            weights[row as usize] = 0.0;
        }

        let length = self.model.outputs() * (1 + self.parameters);
        let mut sums = vec![0.0; self.changes.len() * length];
        let base = Base { features: &features, probabilities: self.probabilities(&logits), logits, weights: &weights };
        for (change, sums) in self.changes.iter().zip(sums.chunks_mut(length)) {
            match change.kind {
                ChangeKind::Jump(variable, values) => {
                    for (value, sign) in values.into_iter().zip([-1.0, 1.0]) {
                        self.add_probabilities(
                            &base,
                            &change.terms,
                            &change.features_at(self.design, &cells, (variable, value), rows),
                            sign,
                            sums,
                        );
                    }
                }
                ChangeKind::Slope(column) => {
                    let (around, steps) = change.features_around(self.design, &cells, column, &batch);
                    let mut of_offsets = vec![0.0; rows];
                    for offset in &self.design.offsets {
                        linalg::add_scaled(1.0, &slopes_of(&offset.source, column, &batch), &mut of_offsets);
                    }
                    self.add_slopes(&base, &change.terms, &around, (&steps, &of_offsets), sums);
                }
            }
        }
        Ok(Totals { rows: count(&weights), skipped: before - count(&weights), weight: linalg::sum(&weights), sums })
    }

    /// Those of the classes that have logits.
    fn probabilities(&self, logits: &[f64]) -> Vec<f64> {
        let all = self.model.probabilities(logits);
        if self.model.outputs() == 1 { all.into_iter().skip(1).step_by(2).collect() } else { all }
    }

    fn part_of_logits<'f>(
        &self,
        terms: &[usize],
        features: impl Iterator<Item = &'f Features>,
        length: usize,
    ) -> Vec<f64> {
        let mut logits = vec![0.0; length];
        self.scorer.effects.add(terms.iter().copied().zip(features), &mut logits);
        logits
    }

    /// Adds `sign` times each class's probability, were these terms to have the `changed` features.
    fn add_probabilities(&self, base: &Base, terms: &[usize], changed: &[Features], sign: f64, sums: &mut [f64]) {
        let outputs = self.model.outputs();
        let actual = || terms.iter().map(|&term| &base.features[term]);
        let mut logits = self.part_of_logits(terms, changed.iter(), base.logits.len());
        linalg::add_scaled(-1.0, &self.part_of_logits(terms, actual(), logits.len()), &mut logits);
        linalg::add_scaled(1.0, &base.logits, &mut logits);
        let p = self.probabilities(&logits);
        let rows = || p.chunks(outputs).zip(base.weights);
        for (k, sums) in sums.chunks_mut(1 + self.parameters).enumerate() {
            sums[0] += sign * rows().map(|(p, weight)| weight * p[k]).sum::<f64>();
            for (l, gradient) in sums[1..].chunks_mut(1 + self.model.width()).enumerate() {
                let c = Vec::from_iter(rows().map(|(p, weight)| sign * weight * p[k] * (f64::from(k == l) - p[l])));
                gradient[0] += linalg::sum(&c);
                self.add_products(&self.all_terms, base.features.iter(), &c, 1.0, gradient);
                self.add_products(terms, actual(), &c, -1.0, gradient);
                self.add_products(terms, changed.iter(), &c, 1.0, gradient);
            }
        }
    }

    /// Adds each class's eₖ = pₖ(z′ₖ − Σ p·z′), where z′ is the derivative of the logits.
    /// `around` has the features of these terms a step to either side.
    fn add_slopes(
        &self,
        base: &Base,
        terms: &[usize],
        around: &[Vec<Features>; 2],
        (steps, of_offsets): (&[f64], &[f64]),
        sums: &mut [f64],
    ) {
        let outputs = self.model.outputs();
        let [below, mut e] =
            around.each_ref().map(|features| self.part_of_logits(terms, features.iter(), base.logits.len()));
        linalg::add_scaled(-1.0, &below, &mut e);
        for (row, (e, p)) in e.chunks_mut(outputs).zip(base.probabilities.chunks(outputs)).enumerate() {
            let slope = |difference: f64| difference / (2.0 * steps[row]) + of_offsets[row];
            let mean: f64 = e.iter().zip(p).map(|(&difference, p)| p * slope(difference)).sum();
            for (e, p) in e.iter_mut().zip(p) {
                *e = p * (slope(*e) - mean);
            }
        }
        let rows = || base.probabilities.chunks(outputs).zip(e.chunks(outputs)).zip(base.weights);
        for (k, sums) in sums.chunks_mut(1 + self.parameters).enumerate() {
            sums[0] += rows().map(|((_, e), weight)| weight * e[k]).sum::<f64>();
            for (l, gradient) in sums[1..].chunks_mut(1 + self.model.width()).enumerate() {
                let own = f64::from(k == l);
                let by_logit =
                    Vec::from_iter(rows().map(|((p, e), weight)| weight * ((own - p[l]) * e[k] - p[k] * e[l])));
                gradient[0] += linalg::sum(&by_logit);
                self.add_products(&self.all_terms, base.features.iter(), &by_logit, 1.0, gradient);
                let by_slope = Vec::from_iter(
                    rows().zip(steps).map(|(((p, _), weight), step)| weight * p[k] * (own - p[l]) / (2.0 * step)),
                );
                self.add_products(terms, around[0].iter(), &by_slope, -1.0, gradient);
                self.add_products(terms, around[1].iter(), &by_slope, 1.0, gradient);
            }
        }
    }

    /// Adds `sign`·Σ c·x for the features of some terms to one output's `[intercept, coefficients…]`.
    fn add_products<'f>(
        &self,
        terms: &[usize],
        features: impl Iterator<Item = &'f Features>,
        c: &[f64],
        sign: f64,
        gradient: &mut [f64],
    ) {
        for (&term, Features { dense, sparse }) in terms.iter().zip(features) {
            let span = &self.spans[term];
            for (feature, piece) in span.dense.clone().zip(dense) {
                match piece {
                    Piece::Column(values) => gradient[1 + feature] += sign * linalg::dot(c, values),
                    Piece::Slab(_) => {
                        let lists = crate::design::join(dense, c.len(), false);
                        for (row, c) in c.iter().enumerate() {
                            for (place, sum) in gradient[1..][span.dense.clone()].iter_mut().enumerate() {
                                *sum += sign * c * lists.at(row, place);
                            }
                        }
                    }
                }
            }
            sparse.for_each(|row, feature, x| {
                if feature != UNSEEN {
                    gradient[1 + span.sparse.start + feature as usize] += sign * c[row] * x;
                }
            });
        }
    }
}

/// A batch as it is.
struct Base<'a> {
    features: &'a [Features],
    logits: Vec<f64>,
    probabilities: Vec<f64>,
    weights: &'a [f64],
}
