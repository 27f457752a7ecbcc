//! The terms that raise a row's logit most above what they give on average in training.

use super::Model;
use super::effects::Effects;
use crate::Result;
use crate::design::{Features, TableDesign};
use crate::error::bad_input;
use crate::linalg;
use crate::read::Text;

pub struct Reasons {
    count: usize,
    names: Vec<String>,
    /// Each term's mean part of every output's logit.
    means: Vec<Vec<f64>>,
}

impl Reasons {
    /// `count` for each row.
    pub fn new(model: &Model, design: &TableDesign, count: usize) -> Result<Self> {
        let Some(moments) = &model.moments else {
            bad_input!(
                "reasons need the means of the training data, which this model does not have. Train it again, and for a large array with --lambda or --cv"
            )
        };
        let mean = |span: crate::design::Span| {
            Vec::from_iter(model.coefficients.iter().map(|w| linalg::dot(&w[span.all()], &moments.means[span.all()])))
        };
        Ok(Self {
            count,
            names: design.terms.iter().map(|term| design.term_name(term)).collect(),
            means: design.spans().into_iter().map(mean).collect(),
        })
    }

    /// One column for each rank. A cell is empty where too few terms raise the logit.
    /// With many classes, the logit is that of the likeliest, less the mean of all.
    pub fn of(&self, effects: &Effects, terms: &[Features], logits: &[f64], outputs: usize) -> Vec<Text> {
        const NONE: (f64, usize) = (0.0, usize::MAX);
        let classes = Vec::from_iter(logits.chunks(outputs).map(Model::class_of));
        let mut largest = vec![NONE; classes.len() * self.count];
        for (term, (features, means)) in terms.iter().zip(&self.means).enumerate() {
            let mut rises = Vec::from_iter(means.iter().map(|mean| -mean)).repeat(classes.len());
            effects.add([(term, features)].into_iter(), &mut rises);
            for ((rises, &class), largest) in rises.chunks(outputs).zip(&classes).zip(largest.chunks_mut(self.count)) {
                let rise = if let [only] = *rises { only } else { rises[class] - linalg::sum(rises) / outputs as f64 };
                // A gap or a new level is at the mean, but for rounding.
                let place = largest.partition_point(|other| other.0 >= rise - 1e-9);
                if place < self.count {
                    largest[place..].rotate_right(1);
                    largest[place] = (rise, term);
                }
            }
        }
        let column = |rank: usize| {
            let mut used = indexmap::IndexSet::<usize, foldhash::fast::RandomState>::default();
            let codes = largest
                .iter()
                .skip(rank)
                .step_by(self.count)
                .map(|&(_, term)| used.insert_full(term).0 as u32)
                .collect();
            Text { codes, levels: used.iter().map(|&term| self.names.get(term).cloned().unwrap_or_default()).collect() }
        };
        (0..self.count).map(column).collect()
    }
}
