// Nothing but multiply-adds, to measure the most that a device can do: in each of `params.rounds` rounds, a thread
// takes CHAINS independent vec4s through LINKS of them.

@group(0) @binding(2) var<storage, read_write> results: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    var chains: array<vec4<f32>, CHAINS>;
    for_each (C, CHAINS) {
        chains[C] = vec4(0.0, 0.25, 0.5, 0.75) + f32(thread + C);
    }
    let factor = vec4(params.floor);
    for (var round = 0u; round < params.rounds; round++) {
        for_each (L, LINKS) {
            for_each (C, CHAINS) {
                chains[C] = fma(chains[C], factor, chains[(C + CHAINS / 2u) % CHAINS]);
            }
        }
    }
    var total = vec4(0.0);
    for_each (C, CHAINS) {
        total += chains[C];
    }
    results[group * THREADS + thread] = total;
}
