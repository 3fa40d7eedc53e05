// Which sums of 16 rows a lane holds, in `mma.sync` from Turing on and in `wgmma`.
#pragma once

struct Lanes {
    // The bits in which the numbers of a row's four lanes differ. NEAR ones hold adjacent pairs.
    static constexpr u32 NEAR = 1, FAR = 2;

    static DEVICE u32 row(u32 r) { return arch::thread_index() % 32 / 4 + 8 * r; }
    static DEVICE u32 column(u32 pair) { return arch::thread_index() % 4 * 2 + 8 * pair; }
};
