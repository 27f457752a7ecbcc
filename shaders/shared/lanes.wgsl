// Combines values across the threads whose numbers differ only in the bits from `low` up to, but not including, `high`.
// With 1 and n, those are a team of n neighbours. With n and THREADS, they are the same lane of every such team.
// All of them get the same result: each round combines the same two values on both sides.
// Every thread of the workgroup must make the same calls, since they may hold barriers.

var<workgroup> exchange: array<vec4<f32>, THREADS>;

fn combine(a: vec4<f32>, b: vec4<f32>, is_maximum: bool) -> vec4<f32> {
    return select(a + b, max(a, b), is_maximum);
}

fn combine_across(value: vec4<f32>, is_maximum: bool, low: u32, high: u32, thread: u32, subgroup_size: u32) -> vec4<f32> {
    var result = value;
    let near = min(high, subgroup_size);
    for (var bit = low; bit < near; bit <<= 1u) {
        result = combine(result, partner(result, bit), is_maximum);
    }
    for (var bit = max(low, near); bit < high; bit <<= 1u) {
        workgroupBarrier();
        exchange[thread] = result;
        workgroupBarrier();
        result = combine(result, exchange[thread ^ bit], is_maximum);
    }
    return result;
}

fn sum_across(value: vec4<f32>, low: u32, high: u32, thread: u32, subgroup_size: u32) -> vec4<f32> {
    return combine_across(value, false, low, high, thread, subgroup_size);
}

fn max_across(value: vec4<f32>, low: u32, high: u32, thread: u32, subgroup_size: u32) -> vec4<f32> {
    return combine_across(value, true, low, high, thread, subgroup_size);
}
