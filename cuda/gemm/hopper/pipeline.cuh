// What the producer and the consumers agree on: the tensor maps, and the ring of stages.
#pragma once
#include "load/ring.cuh"
#include "mma/warpgroup.cuh"
#include "order/persistent.cuh"

struct Maps {
    arch::TensorMap a, b, d;
};

// The barrier at which a warpgroup of consumers is given the tensor cores, if they take TURNS.
DEVICE arch::Barrier turn_of(u32 team) { return nth_barrier(2 * STAGES + team); }

struct Cursor : Ring<0, STAGES, STAGE_SIZE, 0> {
    // If the kernel SCALES: one for each row of A, and then B's.
    DEVICE f32 *scales() const {
        return reinterpret_cast<f32 *>(arch::shared_memory() + FEEDING_BASE) +
               stage * (BLOCK_M + 2);
    }

    // Factor X's tile from a place on, which is `mn` beyond a warpgroup's `origin`.
    template <typename X> DEVICE u64 operand(u32 origin, u32 mn, u32 k) const {
        const u32 start = address() + X::offset(origin, 0);
        return descriptor<X::LINE_BYTES, X::PANEL_BYTES>(start, X::BASE + X::offset(mn, k));
    }

    DEVICE void await() const {
        filled().wait(parity);
        if constexpr (GATHERS) arch::publish_to_tma();
    }

    // This warp of a consumer is done with the stage.
    DEVICE void release() const {
        if (CLUSTER == 1 && arch::lane() == 0) emptied().arrive();
        if (CLUSTER > 1 && arch::lane() < CLUSTER) emptied().arrive_in(arch::lane());
    }
};

constexpr bool FEEDS = SCALES || GATHERS;

// A stage is empty once every warp that reads it is done, in every block that a multicast reaches.
DEVICE void init_barriers() {
    const u32 t = arch::thread_index();
    if (t < STAGES) Cursor{{t}}.init(FEEDS ? 129 : 1, TEAM_WARPS * CLUSTER);
    if (t < TURNS) turn_of(t).init(8 / TURNS);
    arch::publish_barriers<CLUSTER>();
}
