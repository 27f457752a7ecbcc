// Many classes, in one read: the logits of a tile of rows, their softmax and loss, and the gradient.
//
// Classes come in GROUPS vec4s. A workgroup keeps TILE rows' logits in workgroup memory and turns them into residuals
// there. Each thread then takes patches of 4 columns × 4 classes down the tile, whose rows are still in cache.
// A workgroup adds `params.rounds` tiles to its own record, which is laid out as follows, with V = `params.width`:
//   [loss, 0, Σ h, held-out loss], Σ h·x (V), Σ h·x² (V), Σ r (GROUPS), then Σ r·x (V) for each class.

@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
// The intercepts (GROUPS), then the coefficients (V) of each class.
@group(0) @binding(2) var<storage, read> theta: array<vec4<f32>>;
// Read through shared/facts.wgsl.
@group(0) @binding(3) var<storage, read> facts: array<f32>;
// With MORE_LOGITS: for each group, each row's logits from the sparse columns.
@group(0) @binding(4) var<storage, read> more_logits: array<vec4<f32>>;
// Each row's (spread of its logits, h, h, 0), the first only with LOGITS_ONLY. With MORE_LOGITS, then its residuals.
@group(0) @binding(5) var<storage, read_write> per_row: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> records: array<vec4<f32>>;

const LOWEST = -3e38;
var<workgroup> scores: array<vec4<f32>, TILE * GROUPS>;
var<workgroup> row_terms: array<vec4<f32>, TILE>;

fn classes_of(group: u32) -> vec4<u32> {
    return vec4(0u, 1u, 2u, 3u) + 4u * group;
}

fn logits(row: u32, group: u32) -> vec4<f32> {
    var products = mat4x4<f32>();
    let first = GROUPS + 4u * group * params.width;
    for (var vector = 0u; vector < params.width; vector++) {
        let values = x[row * params.width + vector];
        for_each (K, 4) {
            products[K] += values * theta[first + K * params.width + vector];
        }
    }
    var z = vec4(1.0) * products + theta[group];
    if MORE_LOGITS {
        z += more_logits[group * params.rows + row];
    }
    return select(vec4(LOWEST), z, classes_of(group) < vec4(CLASSES));
}

// Turns one row's logits into its residuals. Returns [loss, 0, h, held-out loss].
fn finish_row(row: u32, slot: u32) -> vec4<f32> {
    let facts = facts_of(row);
    let label = u32(facts.x);
    var top = vec2(LOWEST, 0.0);
    var least = -LOWEST;
    for (var k = 0u; k < CLASSES; k++) {
        let z = scores[slot + k / 4u][k % 4u];
        top = select(top, vec2(z, f32(k)), z > top.x);
        least = min(least, z);
    }
    if LOGITS_ONLY {
        per_row[row] = vec4(select(0.0, top.x - least, facts.y > 0.0), 0.0, 0.0, 0.0);
        return vec4(0.0);
    }
    let shortfall = top.x - scores[slot + label / 4u][label % 4u];
    // The top class is left out of `rest`, so that a small 1 − p keeps its digits.
    var rest = 0.0;
    for (var group = 0u; group < GROUPS; group++) {
        let below = min(top.x * 0.5 - scores[slot + group] * 0.5, vec4(EXP_LIMIT)) * 2.0;
        let e = vec4(exp_negative(below.x), exp_negative(below.y), exp_negative(below.z), exp_negative(below.w));
        scores[slot + group] = e;
        rest += dot(e, vec4<f32>(classes_of(group) != vec4(u32(top.y))));
    }
    var h = 0.0;
    for (var group = 0u; group < GROUPS; group++) {
        let e = scores[slot + group];
        let others = select(1.0 + rest - e, vec4(rest), classes_of(group) == vec4(u32(top.y))) / (1.0 + rest);
        let p = e / (1.0 + rest);
        h += facts.y * dot(p, others);
        scores[slot + group] = facts.y * select(p, -others, classes_of(group) == vec4(label));
        if MORE_LOGITS {
            per_row[(1u + group) * params.rows + row] = scores[slot + group];
        }
    }
    per_row[row] = vec4(0.0, h, h, 0.0);
    // ln(1 + x) = 2·ln(√(1 + x)) brings the argument into the range of log1p.
    for_each (I, HALVINGS) {
        rest /= 1.0 + sqrt(1.0 + rest);
    }
    let loss = f32(1u << HALVINGS) * log1p(rest) + shortfall;
    return vec4(facts.y * loss, 0.0, h, facts.w * loss);
}

// Adds the sums of one vec4 of columns, for one group of classes or, past those, for the curvature.
fn add_patch(record: u32, first: u32, count: u32, vector: u32, group: u32) {
    var sums = mat4x4<f32>();
    for (var i = 0u; i < count; i++) {
        let values = x[(first + i) * params.width + vector];
        if group < GROUPS {
            let r = scores[i * GROUPS + group];
            sums += mat4x4(r.x * values, r.y * values, r.z * values, r.w * values);
        } else {
            sums[0] += row_terms[i].z * values;
            sums[1] += row_terms[i].z * values * values;
        }
    }
    let at = record + 1u + vector + select(0u, GROUPS + (2u + 4u * group) * params.width, group < GROUPS);
    for_each (K, 4) {
        if group < GROUPS || K < 2u {
            records[at + K * params.width] += sums[K];
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let record = id.x * (1u + GROUPS + (2u + 4u * GROUPS) * params.width);
    for (var turn = 0u; turn < params.rounds; turn++) {
        let first = min((params.first + id.x * params.rounds + turn) * TILE, params.rows);
        let count = min(TILE, params.rows - first);
        workgroupBarrier();
        for (var slot = thread; slot < count * GROUPS; slot += WORKGROUP) {
            scores[slot] = logits(first + slot / GROUPS, slot % GROUPS);
        }
        workgroupBarrier();
        if thread < count {
            row_terms[thread] = finish_row(first + thread, thread * GROUPS);
        }
        workgroupBarrier();
        if !LOGITS_ONLY {
            for (var number = thread; number < (GROUPS + u32(CURVATURE)) * params.width; number += WORKGROUP) {
                add_patch(record, first, count, number % params.width, number / params.width);
            }
            for (var group = WORKGROUP - 1u - thread; group <= GROUPS; group += WORKGROUP) {
                var sum = vec4(0.0);
                for (var i = 0u; i < count; i++) {
                    sum += select(row_terms[i], scores[i * GROUPS + min(group, GROUPS - 1u)], group < GROUPS);
                }
                records[record + select(0u, 1u + 2u * params.width + group, group < GROUPS)] += sum;
            }
        }
    }
}
