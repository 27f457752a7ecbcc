// Column sums for rows too wide for the fused kernel. A thread takes one vec4 of columns down `params.rounds` rows.
// Each run of rows gives one record: Σ r·x and, with CURVATURE, Σ h·x and Σ h·x², each `params.width` long.

@group(0) @binding(1) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> per_row: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> partials: array<vec4<f32>>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.width {
        return;
    }
    var rx = vec4(0.0);
    var hx = vec4(0.0);
    var hxx = vec4(0.0);
    for (var row = id.y * params.rounds; row < min((id.y + 1u) * params.rounds, params.rows); row++) {
        let values = x[row * params.width + id.x];
        let terms = per_row[row];
        rx += terms.x * values;
        hx += terms.y * values;
        hxx += terms.y * values * values;
    }
    let at = params.output + id.y * select(1u, 3u, CURVATURE) * params.width + id.x;
    partials[at] = rx;
    if CURVATURE {
        partials[at + params.width] = hx;
        partials[at + 2u * params.width] = hxx;
    }
}
