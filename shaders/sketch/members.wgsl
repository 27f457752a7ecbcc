// Softens the weights of `params.rows` pairs, and lists them by class. The thread of a row's first pair takes the row.

@group(0) @binding(2) var<storage, read> pairs: array<Pair>;
// Read through shared/facts.wgsl.
@group(0) @binding(3) var<storage, read> facts: array<f32>;
// As ranks.wgsl leaves it.
@group(0) @binding(4) var<storage, read> table: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read> starts: array<u32>;
@group(0) @binding(6) var<storage, read_write> links: array<Link>;
@group(0) @binding(7) var<storage, read_write> members: array<Member>;

// As in src/engine/softening.rs.
fn extra_probability(p: f32) -> f32 {
    return (1.0 - p) / (1.0 + min(-log(max(p, 1e-30)), LARGEST_MARGIN));
}

fn label_of(row: u32) -> u32 {
    let y = facts_of(row).x;
    return select(u32(y), u32(y < 0.0 || y > 0.5), params.classes == 2u);
}

fn member_of(pair: Pair) -> u32 {
    let word = table[pair.class_number * params.words + pair.row / 32u];
    return starts[pair.class_number] + word.y + countOneBits(word.x & ((1u << (pair.row % 32u)) - 1u));
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let first = group * THREADS + thread;
    let top = pairs[min(first, params.rows - 1u)];
    if first >= params.rows || top.count == 0u {
        return;
    }
    let end = first + top.count;
    // The top class is kept out of the sum, so that the others keep their digits beside it.
    var others = 0.0;
    for (var at = first + 1u; at < end; at++) {
        others += pairs[at].weight;
    }
    // A misclassified row has its label as its second pair.
    var extra = 0.0;
    if top.class_number != label_of(top.row) {
        let mass = top.weight + others;
        extra = params.softening * mass * extra_probability(pairs[first + 1u].weight / mass);
    }
    others += extra;

    let total = top.weight + others;
    for (var at = first; at < end; at++) {
        let pair = pairs[at];
        let weight = pair.weight + select(0.0, extra, at == first + 1u);
        let member = member_of(pair);
        links[at] = Link(member, weight);
        members[member] = Member(pair.row, weight / total * select(total - weight, others, at == first));
    }
}
