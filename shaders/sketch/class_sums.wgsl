// Adds each output's records from member_sums.wgsl to its segment of the vector at `params.output`, in a fixed order.
// A workgroup takes a strip of `params.lanes` vec4s of one output, and its teams share the records.

@group(0) @binding(2) var<storage, read> records: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read_write> vectors: array<vec4<f32>>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let lanes = params.lanes;
    let width = 1u + params.vectors;
    let strips = (width + lanes - 1u) / lanes;
    let output = group / strips;
    let vector = group % strips * lanes + thread % lanes;
    let class_number = first_output() + output;
    let start = first_record(class_number, starts[class_number]);
    let end = select(0u, first_record(class_number + 1u, starts[class_number + 1u]), vector < width);
    var sum = vec4(0.0);
    for (var record = start + thread / lanes; record < end; record += THREADS / lanes) {
        sum += records[record * width + vector];
    }
    sum = sum_across(sum, lanes, THREADS, thread, subgroup_size);
    if thread < lanes && vector < width {
        vectors[params.output + output * params.segment + select(HEAD + vector - 1u, 0u, vector == 0u)] += sum;
    }
}
