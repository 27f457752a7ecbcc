// Many classes: turns a row's logits, `params.width` vec4s from `params.first` on, into its residuals. It also writes:
//   at `params.terms`: (0, h, h, 0)
//   at `params.notes`: (loss, held-out loss, the top class, s·p of the label). With LOGITS_ONLY, (the logits' spread, 0, 0, 0)
// A team of `params.lanes` threads takes a row.

// Read through shared/facts.wgsl.
@group(0) @binding(2) var<storage, read> facts: array<f32>;
@group(0) @binding(3) var<storage, read_write> scores: array<vec4<f32>>;

const LOWEST = -3e38;

fn classes_of(vector: u32) -> vec4<u32> {
    return vec4(0u, 1u, 2u, 3u) + 4u * vector;
}

// `values` where `condition` holds, and LOWEST elsewhere.
fn only(values: vec4<f32>, condition: vec4<bool>) -> vec4<f32> {
    return select(vec4(LOWEST), values, condition);
}

fn largest(values: vec4<f32>) -> f32 {
    return max(max(values.x, values.y), max(values.z, values.w));
}

fn logits_at(start: u32, vector: u32) -> vec4<f32> {
    return only(scores[start + params.first + vector], classes_of(vector) < vec4(params.classes));
}

// exp(z − top). The halves keep the difference finite for the padding.
fn relative_odds(z: vec4<f32>, top: f32) -> vec4<f32> {
    let below = min(top * 0.5 - z * 0.5, vec4(EXP_LIMIT)) * 2.0;
    return vec4(exp_negative(below.x), exp_negative(below.y), exp_negative(below.z), exp_negative(below.w));
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let lanes = params.lanes;
    let lane = thread % lanes;
    let row = (group * THREADS + thread) / lanes;
    // Teams past the last row have no classes.
    let end = select(0u, params.width, row < params.rows);
    let writes_row = lane == 0u && row < params.rows;
    let start = row * params.stride;
    let facts = facts_of(min(row, params.rows - 1u));
    let label = vec4(u32(facts.x));

    // The top logit, the least one negated, and the label's.
    var extremes = vec4(LOWEST);
    var top_class = 0u;
    for (var vector = lane; vector < end; vector += lanes) {
        let z = logits_at(start, vector);
        for_each (K, 4) {
            top_class = select(top_class, 4u * vector + K, z[K] > extremes.x);
            extremes.x = max(extremes.x, z[K]);
        }
        extremes.y = max(extremes.y, largest(only(-z, classes_of(vector) < vec4(params.classes))));
        extremes.z = max(extremes.z, largest(only(z, classes_of(vector) == label)));
    }
    let top_of_lane = extremes.x;
    extremes = max_across(extremes, 1u, lanes, thread, subgroup_size);
    let top = extremes.x;
    if LOGITS_ONLY {
        if writes_row {
            scores[start + params.notes] = vec4(select(0.0, top + extremes.y, facts.y > 0.0), 0.0, 0.0, 0.0);
        }
        return;
    }
    // Of equal logits, the first class is the top one.
    let negated = vec4(select(LOWEST, -f32(top_class), top_of_lane == top));
    top_class = u32(-max_across(negated, 1u, lanes, thread, subgroup_size).x);

    // The top class is left out of these sums, so that a small 1 − p keeps its digits.
    var sums = vec4(0.0);
    for (var vector = lane; vector < end; vector += lanes) {
        let e = select(relative_odds(logits_at(start, vector), top), vec4(0.0), classes_of(vector) == vec4(top_class));
        sums += vec4(dot(e, vec4(1.0)), dot(e, e), 0.0, 0.0);
    }
    sums = sum_across(sums, 1u, lanes, thread, subgroup_size);
    let rest = sums.x;
    let share = 1.0 / (1.0 + rest);
    let shortfall = top - extremes.z;
    let own = exp_negative(shortfall);
    let missed = select(1.0 + rest - own, rest, label.x == top_class) * share;

    for (var vector = lane; vector < end; vector += lanes) {
        let p = relative_odds(logits_at(start, vector), top) * share;
        scores[start + params.first + vector] = facts.y * select(p, vec4(-missed), classes_of(vector) == label);
    }
    if writes_row {
        // Σ p(1 − p) = 1 − Σ p²
        let h = facts.y * (rest * (rest + 2.0) - sums.y) * share * share;
        let loss = any_log1p(rest) + shortfall;
        scores[start + params.terms] = vec4(0.0, h, h, 0.0);
        scores[start + params.notes] = vec4(facts.y * loss, facts.w * loss, f32(top_class), facts.y * own * share);
    }
}
