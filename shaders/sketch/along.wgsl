// The sketch's part of the first and second derivative at `params.length` along a step, by the formula of
// src/solve/curvature/sketched/length.rs. The thread of a row's first pair takes the row, of `params.rows` pairs in all.
// Each workgroup writes one record.

@group(0) @binding(2) var<storage, read> pairs: array<Pair>;
@group(0) @binding(3) var<storage, read> moves: array<f32>;
@group(0) @binding(4) var<storage, read_write> records: array<vec4<f32>>;

fn derivatives(first: u32, end: u32) -> vec2<f32> {
    var mass = 0.0;
    var moment = 0.0;
    // The largest u of a pair that has weight. It keeps the tilted weights within range.
    var peak = -3e38;
    for (var at = first; at < end; at++) {
        let u = moves[at] - moves[first];
        mass += pairs[at].weight;
        moment += pairs[at].weight * u;
        peak = select(peak, max(peak, u), pairs[at].weight > 1e-30);
    }
    // Σw, Σw·d and Σw·d², for w = q·exp(t·u) and d = u − ū.
    var tilted = vec3(0.0);
    for (var at = first; at < end; at++) {
        let u = moves[at] - moves[first];
        let d = u - moment / mass;
        tilted += pairs[at].weight * exp_negative(params.length * max(peak - u, 0.0)) * vec3(1.0, d, d * d);
    }
    let mean = tilted.y / tilted.x;
    return mass * vec2(mean, max(tilted.z / tilted.x - mean * mean, 0.0));
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let first = group * THREADS + thread;
    var sum = vec4(0.0);
    if first < params.rows && pairs[first].count > 0u {
        sum = vec4(derivatives(first, first + pairs[first].count), 0.0, 0.0);
    }
    sum = sum_across(sum, 1u, THREADS, thread, subgroup_size);
    if thread == 0u {
        records[group] = sum;
    }
}
