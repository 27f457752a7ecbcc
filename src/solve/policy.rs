//! The one rule for changing the curvature: buy an improvement once enough work has been spent without it, and
//! enough is still expected for it to pay. Prices and work are in the unit of [`costs`](super::costs).

use super::knob;

/// A change is bought once this share of its price has been spent.
const SPENT_SHARE: f64 = 0.5;
/// It is taken to halve the work that is left, so twice its price must be expected.
const EXPECTED_MULTIPLE: f64 = 2.0;

/// Infinite for a change that cannot be made.
#[derive(Clone, Copy)]
pub struct Prices {
    pub rebuild: f64,
    pub enlarge: f64,
    pub climb: f64,
}

/// Work counts only if a better curvature could have saved it: passes under a factorised form, and inner iterations
/// under a sketch.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub spent_on_rung: f64,
    pub spent_since_build: f64,
    /// Until the fit ends, at its recent pace.
    pub expected: f64,
    /// Whether the curvature has moved since the build.
    pub is_stale: bool,
    /// Whether steps meet more curvature than the sample has.
    pub is_understated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Keep,
    /// The same form, at the new point.
    Rebuild,
    /// The same form, from more draws.
    Enlarge,
    /// The next form.
    Climb,
}

pub fn decide(account: Account, prices: Prices) -> Change {
    let pays = |price: f64, spent: f64| spent >= knob("SS", SPENT_SHARE) * price && account.expected >= knob("EM", EXPECTED_MULTIPLE) * price;
    if pays(prices.climb, account.spent_on_rung) {
        Change::Climb
    } else if account.is_understated && pays(prices.enlarge, account.spent_on_rung) {
        Change::Enlarge
    } else if account.is_stale && pays(prices.rebuild, account.spent_since_build) {
        Change::Rebuild
    } else {
        Change::Keep
    }
}
