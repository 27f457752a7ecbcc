// Σ weight·xxᵀ over `params.rows` drawn rows, in square tiles of SIDE vec4s, of which only those on or above the diagonal
// exist. A row has `params.vectors` vec4s, and one more, (1, 0, 0, 0), for the intercept.
//
// Each slice of `params.rounds` rows, from row `params.first` on, is added to a record of its own, which has
// `params.width` tiles. A workgroup stages BATCH rows at a time in workgroup memory, and each thread keeps a 4 × 4 patch
// in registers. A tile is stored patch by patch, and a patch row by row.

@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> pairs: array<Pair>;
@group(0) @binding(4) var<storage, read_write> records: array<vec4<f32>>;

var<workgroup> left: array<vec4<f32>, BATCH * SIDE>;
var<workgroup> right: array<vec4<f32>, BATCH * SIDE>;

fn vector_of(row: u32, vector: u32) -> vec4<f32> {
    let stored = x[row * params.vectors + min(vector, params.vectors - 1u)];
    return select(vec4(f32(vector == params.vectors), 0.0, 0.0, 0.0), stored, vector < params.vectors);
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    // Tiles are numbered column by column: (0, 0), (0, 1), (1, 1), (0, 2)…
    let tile = group % params.width;
    let tile_column = u32((sqrt(f32(8u * tile + 2u)) - 1.0) * 0.5);
    let tile_row = tile - tile_column * (tile_column + 1u) / 2u;
    let start = params.first + group / params.width * params.rounds;
    let end = min(start + params.rounds, params.rows);

    var total = mat4x4<f32>();
    for (var first = start; first < end; first += BATCH) {
        workgroupBarrier();
        for (var slot = thread; slot < BATCH * SIDE; slot += THREADS) {
            let index = first + slot / SIDE;
            let pair = pairs[min(index, end - 1u)];
            left[slot] = select(0.0, pair.weight, index < end) * vector_of(pair.row, tile_row * SIDE + slot % SIDE);
            right[slot] = vector_of(pair.row, tile_column * SIDE + slot % SIDE);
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

    let at = (group * THREADS + thread) * 4u;
    for_each (I, 4) {
        records[at + I] += total[I];
    }
}
