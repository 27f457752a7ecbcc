// The built-in exp and log are too loose, and there is no log1p. These are the series of src/simd.rs.

// exp(−x) for x ≥ 0, as 2ⁿ·exp(r) with |r| ≤ ½ ln 2.
fn exp_negative(x: f32) -> f32 {
    let bounded = min(x, EXP_LIMIT);
    let n = round(-bounded * LOG2_E);
    let r = fma(n, -LN_2_LOW, fma(n, -LN_2_HIGH, -bounded));
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r / 5040.0));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    return select(series * bitcast<f32>(u32(i32(n) + 127) << 23u), 0.0, x > EXP_LIMIT);
}

// ln(1 + x) for x in [0, 1], as 2·atanh(x / (2 + x)).
fn log1p(x: f32) -> f32 {
    let t = x / (2.0 + x);
    let u = t * t;
    let tail = 1.0 / 9.0 + u * (1.0 / 11.0 + u * (1.0 / 13.0 + u / 15.0));
    return 2.0 * t * (1.0 + u * (1.0 / 3.0 + u * (0.2 + u * (1.0 / 7.0 + u * tail))));
}

// The loss, p − y and p(1 − p) of one row. All come from exp(−|z|), so that small values keep their digits.
// The label y is packed: between ½ and 1 it comes as y − 1.
fn logistic(z: f32, y: f32) -> vec3<f32> {
    let e = exp_negative(abs(z));
    let likelier = 1.0 / (1.0 + e);
    let unlikelier = e * likelier;
    let shares = select(vec2(1.0 - y, y), vec2(-y, 1.0 + y), y < 0.0);
    let missed = select(shares.x, shares.y, z < 0.0);
    let excess = missed - unlikelier;
    let curvature = max(likelier * unlikelier, LEAST_CURVATURE * excess);
    return vec3(missed * abs(z) + log1p(e), select(excess, -excess, z < 0.0), curvature);
}

// ln(1 + x) for any x ≥ 0. Above 1, it takes 1 + x apart as m·2ⁿ with m in [1, 2).
fn any_log1p(x: f32) -> f32 {
    let bits = bitcast<u32>(1.0 + x);
    let n = f32(bits >> 23u) - 127.0;
    let m = bitcast<f32>((bits & 0x7fffffu) | 0x3f800000u);
    return n * LN_2 + log1p(select(m - 1.0, x, n == 0.0));
}
