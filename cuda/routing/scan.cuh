// Running totals over a block's threads.
#pragma once

struct Scan {
    // Of the threads before this one, and of all.
    u32 before, all;
};

// Of sums, or of the GREATEST.
template <bool GREATEST> DEVICE Scan scan(u32 own) {
    u32 *shares = reinterpret_cast<u32 *>(arch::shared_memory());
    const u32 t = arch::thread_index();
    for (u32 step = 1;; step *= 2) {
        arch::barrier();
        shares[t] = own;
        arch::barrier();
        if (step == THREADS) return {t == 0 ? 0 : shares[t - 1], shares[THREADS - 1]};
        const u32 other = t < step ? 0 : shares[t - step];
        own = GREATEST ? max(own, other) : own + other;
    }
}

// This thread's part of so many items, in order: the first, and the end.
DEVICE Vector<u32, 2> share_of(u32 count) {
    const u32 each = (count + THREADS - 1) / THREADS,
              first = min(arch::thread_index() * each, count);
    return {{first, min(first + each, count)}};
}
