// Multiplies the columns of each segment by a triangle of its output's matrix: from the vector at `params.first` to that
// at `params.output`. A matrix has U⁻¹ on and above its diagonal and the transpose below, where UᵀU is a correlation.
// So the upper triangle and then the lower one solve with that correlation, in a form that rounding cannot make indefinite.
//
// A workgroup takes a strip of `params.lanes` vec4s of one output, and its teams share the matrix's rows.

// Squares of 4·`params.vectors` rows.
@group(0) @binding(2) var<storage, read> matrices: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> matrix_of_output: array<u32>;
@group(0) @binding(4) var<storage, read> progress: Progress;
@group(0) @binding(5) var<storage, read_write> vectors: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    if progress.outcome != RUNNING {
        return;
    }
    let lanes = params.lanes;
    let strips = (params.vectors + lanes - 1u) / lanes;
    let output = group / strips;
    let vector = group % strips * lanes + thread % lanes;
    let columns = vec4(0u, 1u, 2u, 3u) + 4u * vector;
    let segment = output * params.segment + HEAD;
    let first_row = matrix_of_output[output] * 4u * params.vectors;

    // Rows come in blocks of four.
    let start = select(vector, 0u, UPPER);
    let end = select(0u, select(params.vectors, vector + 1u, UPPER), vector < params.vectors);
    var sum = vec4(0.0);
    for (var block = thread / lanes; block < end; block += THREADS / lanes) {
        if block >= start {
            let factors = vectors[params.first + segment + block];
            for_each (I, 4) {
                let row = vec4(4u * block + I);
                let entries = matrices[(first_row + row.x) * params.vectors + vector];
                sum += select(vec4(0.0), factors[I] * entries, select(row >= columns, row <= columns, UPPER));
            }
        }
    }
    sum = sum_across(sum, lanes, THREADS, thread, subgroup_size);
    if thread < lanes && vector < params.vectors {
        vectors[params.output + segment + vector] = sum;
    }
}
