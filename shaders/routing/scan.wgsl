// Running totals over a workgroup's threads.

struct Scan {
    // Of the threads before this one, and of all.
    before: u32,
    all: u32,
}

var<workgroup> shares: array<u32, THREADS>;

// Of sums, or of the `greatest`.
fn scan(t: u32, value: u32, greatest: bool) -> Scan {
    var own = value;
    for (var step = 1u; step <= THREADS; step *= 2u) {
        workgroupBarrier();
        shares[t] = own;
        workgroupBarrier();
        let other = select(shares[t - min(step, t)], 0u, t < step);
        own = select(own + other, max(own, other), greatest);
    }
    return Scan(select(shares[max(t, 1u) - 1u], 0u, t == 0u), shares[THREADS - 1u]);
}

// Thread t's part of so many items, in order: the first, and the end.
fn share_of(t: u32, count: u32) -> vec2<u32> {
    let each = (count + THREADS - 1u) / THREADS;
    return min(vec2(t, t + 1u) * each, vec2(count));
}
