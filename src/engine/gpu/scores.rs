//! The layout of a row's scores, which the products route keeps for each row of a shard.
//!
//! In vec4s: the logits of all models, which become residuals; then each model's terms; then each model's notes.
//! `shaders/logistic.wgsl` and `shaders/softmax.wgsl` say what terms and notes hold.

use super::params::Params;
use crate::matrix::Shape;

/// More models than this do not share a product.
const MOST_MODELS: usize = 32;
/// Past this many logits a product is bound by arithmetic, and gains nothing from further models.
const BROAD_PRODUCT: usize = 128;

#[derive(Clone, Copy)]
pub struct Layout {
    pub models: usize,
    pub outputs: usize,
}

impl Layout {
    /// The most models that are worth taking together.
    pub fn fullest(shape: &Shape) -> Self {
        Self { models: (BROAD_PRODUCT / shape.outputs()).clamp(1, MOST_MODELS), outputs: shape.outputs() }
    }

    /// From one model's logits to the next one's, in floats. Those of many classes fill whole vec4s.
    pub fn pitch(self) -> usize {
        if self.outputs == 1 { 1 } else { self.outputs.next_multiple_of(4) }
    }

    /// The logits' vec4s.
    pub fn logits(self) -> usize {
        (self.models * self.pitch()).div_ceil(4)
    }

    pub fn terms(self, model: usize) -> usize {
        self.logits() + model
    }

    pub fn notes(self, model: usize) -> usize {
        self.terms(self.models) + model
    }

    pub fn stride(self) -> usize {
        self.notes(self.models)
    }

    /// The bytes of the largest buffer that has a row for each column: θ, or the sums of the terms.
    pub fn bytes_by_column(self, shape: &Shape) -> usize {
        16 * (1 + shape.columns) * self.logits().max(self.models)
    }

    /// Adds where one model's scores lie.
    pub fn place(self, model: usize, params: Params) -> Params {
        Params {
            first: if self.outputs == 1 { model } else { model * self.pitch() / 4 },
            width: self.pitch() / 4,
            stride: self.stride(),
            terms: self.terms(model),
            notes: self.notes(model),
            ..params
        }
    }
}
