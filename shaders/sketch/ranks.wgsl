// Counts each class's members in row order, so that a pair finds its place among them without a sort.
// A workgroup takes a class, and each thread a stretch of its rows.

// For each class and each of `params.words` words: a bit for each of 32 rows that has the class as a pair, and then
// the number of such rows before them, which this kernel writes.
@group(0) @binding(2) var<storage, read_write> table: array<u32>;
// The members of each class.
@group(0) @binding(3) var<storage, read_write> sizes: array<u32>;

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let stretch = (params.words + THREADS - 1u) / THREADS;
    let start = group * params.words + min(thread * stretch, params.words);
    let end = group * params.words + min((thread + 1u) * stretch, params.words);
    var count = 0u;
    for (var word = start; word < end; word++) {
        count += countOneBits(table[2u * word]);
    }
    var before = sum_before(count, thread);
    for (var word = start; word < end; word++) {
        table[2u * word + 1u] = before;
        before += countOneBits(table[2u * word]);
    }
    if thread == THREADS - 1u {
        sizes[group] = before;
    }
}
