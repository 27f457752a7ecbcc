// A workgroup is split into teams of LANES neighbouring threads. This adds values across a team, or across teams.
// Needs `Place`, `thread_of`, `batch_size` and `partner` from subgroups.wgsl or portable.wgsl.
// Every thread of the workgroup must make the same calls, since they may hold barriers.

var<workgroup> exchange: array<vec4<f32>, WORKGROUP>;

// The sum over the threads whose numbers differ only in the bits from `low` up to, but not including, `high`.
// All of them get the same result: each round adds the same two values on both sides.
fn sum_across(place: Place, value: vec4<f32>, low: u32, high: u32) -> vec4<f32> {
    var sum = value;
    let near = min(high, batch_size(place));
    for (var bit = low; bit < near; bit <<= 1u) {
        sum += partner(sum, bit);
    }
    let thread = thread_of(place);
    for (var bit = max(low, near); bit < high; bit <<= 1u) {
        workgroupBarrier();
        exchange[thread] = sum;
        workgroupBarrier();
        sum += exchange[thread ^ bit];
    }
    return sum;
}

fn sum_in_team(place: Place, value: vec4<f32>) -> vec4<f32> {
    return sum_across(place, value, 1u, LANES);
}

// Adds up each lane's values from all teams.
fn sum_over_teams(place: Place, value: vec4<f32>) -> vec4<f32> {
    return sum_across(place, value, LANES, WORKGROUP);
}
