// Draws the rows of a Gram matrix: each with probability min(1, rate·h), and then with weight max(h, 1/rate).
// A workgroup lists those of one segment of SEGMENT rows, in row order, at the start of that segment's slots.

@group(0) @binding(1) var<storage, read> per_row: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> picks: array<Pick>;
@group(0) @binding(3) var<storage, read_write> counts: array<u32>;

const PER_THREAD = SEGMENT / WORKGROUP;
var<workgroup> running: array<u32, WORKGROUP>;

// The hash of src/random.rs.
fn mix(value: u32) -> u32 {
    var bits = (value ^ (value >> 16u)) * MIXER_0;
    bits = (bits ^ (bits >> 15u)) * MIXER_1;
    return bits ^ (bits >> 16u);
}

// `params.floor` is 1/rate.
fn is_drawn(row: u32) -> bool {
    let chance = f32(mix(mix(params.first + row) ^ params.seed) >> 8u) / 16777216.0;
    return row < params.rows && chance * params.floor < per_row[min(row, params.rows - 1u)].y;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = group.x * SEGMENT + thread * PER_THREAD;
    var mine = 0u;
    for (var i = 0u; i < PER_THREAD; i++) {
        mine += u32(is_drawn(first + i));
    }
    var through_me = mine;
    for (var reach = 1u; reach < WORKGROUP; reach <<= 1u) {
        workgroupBarrier();
        running[thread] = through_me;
        workgroupBarrier();
        through_me += select(0u, running[(thread - reach) % WORKGROUP], thread >= reach);
    }
    var slot = group.x * SEGMENT + through_me - mine;
    for (var row = first; row < first + PER_THREAD; row++) {
        if is_drawn(row) {
            picks[slot] = Pick(row, max(per_row[row].y, params.floor));
            slot++;
        }
    }
    if thread == WORKGROUP - 1u {
        counts[group.x] = through_me;
    }
}
