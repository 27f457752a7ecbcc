//! The one rule for changing the curvature: buy an improvement once enough work has been spent without it, and
//! enough is still expected for it to pay. Prices and work are in the unit of [`costs`](super::costs).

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
    let pays = |price: f64, spent: f64| spent >= SPENT_SHARE * price && account.expected >= EXPECTED_MULTIPLE * price;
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

/// What to try when steps fail, whatever it costs. A Gram matrix fails for want of rows, and a sketch for want of a
/// preconditioner.
pub fn rescue(is_sketch: bool, prices: Prices) -> Change {
    if prices.enlarge.is_finite() && !is_sketch {
        Change::Enlarge
    } else if prices.climb.is_finite() {
        Change::Climb
    } else if prices.enlarge.is_finite() {
        Change::Enlarge
    } else {
        Change::Rebuild
    }
}

#[cfg(test)]
mod tests {
    use super::Change::*;
    use super::*;

    const PRICES: Prices = Prices { rebuild: 2.0, enlarge: 8.0, climb: 40.0 };
    const TOP_RUNG: Prices = Prices { enlarge: f64::INFINITY, climb: f64::INFINITY, ..PRICES };

    #[test]
    fn a_change_needs_a_reason_and_work_both_behind_and_ahead() {
        let troubled = Account {
            spent_on_rung: 4.0,
            spent_since_build: 1.0,
            expected: 16.0,
            is_stale: true,
            is_understated: true,
        };
        for (account, change) in [
            (troubled, Enlarge),
            (Account { is_understated: false, ..troubled }, Rebuild),
            (Account { is_understated: false, is_stale: false, ..troubled }, Keep),
            (Account { spent_on_rung: 3.0, ..troubled }, Rebuild),
            (Account { expected: 15.0, ..troubled }, Rebuild),
            (Account { expected: 3.0, ..troubled }, Keep),
            (Account { expected: 15.0, spent_since_build: 0.9, ..troubled }, Keep),
            (Account { spent_on_rung: 20.0, expected: 80.0, ..Account::default() }, Climb),
            (Account { spent_on_rung: 1e9, expected: 79.0, ..Account::default() }, Keep),
        ] {
            assert_eq!(decide(account, PRICES), change);
        }
        assert_eq!(decide(Account { spent_on_rung: 1e30, expected: 1e30, ..troubled }, TOP_RUNG), Rebuild);
    }

    #[test]
    fn a_rescue_uses_what_is_left() {
        assert_eq!(rescue(false, PRICES), Enlarge);
        assert_eq!(rescue(true, PRICES), Climb);
        assert_eq!(rescue(true, Prices { climb: f64::INFINITY, ..PRICES }), Enlarge);
        assert_eq!(rescue(true, TOP_RUNG), Rebuild);
    }
}
