// One workgroup's tile of a matrix product: TILE_HEIGHT rows of BREADTH vec4s, summed over the depths `start` to `end`.
//
// DEPTH depths of both factors are staged in workgroup memory, while the next ones are loaded into registers. The
// threads form a grid of ACROSS × DOWN. Each keeps TALL × WIDE patches of 4 × 4 sums, so that a loaded value serves many.
//
// The kernel defines these, and they must take any index. Past the last depth, `left_at` must be finite:
//   left_at(row, depth)       4 depths of one row if LEFT_BY_ROW, and else 4 rows at one depth
//   right_at(depth, vector)
//   bias_at(vector)           what is added to every row
//   store(tag, row, vector, sum)
// With SQUARE_THIRD, the third component of each vec4 takes the square of the left factor.

const DOWN = THREADS / ACROSS;
const BREADTH = ACROSS * WIDE;
// One more than a line holds, so that threads which write to different lines use different banks.
const LINE = TILE_HEIGHT / 4u + 1u;

// Four lines hold a 4 × 4 block for every four rows: its rows if LEFT_BY_ROW, and else its depths.
var<workgroup> left: array<vec4<f32>, DEPTH * LINE>;
var<workgroup> right: array<vec4<f32>, DEPTH * BREADTH>;

// The row and depth that a slot loads, and its place in `left`. Neighbouring slots read neighbouring addresses.
fn left_slot(slot: u32) -> vec3<u32> {
    if LEFT_BY_ROW {
        let row = slot / (DEPTH / 4u);
        let depth = 4u * (slot % (DEPTH / 4u));
        return vec3(row, depth, (depth + row % 4u) * LINE + row / 4u);
    }
    let block = slot % (TILE_HEIGHT / 4u);
    let depth = slot / (TILE_HEIGHT / 4u);
    return vec3(4u * block, depth, depth * LINE + block);
}

fn load_left(slot: u32, top: u32, depth: u32) -> vec4<f32> {
    let place = left_slot(slot);
    return left_at(top + place.x, depth + place.y);
}

fn load_right(slot: u32, side: u32, depth: u32) -> vec4<f32> {
    return right_at(depth + slot / BREADTH, side + slot % BREADTH);
}

fn multiply_tile(thread: u32, top: u32, side: u32, start: u32, end: u32, tag: u32) {
    let across = thread % ACROSS;
    let down = thread / ACROSS;
    var sums: array<array<mat4x4<f32>, WIDE>, TALL>;
    var next_left: array<vec4<f32>, LEFT_LOADS>;
    var next_right: array<vec4<f32>, RIGHT_LOADS>;
    for_each (L, LEFT_LOADS) {
        next_left[L] = load_left(thread + L * THREADS, top, start);
    }
    for_each (L, RIGHT_LOADS) {
        next_right[L] = load_right((thread + L * THREADS) % (DEPTH * BREADTH), side, start);
    }

    for (var depth = start; depth < end; depth += DEPTH) {
        workgroupBarrier();
        for_each (L, LEFT_LOADS) {
            left[left_slot(thread + L * THREADS).z] = next_left[L];
            next_left[L] = load_left(thread + L * THREADS, top, depth + DEPTH);
        }
        for_each (L, RIGHT_LOADS) {
            let slot = thread + L * THREADS;
            // Zeroed here and not as it is loaded, which would wait for the load.
            let staged = select(vec4(0.0), next_right[L], depth + slot / BREADTH < end);
            if DEPTH * BREADTH % THREADS == 0u || slot < DEPTH * BREADTH {
                right[slot] = staged;
            }
            next_right[L] = load_right(slot % (DEPTH * BREADTH), side, depth + DEPTH);
        }
        workgroupBarrier();

        for_each (Q, DEPTH_BLOCKS) {
            // Indexed by depth, and then by row. A block of rows must be read whole, and one of depths as it is needed.
            var blocks: array<mat4x4<f32>, TALL>;
            let first = 4u * Q * LINE + down;
            for_each (T, TALL) {
                if LEFT_BY_ROW {
                    let at = first + T * DOWN;
                    blocks[T] = transpose(mat4x4(left[at], left[at + LINE], left[at + 2u * LINE], left[at + 3u * LINE]));
                }
            }
            for_each (K, 4) {
                for_each (T, TALL) {
                    if !LEFT_BY_ROW {
                        blocks[T][K] = left[first + K * LINE + T * DOWN];
                    }
                }
                for_each (W, WIDE) {
                    let factors = right[(4u * Q + K) * BREADTH + W * ACROSS + across];
                    for_each (T, TALL) {
                        for_each (I, 4) {
                            sums[T][W][I] = fma(spread(blocks[T][K][I]), factors, sums[T][W][I]);
                        }
                    }
                }
            }
        }
    }

    for_each (W, WIDE) {
        let vector = side + W * ACROSS + across;
        let bias = bias_at(vector);
        for_each (T, TALL) {
            for_each (I, 4) {
                store(tag, top + 4u * (T * DOWN + down) + I, vector, sums[T][W][I] + bias);
            }
        }
    }
}

fn spread(value: f32) -> vec4<f32> {
    return vec4(value, value, select(value, value * value, SQUARE_THIRD), value);
}
