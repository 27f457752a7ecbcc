// The entry point without subgroups: each thread stands alone, and all exchanges go through workgroup memory.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    run_and_mark(id, thread, 1u);
}

fn partner(value: vec4<f32>, bit: u32) -> vec4<f32> {
    return value;
}
