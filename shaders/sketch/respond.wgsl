// Turns the moves u of `params.rows` pairs into the responses q·(u − ū) of their members. They are taken relative to the
// top class, whose q may dwarf the rest. The thread of a row's first pair takes the row.

@group(0) @binding(2) var<storage, read> pairs: array<Pair>;
@group(0) @binding(3) var<storage, read> links: array<Link>;
@group(0) @binding(4) var<storage, read> moves: array<f32>;
@group(0) @binding(5) var<storage, read> progress: Progress;
@group(0) @binding(6) var<storage, read_write> responses: array<f32>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let first = group * THREADS + thread;
    if first >= params.rows || progress.outcome != RUNNING {
        return;
    }
    let end = first + pairs[first].count;
    let top = moves[first];
    var total = 0.0;
    var moment = 0.0;
    for (var at = first; at < end; at++) {
        total += links[at].weight;
        moment += links[at].weight * (moves[at] - top);
    }
    for (var at = first; at < end; at++) {
        responses[links[at].member] = links[at].weight * ((moves[at] - top) - moment / total);
    }
}
