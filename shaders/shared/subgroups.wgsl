// Threads of a subgroup trade values without memory. They are numbered by their place in it,
// because no order of lanes is promised. The host checks at start-up that subgroups are full.

struct Place {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
}

fn thread_of(place: Place) -> u32 {
    return place.subgroup * place.size + place.lane;
}

fn batch_size(place: Place) -> u32 {
    return place.size;
}

fn partner(value: vec4<f32>, bit: u32) -> vec4<f32> {
    return subgroupShuffleXor(value, bit);
}
