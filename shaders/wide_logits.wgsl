// x·w for rows too wide for the fused kernel's registers. A team is a whole workgroup, and takes four rows.

@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> theta: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> logits: array<vec4<f32>>;

@compute @workgroup_size(WORKGROUP)
fn main(place: Place) {
    let thread = thread_of(place);
    let first = 4u * place.group.x;
    var dots = vec4(0.0);
    for (var vector = thread; vector < params.width; vector += WORKGROUP) {
        let w = theta[1u + vector];
        for_each (R, 4) {
            dots[R] += dot(x[min(first + R, params.rows - 1u) * params.width + vector], w);
        }
    }
    dots = sum_in_team(place, dots);
    if thread < 4u && first + thread < params.rows {
        logits[first + thread] = vec4(dots[thread], 0.0, 0.0, 0.0);
    }
}
