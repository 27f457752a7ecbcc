// The logits of the dense columns, as the tiled product X·Θ plus the intercepts. Θ has a column for each class of each
// model. Workgroups that follow each other take the same rows, which they then find in the cache.

// `params.rows` rows of `params.vectors` vec4s.
@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
// Rows of `params.width` vec4s: the intercepts, then one for each of `params.columns` columns.
@group(0) @binding(3) var<storage, read> theta: array<vec4<f32>>;
// Rows that lie `params.stride` apart.
@group(0) @binding(4) var<storage, read_write> scores: array<vec4<f32>>;

fn left_at(row: u32, column: u32) -> vec4<f32> {
    return x[min(row, params.rows - 1u) * params.vectors + min(column / 4u, max(params.vectors, 1u) - 1u)];
}

fn right_at(column: u32, vector: u32) -> vec4<f32> {
    return theta[min(1u + column, params.columns) * params.width + min(vector, params.width - 1u)];
}

fn bias_at(vector: u32) -> vec4<f32> {
    return theta[min(vector, params.width - 1u)];
}

fn store(tag: u32, row: u32, vector: u32, sum: vec4<f32>) {
    if row < params.rows && vector < params.width {
        scores[row * params.stride + vector] = sum;
    }
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let sides = (params.width + BREADTH - 1u) / BREADTH;
    multiply_tile(thread, group / sides * TILE_HEIGHT, group % sides * BREADTH, 0u, params.columns, 0u);
}
