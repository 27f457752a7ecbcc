// Σ value·x over each piece of the members, into `params.rows` records: (Σ value, 0, 0, 0), then `params.vectors` vec4s.
// The value is a member's response or, with MOMENT, its curvature. With SQUARE, x is squared.
//
// A team of `params.lanes` threads takes a strip of that many vec4s of one record. All workgroups of a strip come
// before those of the next, so that its part of the rows stays in the cache while class after class reads it.

@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> members: array<Member>;
@group(0) @binding(4) var<storage, read> starts: array<u32>;
@group(0) @binding(5) var<storage, read> responses: array<f32>;
@group(0) @binding(6) var<storage, read> progress: Progress;
@group(0) @binding(7) var<storage, read_write> records: array<vec4<f32>>;

// By bisection: the last class whose first record is not past this one.
fn class_of(record: u32) -> u32 {
    var low = 0u;
    var high = params.classes;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if first_record(middle, starts[middle]) <= record {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let teams = THREADS / params.lanes;
    let groups_per_strip = (params.rows + teams - 1u) / teams;
    let record = group % groups_per_strip * teams + thread / params.lanes;
    let vector = group / groups_per_strip * params.lanes + thread % params.lanes;
    if record >= params.rows || vector >= params.vectors || (!MOMENT && progress.outcome != RUNNING) {
        return;
    }
    let class_number = class_of(record);
    if class_number < first_output() {
        return;
    }
    let cut = (record - class_number) * RUN;
    let end = min(cut + RUN, starts[class_number + 1u]);
    var total = 0.0;
    var sum = vec4(0.0);
    for (var at = max(cut, starts[class_number]); at < end; at++) {
        let member = members[at];
        var value = member.curvature;
        if !MOMENT {
            value = responses[at];
        }
        let values = x[member.row * params.vectors + vector];
        total += value;
        sum = fma(vec4(value), select(values, values * values, SQUARE), sum);
    }
    let start = record * (1u + params.vectors);
    records[start + 1u + vector] = sum;
    if vector == 0u {
        records[start] = vec4(total, 0.0, 0.0, 0.0);
    }
}
