//! The one direction that a softmax cannot see: the same vector added to every class.

use crate::linalg::{self, RUN};
use rayon::prelude::*;

/// Makes θ + step sum to zero over the classes. That changes no probability, and can only lower the ridge.
pub fn centre_classes(theta: &[f64], step: &mut [f64], width: usize) {
    const STRIP: usize = 512;
    let share = -(width as f64) / theta.len() as f64;
    let mut shift = vec![0.0; width];
    let strips = shift.par_chunks_mut(STRIP).with_min_len((RUN * width).div_ceil(STRIP * theta.len()));
    strips.enumerate().for_each(|(strip, shift)| {
        for (theta, step) in theta.chunks(width).zip(step.chunks(width)) {
            linalg::add_scaled(share, &theta[strip * STRIP..], shift);
            linalg::add_scaled(share, &step[strip * STRIP..], shift);
        }
    });
    step.par_chunks_mut(width).with_min_len(RUN.div_ceil(width)).for_each(|step| linalg::add_scaled(1.0, &shift, step));
}
