// What Hopper's warpgroups agree on: the tensor maps, a ring each for Q, K and V, and the order.
#pragma once
#include "attention/lanes.cuh"
#include "attention/rows.cuh"
#include "load/ring.cuh"

struct Maps {
    arch::TensorMap q, k, v;
};

constexpr u32 GROUPS = BLOCK_M / 64, SCRUBBERS = 3;

using QueryRing = Ring<0, QUERY_STAGES, Q::SIZE, 0>;
using KeyRing = Ring<QueryRing::END, STAGES, KV::SIZE, QueryRing::NEXT_BARRIER>;
using ValueRing = Ring<KeyRing::END, STAGES, KV::SIZE, KeyRing::NEXT_BARRIER>;

// A stage of V passes from TMA to the scrubbers, and from those to the consumers.
DEVICE arch::Barrier scrubbed(ValueRing at) { return nth_barrier(ValueRing::NEXT_BARRIER + at.stage); }

// Each scrubber's word says whether it has changed the stage.
DEVICE Vector<u32, 4> &findings(ValueRing at) {
    return reinterpret_cast<Vector<u32, 4> *>(arch::shared_memory() + ValueRing::END)[at.stage];
}

// The barrier at which a warpgroup of consumers is given the tensor cores.
DEVICE arch::Barrier turn_of(u32 group) { return nth_barrier(ValueRing::NEXT_BARRIER + STAGES + group); }

DEVICE void init_barriers() {
    static_assert(BARRIERS_BASE == ValueRing::END + 16 * STAGES, "they follow the findings");
    const u32 t = arch::thread_index();
    if (t < QUERY_STAGES) QueryRing{t}.init(1, 4 * GROUPS);
    if (t < STAGES) {
        KeyRing{t}.init(1, 4 * GROUPS);
        ValueRing{t}.init(1, 4 * GROUPS);
        scrubbed({t}).init(SCRUBBERS);
    }
    if (t < GROUPS) turn_of(t).init(4);
    arch::publish_barriers<1>();
}

// Blocks are persistent. They take alternate waves in opposite orders, which evens out causal work.
template <typename F> DEVICE void each_work(const Params &params, F take) {
    const u32 blocks = arch::block_count();
#pragma unroll 1
    for (u32 first = 0, own = arch::block_index(); first + own < params.blocks;
         first += blocks, own = blocks - 1 - own) {
        const Work work(params, params.first_block + first + own);
        if (!work.is_empty()) take(work);
    }
}
