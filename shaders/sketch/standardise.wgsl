// Writes √(weight·curvature)·(x − mean)·scale for each of `params.rows` sampled members, as the rows from
// `params.output` on. Their Gram matrix is the correlation that the preconditioner inverts.

struct Sampled {
    member: u32,
    output: u32,
    weight: f32,
}

@group(0) @binding(2) var<storage, read> x: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> members: array<Member>;
// Those of this shard start at `params.output`.
@group(0) @binding(4) var<storage, read> sample: array<Sampled>;
// As conjugate.wgsl has them.
@group(0) @binding(5) var<storage, read> constants: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> rows: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let number = group * THREADS + thread;
    if number >= params.rows * params.vectors {
        return;
    }
    let row = params.output + number / params.vectors;
    let vector = number % params.vectors;
    let sampled = sample[row];
    let member = members[sampled.member];
    let place = sampled.output * params.segment + HEAD + vector;
    let mean = constants[MEAN * outputs() * params.segment + place];
    let scale = constants[SCALE * outputs() * params.segment + place];
    let centred = x[member.row * params.vectors + vector] - mean;
    rows[row * params.vectors + vector] = sqrt(sampled.weight * member.curvature) * centred * scale;
}
