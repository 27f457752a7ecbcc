// Folds `params.rows` records of `params.width` vec4s into one record for every FAN_IN of them, in a fixed order:
// sums, or with MAXIMUM the largest values. A team's `params.lanes` threads take neighbouring vec4s, and the teams
// share the records. With `params.adds`, the result is combined with what is there.

// The records start at `params.first`.
@group(0) @binding(2) var<storage, read> records: array<vec4<f32>>;
// The results start at `params.output`.
@group(0) @binding(3) var<storage, read_write> results: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let lanes = params.lanes;
    let strips = (params.width + lanes - 1u) / lanes;
    let result = group / strips;
    let vector = group % strips * lanes + thread % lanes;
    let end = select(0u, min((result + 1u) * FAN_IN, params.rows), vector < params.width);
    var part = vec4(0.0);
    for (var record = result * FAN_IN + thread / lanes; record < end; record += THREADS / lanes) {
        part = combine(part, records[params.first + record * params.width + vector], MAXIMUM);
    }
    part = combine_across(part, MAXIMUM, lanes, THREADS, thread, subgroup_size);
    if thread < lanes && vector < params.width {
        let at = params.output + result * params.width + vector;
        if params.adds != 0u {
            part = combine(part, results[at], MAXIMUM);
        }
        results[at] = part;
    }
}
