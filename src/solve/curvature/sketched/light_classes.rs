//! Curvature for the intercept of a class that a sketch is too coarse to see.
//!
//! Such an intercept would not move, and its gradient would not count towards the gap. But the gradient is P − W, where
//! W is the class's weight and P its predicted weight. If its probabilities are small, the best step is ln(W/P).

/// No step is longer than this, as where a fold has none of the class.
const LONGEST_STEP: f64 = 8.0;

/// What to add to the `sampled` curvature. All are in the sketch's units, in which one draw weighs 1.
pub fn extra_curvature(weight: f64, gradient: f64, sampled: f64) -> f64 {
    let larger = weight.max(weight + gradient);
    if sampled > 0.0 && larger >= 1.0 {
        return 0.0;
    }
    let smaller = weight.min(weight + gradient).max(larger * (-LONGEST_STEP).exp());
    let step = (larger / smaller).ln();
    let curvature = if step > 1e-3 { gradient.abs() / step } else { larger };
    super::missed_curvature(curvature, sampled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unseen_intercept_steps_to_where_the_weights_agree() {
        for (weight, predicted, step) in [(0.1, 0.01, 10f64.ln()), (0.1, 0.4, -4f64.ln()), (0.0, 0.3, -LONGEST_STEP)] {
            let gradient = predicted - weight;
            assert!((-gradient / extra_curvature(weight, gradient, 0.0) - step).abs() < 1e-12);
        }
        assert_eq!(extra_curvature(0.1, 0.0, 0.0), 0.1);
        assert_eq!(extra_curvature(0.0, 0.0, 0.0), 0.0);
        assert_eq!(extra_curvature(50.0, -20.0, 0.5), 0.0);
    }
}
