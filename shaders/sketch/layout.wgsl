// What the kernels of a sketch that stays on the device share.
//
// A vector has a segment of `params.segment` vec4s for each output: the intercept alone in the first HEAD, then the
// columns, then zeros. Of `params.classes` classes, all are outputs but for the first of two, whose logit is zero.
//
// The pairs are also listed by class, and then by row, as members. Class k has members starts[k] up to starts[k + 1].

struct Member {
    row: u32,
    // Its own, q·(1 − q/Σq).
    curvature: f32,
}

// Beside each pair.
struct Link {
    member: u32,
    // q, softened.
    weight: f32,
}

// How far conjugate gradients have come.
struct Progress {
    // r·z
    size: f32,
    // The share of the last direction in the next one.
    kept: f32,
    // Of the step that is about to be taken.
    length: f32,
    // What all steps have gained.
    gain: f32,
    steps: u32,
    outcome: u32,
}

fn first_output() -> u32 {
    return u32(params.classes == 2u);
}

fn outputs() -> u32 {
    return params.classes - first_output();
}

// The members are cut wherever a class starts, and at each multiple of RUN. Each piece has a record of sums.
// This is the number of a class's first record, given its first member.
fn first_record(class_number: u32, start: u32) -> u32 {
    return start / RUN + class_number;
}
