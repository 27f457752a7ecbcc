// How far a vector, which starts at `params.first`, moves the logit of each of `params.rows` pairs. A team of
// `params.lanes` threads takes a pair. A row's pairs are neighbours, so the row comes from the cache for all but one.

@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> pairs: array<Pair>;
@group(0) @binding(4) var<storage, read> vectors: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read> progress: Progress;
@group(0) @binding(6) var<storage, read_write> moves: array<f32>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    if progress.outcome != RUNNING && params.is_iteration != 0u {
        return;
    }
    let lanes = params.lanes;
    let number = group * (THREADS / lanes) + thread / lanes;
    let pair = pairs[min(number, params.rows - 1u)];
    let is_output = pair.class_number >= first_output();
    let segment = params.first + select(0u, pair.class_number - first_output(), is_output) * params.segment;
    var products = vec4(0.0);
    for (var vector = thread % lanes; vector < select(0u, params.vectors, is_output); vector += lanes) {
        products = fma(x[pair.row * params.vectors + vector], vectors[segment + HEAD + vector], products);
    }
    products = sum_across(products, 1u, lanes, thread, subgroup_size);
    if thread % lanes == 0u && number < params.rows {
        moves[number] = select(0.0, vectors[segment].x + dot(products, vec4(1.0)), is_output);
    }
}
