// Without subgroups each thread stands alone, and all trading goes through workgroup memory.

struct Place {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
}

fn thread_of(place: Place) -> u32 {
    return place.thread;
}

fn batch_size(place: Place) -> u32 {
    return 1u;
}

fn partner(value: vec4<f32>, bit: u32) -> vec4<f32> {
    return value;
}
