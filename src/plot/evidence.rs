//! One read of labelled data, boiled down to histograms and a sample of rows.

use super::chart::MOST_SERIES;
use crate::error::{bad_input, quoted};
use crate::model::{Ask, Scored};
use crate::stats::{BatchOutcomes, Outcomes};
use crate::{Metrics, Model, Plot, Result, Source, linalg, random};

const BINS: usize = 1 << 14;
const SAMPLE_ROWS: usize = 1_500;
/// The boundary's two features are chosen among this many.
const CANDIDATES: usize = 12;

/// The rows whose log-odds of one class fall in a narrow range.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    /// The weight of the rows of other classes, and of this one.
    pub weights: [f64; 2],
    /// Σ weight·p
    pub predicted: f64,
}

impl Bin {
    pub fn weight(&self) -> f64 {
        self.weights[0] + self.weights[1]
    }

    pub fn total(bins: &[Self]) -> Self {
        let weights = [0, 1].map(|class| bins.iter().map(|bin| bin.weights[class]).sum());
        Self { weights, predicted: bins.iter().map(|bin| bin.predicted).sum() }
    }
}

pub struct SampledRow {
    key: u32,
    pub class: usize,
    /// Of [`Evidence::features`].
    pub values: Vec<f64>,
}

#[doc(hidden)]
#[derive(Default)]
pub struct Evidence {
    /// What the data is called.
    pub data: String,
    /// The outputs that have curves: all, or those of the commonest classes.
    pub charted: Vec<usize>,
    /// For each of those, from the lowest probability up.
    pub histograms: Vec<Vec<Bin>>,
    pub features: Vec<usize>,
    pub sample: Vec<SampledRow>,
    /// Means over all rows: of each output's logit, and of each of `features`.
    pub mean_logits: Vec<f64>,
    pub mean_values: Vec<f64>,
    pub metrics: Option<Metrics>,
    pub notes: Vec<String>,
}

/// The numeric features that a boundary could be drawn over, the strongest first, or those that were chosen.
fn candidates(model: &Model, chosen: &[String]) -> Result<Vec<usize>> {
    let mut numeric: Vec<usize> = match model.design.table() {
        None => (0..model.width()).collect(),
        Some(table) => table.spans().into_iter().flat_map(|span| span.dense).collect(),
    };
    if chosen.is_empty() {
        let strength = |j: usize| (0..model.outputs()).map(|k| model.strength(k, j)).fold(0.0, f64::max);
        numeric.sort_by_cached_key(|&j| std::cmp::Reverse(strength(j).to_bits()));
        numeric.truncate(CANDIDATES);
        return Ok(numeric);
    }
    let find = |name: &String| match numeric.iter().find(|&&j| model.feature_name(j) == *name) {
        Some(&feature) => Ok(feature),
        None => bad_input!("{} is not one of the model's numeric features", quoted(name)),
    };
    chosen.iter().take(CANDIDATES).map(find).collect()
}

impl Evidence {
    /// Reads what one plot needs or, with none, what the report does. `chosen` names the boundary's features, if any.
    pub fn gather(model: &Model, source: &Source, ask: Ask, chosen: &[String], plot: Option<Plot>) -> Result<Self> {
        let (has_boundary, has_curves) = (plot.is_none_or(|plot| plot == Plot::Boundary), plot != Some(Plot::Boundary));
        let features = if has_boundary { candidates(model, chosen)? } else { Vec::new() };
        let mut charted = Vec::from_iter(0..model.outputs());
        if let Some(moments) = model.moments.as_ref().filter(|_| charted.len() > MOST_SERIES) {
            charted.sort_by(|&a, &b| moments.class_weights[b].total_cmp(&moments.class_weights[a]));
        }
        charted.truncate(MOST_SERIES);
        let mut all = Self {
            data: source.name().into(),
            charted: charted.clone(),
            histograms: vec![vec![Bin::default(); BINS]; if has_curves { charted.len() } else { 0 }],
            mean_logits: vec![0.0; model.outputs()],
            mean_values: vec![0.0; features.len()],
            features: features.clone(),
            ..Self::default()
        };
        let (mut total, mut outcomes) = (0.0, plot.is_none().then(|| Outcomes::new(&model.classes, &ask)));
        let ask = Ask { labels: true, features, ..ask };
        let of_batch = |mut scored: Scored| {
            let (p, rows) = (model.probabilities(&scored.logits), scored.labels.len());
            let outcomes = plot.is_none().then(|| BatchOutcomes::of(&scored, &p, model.classes.len(), &ask));
            let bins = if has_curves { bins(&scored.logits, &p, model.outputs(), &charted) } else { Vec::new() };
            let sample = has_boundary.then(|| Sample::of(&scored, model.outputs()));
            if scored.minorities.is_some() {
                scored.labels = (0..rows).map(|row| scored.shares(row)[1] as f32).collect();
            }
            (outcomes, sample, bins, scored.weights.take().unwrap_or_else(|| vec![1.0; rows]), scored.labels)
        };
        let remarks = model.score(source, &ask, of_batch, |(batch, sample, bins, weights, labels)| {
            total += linalg::sum(&weights);
            all.count(&bins, &weights, &labels);
            sample.into_iter().for_each(|sample| all.add(sample));
            outcomes.iter_mut().zip(batch).try_for_each(|(outcomes, batch)| outcomes.add(batch))
        })?;
        if total == 0.0 {
            bad_input!("the data has no labelled rows to draw");
        }
        all.mean_logits.iter_mut().chain(&mut all.mean_values).for_each(|sum| *sum /= total);
        Ok(Self {
            metrics: outcomes.map(|all| all.metrics(remarks.unseen.clone())).transpose()?,
            notes: remarks.in_words(),
            ..all
        })
    }

