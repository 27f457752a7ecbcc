// Two classes and dense columns: one read of the rows gives the logits, the sigmoid, the loss and the gradient.
//
// A team of LANES threads holds a row of VECTORS vec4s in registers, PER_LANE in each thread, and neighbouring
// threads read neighbouring addresses. A team works on ROWS_AT_ONCE rows (at most 4), so that one exchange sums
// all their logits. Each workgroup takes `params.rounds` such turns and writes one record of partial sums:
//   [loss, Σ r, Σ h, held-out loss], Σ r·x and, with CURVATURE, Σ h·x and Σ h·x², each VECTORS long.
// The host writes each `for_each` out in full, so that the arrays stay in registers.

@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
// The intercept, three zeros, then the coefficients.
@group(0) @binding(3) var<storage, read> theta: array<vec4<f32>>;
// Read through shared/facts.wgsl.
@group(0) @binding(4) var<storage, read> facts: array<f32>;
// With KEEP_ROWS: each row's (r, h, h, 0). With LOGITS_ONLY, |z| in place of r.
@group(0) @binding(5) var<storage, read_write> per_row: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> partials: array<vec4<f32>>;

const TEAMS = THREADS / LANES;

// Finishes one row from x·w. Returns [loss, r, h, held-out loss].
fn finish_row(row: u32, product: f32, writes: bool) -> vec4<f32> {
    var z = product + theta[0].x;
    if row >= params.rows {
        return vec4(0.0);
    }
    let facts = facts_of(row);
    z += select(facts.z, 0.0, LOGITS_ONLY);
    var terms = vec4(0.0, select(0.0, abs(z), facts.y > 0.0), 0.0, 0.0);
    if !LOGITS_ONLY {
        let row_terms = logistic(z, facts.x);
        terms = vec4(facts.y * row_terms, facts.w * row_terms.x);
    }
    if KEEP_ROWS && writes {
        per_row[row] = vec4(terms.yzz, 0.0);
    }
    return terms;
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let lane = thread % LANES;
    var w: array<vec4<f32>, PER_LANE>;
    var rx: array<vec4<f32>, PER_LANE>;
    var hx: array<vec4<f32>, PER_LANE>;
    var hxx: array<vec4<f32>, PER_LANE>;
    var totals = vec4(0.0);
    for_each (V, PER_LANE) {
        w[V] = select(vec4(0.0), theta[1u + min(lane + V * LANES, VECTORS - 1u)], lane + V * LANES < VECTORS);
    }

    var first = group * params.rounds * ROWS_AT_ONCE * TEAMS + thread / LANES;
    for (var turn = 0u; turn < params.rounds; turn++) {
        var rows: array<array<vec4<f32>, PER_LANE>, ROWS_AT_ONCE>;
        var dots = vec4(0.0);
        for_each (R, ROWS_AT_ONCE) {
            // Threads past the last row or column read the last one again. Their weights are zero.
            let start = min(first + R * TEAMS, params.rows - 1u) * VECTORS;
            var products = vec4(0.0);
            for_each (V, PER_LANE) {
                rows[R][V] = x[start + min(lane + V * LANES, VECTORS - 1u)];
                products += rows[R][V] * w[V];
            }
            dots[R] = (products.x + products.y) + (products.z + products.w);
        }
        dots = sum_across(dots, 1u, LANES, thread, subgroup_size);

        var turn_totals = vec4(0.0);
        for_each (R, ROWS_AT_ONCE) {
            let terms = finish_row(first + R * TEAMS, dots[R], lane == 0u);
            turn_totals += terms;
            for_each (V, PER_LANE) {
                rx[V] += terms.y * rows[R][V];
                if CURVATURE {
                    hx[V] += terms.z * rows[R][V];
                    hxx[V] += terms.z * rows[R][V] * rows[R][V];
                }
            }
        }
        totals += turn_totals;
        first += ROWS_AT_ONCE * TEAMS;
    }

    let record = group * (1u + select(1u, 3u, CURVATURE) * VECTORS);
    totals = sum_across(totals, LANES, THREADS, thread, subgroup_size);
    if thread == 0u {
        partials[record] = totals;
    }
    for_each (V, PER_LANE) {
        let vector = thread + V * LANES;
        write_sum(rx[V], record + 1u, vector, thread, subgroup_size);
        if CURVATURE {
            write_sum(hx[V], record + 1u + VECTORS, vector, thread, subgroup_size);
            write_sum(hxx[V], record + 1u + 2u * VECTORS, vector, thread, subgroup_size);
        }
    }
}

// The first team writes the sums over all teams.
fn write_sum(value: vec4<f32>, start: u32, vector: u32, thread: u32, subgroup_size: u32) {
    let sum = sum_across(value, LANES, THREADS, thread, subgroup_size);
    if thread < LANES && vector < VECTORS {
        partials[start + vector] = sum;
    }
}
