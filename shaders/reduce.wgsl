// Folds `params.rows` records of `params.width` vec4s into one record for every FAN_IN of them, in a fixed order:
// sums, or with MAXIMUM the largest values. A team's lanes take neighbouring vec4s, and the teams share the records.

@group(0) @binding(1) var<storage, read> records: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> results: array<vec4<f32>>;

const TEAMS = WORKGROUP / LANES;
var<workgroup> parts: array<vec4<f32>, WORKGROUP>;

fn combine(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return select(a + b, max(a, b), MAXIMUM);
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let vector = (group.z * MAX_GROUPS + group.x) * LANES + thread % LANES;
    let end = select(0u, min((group.y + 1u) * FAN_IN, params.rows), vector < params.width);
    var part = vec4(0.0);
    for (var record = group.y * FAN_IN + thread / LANES; record < end; record += TEAMS) {
        part = combine(part, records[record * params.width + vector]);
    }
    for (var half = WORKGROUP / 2u; half >= LANES; half >>= 1u) {
        workgroupBarrier();
        parts[thread] = part;
        workgroupBarrier();
        part = combine(part, parts[thread ^ half]);
    }
    if thread < LANES && vector < params.width {
        results[params.output + group.y * params.width + vector] = part;
    }
}