    /// With two classes, a label is the share of the second.
    fn count(&mut self, bins: &[(u16, f32)], weights: &[f64], labels: &[f32]) {
        let (charted, is_binary) = (self.histograms.len(), self.mean_logits.len() == 1);
        for (output, histogram) in self.histograms.iter_mut().enumerate() {
            for ((bins, weight), &label) in bins.chunks(charted).zip(weights).zip(labels) {
                let (bin, p) = (&mut histogram[usize::from(bins[output].0)], f64::from(bins[output].1));
                let y = if is_binary { label.into() } else { f64::from(label == self.charted[output] as f32) };
                bin.weights = [bin.weights[0] + weight * (1.0 - y), bin.weights[1] + weight * y];
                bin.predicted += weight * p;
            }
        }
    }

    fn add(&mut self, Sample { rows, sums, values }: Sample) {
        self.mean_logits.iter_mut().chain(&mut self.mean_values).zip(sums).for_each(|(total, sum)| *total += sum);
        let bound = self.sample.get(SAMPLE_ROWS - 1).map_or(u32::MAX, |last| last.key);
        for (key, row, class) in rows.into_iter().filter(|&(key, ..)| key <= bound) {
            self.sample.push(SampledRow { key, class, values: values.iter().map(|values| values[row]).collect() });
        }
        self.sample.sort_by_key(|row| row.key);
        self.sample.truncate(SAMPLE_ROWS);
    }
}

/// (bin, p) for each row and charted output. Bins are narrowest near even odds, and still tell extreme logits apart.
fn bins(logits: &[f64], p: &[f64], outputs: usize, charted: &[usize]) -> Vec<(u16, f32)> {
    let bin = |z: f32| ((0.5 + 0.5 * z / (z.abs() + 4.0)) * BINS as f32).min(BINS as f32 - 1.0) as u16;
    if outputs == 1 {
        return logits.iter().zip(p.chunks(2)).map(|(&z, p)| (bin(z.clamp(-1e9, 1e9) as f32), p[1] as f32)).collect();
    }
    // A float's bits rise with its logarithm, which is all that a bin needs.
    let log_odds = |p: f64| ((p / (1.0 - p)).to_bits() as i64 - 1f64.to_bits() as i64) as f32 / (1u64 << 52) as f32;
    let mut bins = Vec::with_capacity(p.len() / outputs * charted.len());
    for p in p.chunks(outputs) {
        bins.extend(charted.iter().map(|&class| (bin(log_odds(p[class])), p[class] as f32)));
    }
    bins
}

/// What one batch adds to the boundary.
struct Sample {
    /// (key, row, class). Keeping the smallest keys is a uniform sample, however the data is cut into batches.
    rows: Vec<(u32, usize, usize)>,
    /// Weighted, of each output's logit and then of each feature.
    sums: Vec<f64>,
    values: Vec<Vec<f64>>,
}

impl Sample {
    fn of(scored: &Scored, outputs: usize) -> Self {
        let seed = random::derive(linalg::sum(&scored.logits).to_bits(), 0);
        let keyed = |row: usize| (random::derive(seed.into(), row as u32), row, scored.labels[row] as usize);
        let mut rows = Vec::from_iter((0..scored.labels.len()).filter(|&row| scored.weight(row) > 0.0).map(keyed));
        if rows.len() > SAMPLE_ROWS {
            rows.select_nth_unstable(SAMPLE_ROWS);
            rows.truncate(SAMPLE_ROWS);
        }
        let mut sums = vec![0.0; outputs];
        for (row, logits) in scored.logits.chunks(outputs).enumerate() {
            sums.iter_mut().zip(logits).for_each(|(sum, z)| *sum += scored.weight(row) * z);
        }
        let weighted = |x: &Vec<f64>| scored.weights.as_ref().map_or_else(|| linalg::sum(x), |s| linalg::dot(x, s));
        sums.extend(scored.features.iter().map(weighted));
        Self { rows, sums, values: scored.features.clone() }
    }
}
