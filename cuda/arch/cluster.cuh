// Hopper's clusters of blocks, and its barriers in shared memory. Addresses are shared ones.
#pragma once
#include "arch/copy.cuh"

namespace arch {

DEVICE u32 lane() { return thread_index() % 32; }
DEVICE void sync_warp() { __syncwarp(); }

// A value that is the same in all lanes, from a shuffle, so that the compiler knows it to be.
DEVICE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0); }
DEVICE u32 warp_index() { return uniform(thread_index() / 32); }

// True in one lane of the warp, always the same.
DEVICE bool is_leader() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

// Makes new barriers visible to TMA and to the cluster's other blocks.
template <u32 BLOCKS> DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    if constexpr (BLOCKS == 1) barrier();
    else asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// A phase ends when all its arrivals, and all the bytes that they announced, have come.
struct Barrier {
    u32 address;

    DEVICE void init(u32 arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                     : "memory");
    }

    DEVICE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    DEVICE void arrive_expecting(u32 bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    // Arrives once all the `copy_async`s that this thread has started have landed.
    DEVICE void arrive_after_copies() const {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address)
                     : "memory");
    }

    // Arrives at the same barrier of the cluster's block `rank`.
    DEVICE void arrive_in(u32 rank) const {
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                     "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
                     "r"(rank)
                     : "memory");
    }

    // Waits for the end of a phase of this parity. A new barrier has just ended an odd one.
    DEVICE void wait(u32 parity) const {
        asm volatile("{ .reg .pred ended; again:"
                     "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
                     "@!ended bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

} // namespace arch
