// Sums runs of entries: run i has entries starts[i] up to starts[i + 1], and a team of LANES threads takes one run.
// The host keeps runs short, so every team has about the same work and no sum in f32 gets long.
//
// With GATHER an entry is source[index] times its value: over rows that gives logits, and over the transposed
// matrix it gives column sums. With SQUARE_THIRD the third component takes the value's square, for Σ h·x².
// Without GATHER an entry is the sum of a run from the round before. That joins the runs of a long row or column.
// With `params.adds`, the sums are added to what is there.

@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> indices: array<u32>;
@group(0) @binding(3) var<storage, read> values: array<f32>;
@group(0) @binding(4) var<storage, read> source: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> sums: array<vec4<f32>>;

fn entry(at: u32) -> vec4<f32> {
    if !GATHER {
        return source[at];
    }
    let gathered = source[params.first + indices[at]];
    if !HAS_VALUES {
        return gathered;
    }
    let x = values[at];
    return gathered * vec4(x, x, select(x, x * x, SQUARE_THIRD), x);
}

@compute @workgroup_size(WORKGROUP)
fn main(place: Place) {
    let thread = thread_of(place);
    let run = (place.group.y * MAX_GROUPS + place.group.x) * (WORKGROUP / LANES) + thread / LANES;
    // Teams past the last run get an empty one.
    let end = starts[min(run + 1u, params.rows)];
    var sum = vec4(0.0);
    for (var at = starts[min(run, params.rows)] + thread % LANES; at < end; at += LANES) {
        sum += entry(at);
    }
    sum = sum_in_team(place, sum);
    if thread % LANES == 0u && run < params.rows {
        let at = params.output + run;
        sums[at] = select(sum, sums[at] + sum, params.adds != 0u);
    }
}
