// Draws rows for a Gram matrix or, with SKETCH, pairs by the rule of src/engine/sketch.rs. `params.floor` is 1/rate.
//
// A thread takes a row. The kernel runs twice: it counts, and then with `params.lists` it writes the pairs, in row order
// and with no gaps. Both runs are one pipeline, so they round alike and draw the same.

// As logistic.wgsl or softmax.wgsl leave them. A Gram matrix needs only the terms.
@group(0) @binding(2) var<storage, read> scores: array<vec4<f32>>;
// Read through shared/facts.wgsl.
@group(0) @binding(3) var<storage, read> facts: array<f32>;
// The pairs before each row in its workgroup.
@group(0) @binding(4) var<storage, read_write> offsets: array<u32>;
// The count writes the pairs of each workgroup. For the list, the host puts the pairs before each workgroup here.
@group(0) @binding(5) var<storage, read_write> totals: array<u32>;
@group(0) @binding(6) var<storage, read_write> pairs: array<Pair>;
// With `params.words`, the count sets a bit for each pair here. sketch/ranks.wgsl has the layout.
@group(0) @binding(7) var<storage, read_write> table: array<atomic<u32>>;

var<private> first_slot: u32;
var<private> count: u32;

// The hash of src/random.rs.
fn mixed(value: u32) -> u32 {
    var bits = (value ^ (value >> 16u)) * MIXER_0;
    bits = (bits ^ (bits >> 15u)) * MIXER_1;
    return bits ^ (bits >> 16u);
}

fn random(seed: u32, row: u32) -> f32 {
    return f32(mixed(mixed(params.first_row + row) ^ seed) >> 8u) / 16777216.0;
}

// True with the probability min(1, rate·importance).
fn is_drawn(row: u32, importance: f32) -> bool {
    return random(params.seed, row) * params.floor < importance;
}

fn keep(row: u32, class_number: u32, weight: f32) {
    if params.lists != 0u {
        pairs[first_slot + count] = Pair(row, class_number, weight, 0u);
    } else if params.words != 0u {
        atomicOr(&table[2u * (class_number * params.words + row / 32u)], 1u << (row % 32u));
    }
    count++;
}

fn draw_for_gram(row: u32) {
    let h = scores[row * params.stride + params.terms].y;
    if is_drawn(row, h) {
        keep(row, 0u, max(h, params.floor));
    }
}

fn draw_of_two(row: u32) {
    let terms = scores[row * params.stride + params.terms];
    let importance = max(abs(terms.x), terms.y);
    if is_drawn(row, importance) {
        let z = scores[row * params.stride + params.notes].z;
        let odds = exp_negative(abs(z));
        let weight = facts_of(row).y / min(params.floor, importance) / (1.0 + odds);
        keep(row, u32(z > 0.0), weight);
        keep(row, u32(z <= 0.0), weight * odds);
    }
}

fn draw_of_many(row: u32) {
    let start = row * params.stride + params.first;
    let facts = facts_of(row);
    let label = u32(facts.x);
    // s·(1 − p) of the label. The other residuals are s·p.
    let importance = -scores[start + label / 4u][label % 4u];
    if !is_drawn(row, importance) {
        return;
    }
    let notes = scores[row * params.stride + params.notes];
    let top = u32(notes.z);
    let scale = 1.0 / min(params.floor, importance);
    if top != label {
        keep(row, top, scale * scores[start + top / 4u][top % 4u]);
    }
    keep(row, label, scale * notes.w);

    let reach = max(scale, 1.0 / importance + EXTRA_PAIRS / facts.y);
    var position = random(params.seed_of_pairs, row);
    for (var vector = 0u; vector < params.width; vector++) {
        let residuals = scores[start + vector];
        for_each (K, 4) {
            let class_number = 4u * vector + K;
            let chance = select(min(residuals[K] * reach, 1.0), 0.0, class_number == top || class_number == label);
            position += chance;
            if position >= 1.0 {
                position -= 1.0;
                keep(row, class_number, scale * residuals[K] / chance);
            }
        }
    }
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let row = group * THREADS + thread;
    if params.lists != 0u {
        first_slot = totals[group] + offsets[row];
    }
    if row < params.rows {
        if !SKETCH {
            draw_for_gram(row);
        } else if params.classes == 2u {
            draw_of_two(row);
        } else {
            draw_of_many(row);
        }
    }
    if params.lists != 0u {
        if count > 0u {
            pairs[first_slot].count = count;
        }
        return;
    }
    let before = sum_before(count, thread);
    offsets[row] = before;
    if thread == THREADS - 1u {
        totals[group] = before + count;
    }
}
