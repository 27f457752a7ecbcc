var<workgroup> running: array<u32, THREADS>;

// The sum of `count` over the threads before this one. Every thread of the workgroup must call it.
fn sum_before(count: u32, thread: u32) -> u32 {
    var through = count;
    for (var reach = 1u; reach < THREADS; reach <<= 1u) {
        workgroupBarrier();
        running[thread] = through;
        workgroupBarrier();
        through += select(0u, running[(thread - reach) % THREADS], thread >= reach);
    }
    return through - count;
}
