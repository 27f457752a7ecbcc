// Sums runs of entries: run i has entries starts[i] up to starts[i + 1]. The host keeps runs short, so every team has
// about the same work and no sum in f32 gets long.
//
// An entry stands for `params.width` vec4s of `source`, so that one read of its index serves many classes. A team takes
// one run: `params.across` neighbouring threads take those vec4s, and `params.lanes` such sets share the entries.
//
// With GATHER an entry is row `index` of the source times its value: over rows that gives logits, and over the transposed
// matrix it gives column sums. With SQUARE_THIRD the third component takes the value's square, for Σ h·x².
// Without GATHER an entry is the sum of a run from the round before. That joins the runs of a long row or column.

@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read> indices: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<f32>;
// Rows that lie `params.stride` apart, from `params.first` on.
@group(0) @binding(5) var<storage, read> source: array<vec4<f32>>;
// Rows that lie `params.output_stride` apart, from `params.output` on. With `params.adds`, the sums are added to them.
@group(0) @binding(6) var<storage, read_write> sums: array<vec4<f32>>;

fn entry(at: u32, vector: u32) -> vec4<f32> {
    if !GATHER {
        return source[params.first + at * params.stride + vector];
    }
    let gathered = source[params.first + indices[at] * params.stride + vector];
    if !HAS_VALUES {
        return gathered;
    }
    let x = values[at];
    return gathered * vec4(x, x, select(x, x * x, SQUARE_THIRD), x);
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let team = params.across * params.lanes;
    let number = group * (THREADS / team) + thread / team;
    let lane = thread % team / params.across;
    let vector = thread % params.across;
    // Threads past the last run or vec4 get no entries.
    let has_work = number < params.rows && vector < params.width;
    let end = select(0u, starts[min(number + 1u, params.rows)], has_work);
    var sum = vec4(0.0);
    for (var at = starts[min(number, params.rows)] + lane; at < end; at += params.lanes) {
        sum += entry(at, vector);
    }
    sum = sum_across(sum, params.across, team, thread, subgroup_size);
    if lane == 0u && has_work {
        let at = params.output + number * params.output_stride + vector;
        if params.adds != 0u {
            sum += sums[at];
        }
        sums[at] = sum;
    }
}
