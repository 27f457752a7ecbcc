// The entry point with subgroups, whose threads exchange values without memory. Threads are numbered by their place in
// a subgroup, because no order of lanes is promised. The host checks at start-up that subgroups are full.
//
// The built-ins stay out of structs: DXC refuses them there, and Tint would not know that the size is uniform.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    run_and_mark(id, subgroup * size + lane, size);
}

fn partner(value: vec4<f32>, bit: u32) -> vec4<f32> {
    return subgroupShuffleXor(value, bit);
}
