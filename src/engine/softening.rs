//! Curvature for misclassified rows, far from the optimum.
//!
//! A row whose label has a tiny p pulls hard and has almost no curvature, so that Newton's step moves its logit by
//! about 1/p where ln(1/p) would do. Raising p in the Hessian makes the step that long. The solver takes a share of
//! this, which vanishes as the fit converges.

/// f32 shows no p below e to the minus this.
pub const LARGEST_MARGIN: f64 = 60.0;

/// What to add to the probability of a misclassified row's label.
pub fn extra_probability(p: f64) -> f64 {
    (1.0 - p) / (1.0 + (-p.ln()).min(LARGEST_MARGIN))
}
