// Σ weight·xxᵀ over the drawn rows, in square tiles of SIDE vec4s, of which only those on or above the diagonal exist.
// A row has `params.width` vec4s, and one more, (1, 0, 0, 0), for the intercept.
//
// Workgroup (x, y) adds tile x of segment `params.first + y` to record y. It stages BATCH rows at a time in workgroup
// memory, and each thread keeps a 4 × 4 patch in registers. A tile is stored patch by patch, and a patch row by row.

@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> picks: array<Pick>;
@group(0) @binding(3) var<storage, read> counts: array<u32>;
@group(0) @binding(4) var<storage, read_write> records: array<vec4<f32>>;

const THREADS = SIDE * SIDE;
var<workgroup> left: array<vec4<f32>, BATCH * SIDE>;
var<workgroup> right: array<vec4<f32>, BATCH * SIDE>;
var<workgroup> shared_count: u32;

fn vector_of(row: u32, vector: u32) -> vec4<f32> {
    let stored = x[row * params.width + min(vector, params.width - 1u)];
    return select(vec4(f32(vector == params.width), 0.0, 0.0, 0.0), stored, vector < params.width);
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    // Tiles are numbered column by column: (0, 0), (0, 1), (1, 1), (0, 2)…
    let tile_column = u32((sqrt(f32(8u * group.x + 2u)) - 1.0) * 0.5);
    let tile_row = group.x - tile_column * (tile_column + 1u) / 2u;
    let segment = params.first + group.y;
    if thread == 0u {
        shared_count = counts[segment];
    }
    let count = workgroupUniformLoad(&shared_count);

    var total = mat4x4<f32>();
    for (var first = 0u; first < count; first += BATCH) {
        workgroupBarrier();
        for (var slot = thread; slot < BATCH * SIDE; slot += THREADS) {
            let index = first + slot / SIDE;
            let pick = picks[segment * SEGMENT + min(index, count - 1u)];
            left[slot] = select(0.0, pick.weight, index < count) * vector_of(pick.row, tile_row * SIDE + slot % SIDE);
            right[slot] = vector_of(pick.row, tile_column * SIDE + slot % SIDE);
        }
        workgroupBarrier();
        var batch = mat4x4<f32>();
        for_each (K, BATCH) {
            let a = left[K * SIDE + thread / SIDE];
            let b = right[K * SIDE + thread % SIDE];
            batch += mat4x4(a.x * b, a.y * b, a.z * b, a.w * b);
        }
        total += batch;
    }

    let at = ((group.y * groups.x + group.x) * THREADS + thread) * 4u;
    for_each (I, 4) {
        records[at + I] += total[I];
    }
}
