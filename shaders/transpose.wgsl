// Moves one model between the host's layout, which has a row of `params.columns` floats for each of `params.classes`
// outputs and no padding, and the products' layout, which has a row of `params.stride` floats for each column.
// The model starts at `params.first` in such a row.

@group(0) @binding(2) var<storage, read> source: array<f32>;
@group(0) @binding(3) var<storage, read_write> destination: array<f32>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let on_host = group * THREADS + thread;
    if on_host >= params.classes * params.columns {
        return;
    }
    let in_products = on_host % params.columns * params.stride + params.first + on_host / params.columns;
    if TO_HOST {
        destination[on_host] = source[in_products];
    } else {
        destination[in_products] = source[on_host];
    }
}
