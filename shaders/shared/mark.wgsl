// Some drivers report work that they killed as done. So each workgroup adds its submission's stamp to a counter when
// it ends, and the host compares the total with what it dispatched.
//
// Every kernel defines `run(group, thread, subgroup_size)`. Workgroups are numbered from 0 to `params.groups` − 1.

@group(0) @binding(1) var<storage, read_write> marks: atomic<u32>;

fn run_and_mark(id: vec3<u32>, thread: u32, subgroup_size: u32) {
    let group = id.y * params.groups_per_row + id.x;
    if group < params.groups {
        run(group, thread, subgroup_size);
        if thread == 0u {
            atomicAdd(&marks, params.stamp);
        }
    }
}
