// The self-test. It sums the threads' numbers in teams of `params.lanes`, and then the squares of those sums, which
// shows whether the exchange between threads works on this adapter.

@group(0) @binding(2) var<storage, read_write> results: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let team = sum_across(vec4(f32(thread), 1.0, 0.0, 0.0), 1u, params.lanes, thread, subgroup_size);
    let all = sum_across(vec4(team.x * team.x, team.y, 0.0, 0.0), params.lanes, THREADS, thread, subgroup_size);
    if thread == 0u {
        results[0] = all;
    }
}
