//! One read of labelled data, boiled down to histograms and a sample of rows.

use super::chart::MOST_SERIES;
use crate::encode::{Encoder, Rule};
use crate::model::{Ask, Scored};
use crate::stats::{BatchOutcomes, Outcomes};
use crate::{Metrics, Model, Result, Source, random};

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

pub struct SampledRow {
    key: u32,
    pub class: usize,
    /// Of [`Evidence::features`].
    pub values: Vec<f64>,
}

#[doc(hidden)]
#[derive(Default)]
pub struct Evidence {
    /// For each of the first few outputs, from the lowest probability up.
    pub histograms: Vec<Vec<Bin>>,
    pub features: Vec<usize>,
    pub sample: Vec<SampledRow>,
    /// Means over all rows: of each output's logit, and of each of `features`.
    pub mean_logits: Vec<f64>,
    pub mean_values: Vec<f64>,
    pub metrics: Option<Metrics>,
    pub notes: Vec<String>,
}

/// What one batch adds.
struct Share {
    /// (bin, p) for each row and charted output.
    bins: Vec<(u16, f32)>,
    sample: Vec<SampledRow>,
    scored: Scored,
}

/// The numeric features that a boundary could be drawn over, the strongest first.
fn candidates(model: &Model) -> Vec<usize> {
    let mut numeric: Vec<usize> = match &model.encoder {
        Encoder::Array { .. } => (0..model.width()).collect(),
        Encoder::Table(table) => {
            let firsts = table
                .columns
                .iter()
                .scan(0, |first, column| Some((std::mem::replace(first, *first + column.width()), column)));
            firsts.filter(|(_, column)| matches!(column.rule, Rule::Number { .. })).map(|(first, _)| first).collect()
        }
    };
    let strength = |j: usize| (0..model.outputs()).map(|k| model.strength(k, j)).fold(0.0, f64::max);
    numeric.sort_by_cached_key(|&j| std::cmp::Reverse(strength(j).to_bits()));
    numeric
}

impl Evidence {
    /// `chosen` names the boundary's features, if the user has a wish.
    pub fn gather(model: &Model, source: &Source, ask: Ask, chosen: &[String], with_metrics: bool) -> Result<Self> {
        let mut features = candidates(model);
        if !chosen.is_empty() {
            let find = |name: &String| {
                features.iter().copied().find(|&j| model.feature_name(j) == *name).ok_or_else(|| {
                    crate::Error::Input(format!(
                        "{} is not one of the model's numeric features",
                        crate::error::quoted(name)
                    ))
                })
            };
            features = chosen.iter().map(find).collect::<Result<_>>()?;
        }
        features.truncate(CANDIDATES);
        let (outputs, charted) = (model.outputs(), model.outputs().min(MOST_SERIES));
        let mut all = Self {
            histograms: vec![vec![Bin::default(); BINS]; charted],
            mean_logits: vec![0.0; outputs],
            mean_values: vec![0.0; features.len()],
            features: features.clone(),
            ..Self::default()
        };
        let (mut total, mut outcomes) = (0.0, with_metrics.then(|| Outcomes::new(&model.classes, ask.memory)));
        let of_batch =
            |scored| (with_metrics.then(|| BatchOutcomes::of(&scored, model.classes.len())), Share::of(scored, model));
        all.notes = model.score(source, &Ask { labels: true, features, ..ask }, of_batch, |(batch, share)| {
            total += all.add(share);
            outcomes.iter_mut().zip(batch).try_for_each(|(outcomes, batch)| outcomes.add(batch))
        })?;
        if total == 0.0 {
            crate::error::bad_input!("the data has no labelled rows to draw");
        }
        all.mean_logits.iter_mut().chain(&mut all.mean_values).for_each(|sum| *sum /= total);
        Ok(Self { metrics: outcomes.map(Outcomes::metrics).transpose()?, ..all })
    }

    /// Returns the batch's weight.
    fn add(&mut self, Share { bins, sample, scored }: Share) -> f64 {
        let (outputs, mut total) = (self.mean_logits.len(), 0.0);
        for (row, (bins, &label)) in bins.chunks(self.histograms.len()).zip(&scored.labels).enumerate() {
            let weight = scored.weight(row);
            for (output, (histogram, &(bin, p))) in self.histograms.iter_mut().zip(bins).enumerate() {
                let (bin, y) = (
                    &mut histogram[usize::from(bin)],
                    if outputs == 1 { label.into() } else { f64::from(label as usize == output) },
                );
                bin.weights = [bin.weights[0] + weight * (1.0 - y), bin.weights[1] + weight * y];
                bin.predicted += weight * f64::from(p);
            }
            self.mean_logits.iter_mut().zip(&scored.logits[row * outputs..]).for_each(|(sum, z)| *sum += weight * z);
            self.mean_values.iter_mut().zip(&scored.features).for_each(|(sum, values)| *sum += weight * values[row]);
            total += weight;
        }
        self.sample.extend(sample);
        self.sample.sort_by_key(|row| row.key);
        self.sample.truncate(SAMPLE_ROWS);
        total
    }
}

impl Share {
    fn of(scored: Scored, model: &Model) -> Self {
        let (outputs, mut bins) = (model.outputs(), Vec::new());
        for (logits, p) in
            scored.logits.chunks(outputs).zip(model.probabilities(&scored.logits).chunks(model.classes.len()))
        {
            for &p in p[p.len() - outputs..].iter().take(MOST_SERIES) {
                // Bins are narrowest near even odds, and still tell the most extreme logits apart.
                let odds = if outputs == 1 { logits[0] } else { (p / (1.0 - p)).ln().clamp(-1e3, 1e3) };
                bins.push((
                    ((0.5 + 0.5 * odds / (odds.abs() + 4.0)) * BINS as f64).min(BINS as f64 - 1.0) as u16,
                    p as f32,
                ));
            }
        }
        // Keeping the rows with the smallest keys is a uniform sample, however the data is cut into batches.
        let seed = random::derive(crate::linalg::sum(&scored.logits).to_bits(), 0);
        let mut keys: Vec<(u32, usize)> = (0..scored.labels.len())
            .filter(|&row| scored.weight(row) > 0.0)
            .map(|row| (random::derive(seed.into(), row as u32), row))
            .collect();
        if keys.len() > SAMPLE_ROWS {
            keys.select_nth_unstable(SAMPLE_ROWS);
            keys.truncate(SAMPLE_ROWS);
        }
        let row = |(key, row): (u32, usize)| SampledRow {
            key,
            class: scored.labels[row].round() as usize,
            values: scored.features.iter().map(|values| values[row]).collect(),
        };
        Self { bins, sample: keys.into_iter().map(row).collect(), scored }
    }
}
