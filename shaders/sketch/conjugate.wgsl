// The vector work of conjugate gradients, as src/linalg/conjugate.rs does it, with the preconditioner of
// src/solve/curvature/sketched/preconditioner.rs. STAGE chooses one of the functions, which run in the order below.
// A workgroup takes an output, but `turn` and `judge` have only one workgroup. Once the solve has ended, the solution stays.

// The vectors RIDGE, MEAN, SCALE and DESCENT, end to end. An intercept's place in SCALE has its inverse curvature.
@group(0) @binding(2) var<storage, read> constants: array<vec4<f32>>;
// The vectors SOLUTION, RESIDUAL, STANDARDISED, PRECONDITIONED, DIRECTION and PRODUCT.
@group(0) @binding(3) var<storage, read_write> vectors: array<vec4<f32>>;
// The sum of PRECONDITIONED over the outputs, as one segment. Then each output's part of a dot product.
@group(0) @binding(4) var<storage, read_write> sums: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> progress: Progress;

fn at(vector: u32, output: u32, place: u32) -> u32 {
    return (vector * outputs() + output) * params.segment + place;
}

fn total(part: vec4<f32>, thread: u32, subgroup_size: u32) -> f32 {
    return dot(sum_across(part, 1u, THREADS, thread, subgroup_size), vec4(1.0));
}

fn write_dot(part: vec4<f32>, output: u32, thread: u32, subgroup_size: u32) {
    let sum = total(part, thread, subgroup_size);
    if thread == 0u {
        sums[params.segment + output] = vec4(sum, 0.0, 0.0, 0.0);
    }
}

fn whole_dot(thread: u32, subgroup_size: u32) -> f32 {
    var part = vec4(0.0);
    for (var output = thread; output < outputs(); output += THREADS) {
        part += sums[params.segment + output];
    }
    return total(part, thread, subgroup_size);
}

fn start(output: u32, thread: u32) {
    for (var place = thread; place < params.segment; place += THREADS) {
        vectors[at(SOLUTION, output, place)] = vec4(0.0);
        vectors[at(DIRECTION, output, place)] = vec4(0.0);
        vectors[at(RESIDUAL, output, place)] = constants[at(DESCENT, output, place)];
    }
    if output == 0u && thread == 0u {
        progress = Progress(0.0, 0.0, 0.0, 0.0, 0u, RUNNING);
    }
}

// relate.wgsl may then change the columns of STANDARDISED.
fn standardise(output: u32, thread: u32) {
    let intercept = vectors[at(RESIDUAL, output, 0u)].x;
    for (var place = thread; place < params.segment; place += THREADS) {
        let centred = vectors[at(RESIDUAL, output, place)] - intercept * constants[at(MEAN, output, place)];
        vectors[at(STANDARDISED, output, place)] = centred * constants[at(SCALE, output, place)];
    }
}

// The host then has PRECONDITIONED summed over the outputs.
fn restore(output: u32, thread: u32, subgroup_size: u32) {
    var along_mean = vec4(0.0);
    for (var place = 1u + thread; place < params.segment; place += THREADS) {
        let z = vectors[at(STANDARDISED, output, place)] * constants[at(SCALE, output, place)];
        vectors[at(PRECONDITIONED, output, place)] = z;
        along_mean += z * constants[at(MEAN, output, place)];
    }
    let shift = total(along_mean, thread, subgroup_size);
    if thread == 0u {
        vectors[at(PRECONDITIONED, output, 0u)] = vectors[at(STANDARDISED, output, 0u)] - vec4(shift, 0.0, 0.0, 0.0);
    }
}

fn centre(output: u32, thread: u32, subgroup_size: u32) {
    var size = vec4(0.0);
    for (var place = thread; place < params.segment; place += THREADS) {
        if outputs() > 1u {
            vectors[at(PRECONDITIONED, output, place)] -= sums[place] / f32(outputs());
        }
        size += vectors[at(PRECONDITIONED, output, place)] * vectors[at(RESIDUAL, output, place)];
    }
    write_dot(size, output, thread, subgroup_size);
}

fn turn(thread: u32, subgroup_size: u32) {
    let size = whole_dot(thread, subgroup_size);
    if thread != 0u {
        return;
    }
    progress.length = 0.0;
    progress.kept = 0.0;
    if progress.outcome == RUNNING {
        if progress.steps > 0u {
            progress.kept = size / progress.size;
        }
        progress.size = size;
        progress.steps++;
        progress.outcome = select(RUNNING, SOLVED, size <= 0.0);
    }
}

// The sketch's part is then added to PRODUCT.
fn direct(output: u32, thread: u32) {
    for (var place = thread; place < params.segment; place += THREADS) {
        let kept = progress.kept * vectors[at(DIRECTION, output, place)];
        let direction = vectors[at(PRECONDITIONED, output, place)] + kept;
        vectors[at(DIRECTION, output, place)] = direction;
        vectors[at(PRODUCT, output, place)] = direction * constants[at(RIDGE, output, place)];
    }
}

fn measure(output: u32, thread: u32, subgroup_size: u32) {
    var curvature = vec4(0.0);
    for (var place = thread; place < params.segment; place += THREADS) {
        curvature += vectors[at(DIRECTION, output, place)] * vectors[at(PRODUCT, output, place)];
    }
    write_dot(curvature, output, thread, subgroup_size);
}

// The solve is cut off after `params.rounds` steps. A gain of at most `params.floor` gets the careful rule.
fn judge(thread: u32, subgroup_size: u32) {
    let curvature = whole_dot(thread, subgroup_size);
    if thread != 0u || progress.outcome != RUNNING {
        return;
    }
    let step_length = progress.size / curvature;
    if !(curvature > 0.0 && step_length > 0.0 && step_length < 1e38) {
        progress.outcome = TRUNCATED;
        return;
    }
    progress.length = step_length;
    let gain = 0.5 * step_length * progress.size;
    progress.gain += gain;
    let share = select(ROUGH, CAREFUL, progress.gain <= params.floor);
    if f32(progress.steps) * gain <= share * progress.gain {
        progress.outcome = SOLVED;
    } else if progress.steps >= params.rounds {
        progress.outcome = TRUNCATED;
    }
}

fn advance(output: u32, thread: u32) {
    let step_length = progress.length;
    for (var place = thread; place < select(0u, params.segment, step_length > 0.0); place += THREADS) {
        vectors[at(SOLUTION, output, place)] += step_length * vectors[at(DIRECTION, output, place)];
        vectors[at(RESIDUAL, output, place)] -= step_length * vectors[at(PRODUCT, output, place)];
    }
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    switch STAGE {
        case START { start(group, thread); }
        case STANDARDISE { standardise(group, thread); }
        case RESTORE { restore(group, thread, subgroup_size); }
        case CENTRE { centre(group, thread, subgroup_size); }
        case TURN { turn(thread, subgroup_size); }
        case DIRECT { direct(group, thread); }
        case MEASURE { measure(group, thread, subgroup_size); }
        case JUDGE { judge(thread, subgroup_size); }
        case ADVANCE, default { advance(group, thread); }
    }
}
