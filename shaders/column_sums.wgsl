// Sums over the rows for each dense column, as the tiled product Xᵀ·R. With residuals for R, that is the gradient.
// Each slice of `params.rounds` rows gives one record: `params.columns` rows of `params.width` vec4s.

// `params.rows` rows of `params.vectors` vec4s.
@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
// R is `params.width` vec4s from `params.first` on, in rows that lie `params.stride` apart.
@group(0) @binding(3) var<storage, read> scores: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> records: array<vec4<f32>>;

fn left_at(column: u32, row: u32) -> vec4<f32> {
    return x[min(row, params.rows - 1u) * params.vectors + min(column / 4u, params.vectors - 1u)];
}

fn right_at(row: u32, vector: u32) -> vec4<f32> {
    return scores[min(row, params.rows - 1u) * params.stride + params.first + min(vector, params.width - 1u)];
}

fn bias_at(vector: u32) -> vec4<f32> {
    return vec4(0.0);
}

fn store(slice: u32, column: u32, vector: u32, sum: vec4<f32>) {
    if column < params.columns && vector < params.width {
        records[(slice * params.columns + column) * params.width + vector] = sum;
    }
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let sides = (params.width + BREADTH - 1u) / BREADTH;
    let tiles = sides * ((params.columns + TILE_HEIGHT - 1u) / TILE_HEIGHT);
    let slice = group / tiles;
    let tile = group % tiles;
    let start = slice * params.rounds;
    let end = min(start + params.rounds, params.rows);
    multiply_tile(thread, tile / sides * TILE_HEIGHT, tile % sides * BREADTH, start, end, slice);
}
