// Runs last in a submission. Some drivers report work that they killed as done: then this number does not come back.
// It also sums the threads' numbers, which shows whether the exchange between lanes works on this adapter.

@group(0) @binding(1) var<storage, read_write> results: array<vec4<f32>>;

@compute @workgroup_size(WORKGROUP)
fn main(place: Place) {
    let thread = f32(thread_of(place));
    let team = sum_in_team(place, vec4(thread, 1.0, 0.0, 0.0));
    let all = sum_over_teams(place, vec4(team.x * team.x, team.y, 0.0, 0.0));
    if thread == 0.0 {
        results[0] = vec4(f32(params.seed), all.x, all.y, 0.0);
    }
}
