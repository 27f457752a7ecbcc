//! What a processor is expected to do in a second. These are cautious guesses, so that no choice depends on a clock.

use super::AdapterKind;
use crate::matrix::Shape;

const APPLE: u32 = 0x106b;
const NVIDIA: u32 = 0x10de;
/// A sparse entry costs as much as this many bytes read in order, in each of a pass's two products.
const GATHER_BYTES: f64 = 16.0;

/// The rates that a pass reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Power {
    /// Bytes a second.
    pub bandwidth: f64,
    /// In f32, a second.
    pub multiply_adds: f64,
}

impl Power {
    /// A mid-range card. No adapter is taken to be much better.
    pub const DISCRETE: Self = Self::of(400.0, 4_000.0);
    /// The graphics of an office processor.
    pub const INTEGRATED: Self = Self::of(40.0, 300.0);

    /// From billions.
    const fn of(bandwidth: f64, multiply_adds: f64) -> Self {
        Self { bandwidth: 1e9 * bandwidth, multiply_adds: 1e9 * multiply_adds }
    }

    /// A CPU with this many threads.
    pub fn of_cpu(threads: usize) -> Self {
        Self::of((15.0 * threads as f64).min(120.0), 30.0 * threads as f64)
    }

    /// GPUs that share the host's memory differ twentyfold, and only their names tell them apart.
    pub fn of_adapter(kind: AdapterKind, vendor: u32, name: &str) -> Self {
        let is = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match kind {
            AdapterKind::Discrete => Self::DISCRETE,
            AdapterKind::Software => Self::of(1.0, 2.0),
            _ if vendor == APPLE || is(&["Apple M"]) => match name {
                _ if is(&["Ultra"]) => Self::of(500.0, 5_000.0),
                _ if is(&["Max"]) => Self::of(300.0, 3_000.0),
                _ if is(&["Pro"]) => Self::of(150.0, 1_500.0),
                _ => Self::of(60.0, 800.0),
            },
            _ if is(&["Radeon 8060S", "Radeon 8050S", "GB10", "Thor"]) => Self::of(200.0, 3_000.0),
            _ if vendor == NVIDIA || is(&["Radeon 780M", "Radeon 880M", "Radeon 890M", "Arc"]) => {
                Self::of(70.0, 1_000.0)
            }
            _ => Self::INTEGRATED,
        }
    }

    /// Work takes as long as the slower of its traffic and its arithmetic.
    pub fn seconds(self, bytes: f64, multiply_adds: f64) -> f64 {
        f64::max(bytes / self.bandwidth, multiply_adds / self.multiply_adds)
    }

    /// One pass, for this many models at once.
    pub fn pass_seconds(self, shape: &Shape, models: usize) -> f64 {
        let outputs = (models * shape.outputs()) as f64;
        let dense = (shape.rows * shape.dense_columns) as f64;
        let sparse_bytes = 2.0 * shape.sparse_values as f64 * (GATHER_BYTES + outputs);
        self.seconds(4.0 * dense + sparse_bytes, 2.0 * dense * outputs)
    }
}
