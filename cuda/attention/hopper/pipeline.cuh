// What Hopper's warpgroups agree on: the tensor maps, and a ring each for Q, K, V and the `Work`s.
#pragma once
#include "attention/lanes.cuh"
#include "attention/rows.cuh"
#include "load/ring.cuh"

struct Maps {
    arch::TensorMap q, k, v;
};

constexpr u32 GROUPS = BLOCK_M / 64, SCRUBBERS = 2;

using QueryRing = Ring<0, QUERY_STAGES, Q::SIZE, 0>;
using KeyRing = Ring<QueryRing::END, STAGES, KV::SIZE, QueryRing::NEXT_BARRIER>;
using ValueRing = Ring<KeyRing::END, STAGES, KV::SIZE, KeyRing::NEXT_BARRIER>;
using WorkRing = Ring<ValueRing::END, WORKS, 64, ValueRing::NEXT_BARRIER>;
static_assert(sizeof(Work) <= 64 && BARRIERS_BASE == WorkRing::END + 8 * STAGES,
              "all has its room");

// A stage of V passes from TMA to the scrubbers, and from those to the consumers.
DEVICE arch::Barrier scrubbed(ValueRing at) {
    return nth_barrier(WorkRing::NEXT_BARRIER + at.stage);
}

// Each scrubber's word says whether it has changed the stage.
DEVICE Vector<u32, SCRUBBERS> &findings(ValueRing at) {
    return reinterpret_cast<Vector<u32, SCRUBBERS> *>(arch::shared_memory() +
                                                      WorkRing::END)[at.stage];
}

// The barrier at which a warpgroup of consumers is given the tensor cores.
DEVICE arch::Barrier turn_of(u32 group) {
    return nth_barrier(WorkRing::NEXT_BARRIER + STAGES + group);
}

DEVICE void init_barriers() {
    const u32 t = arch::thread_index();
    if (t < QUERY_STAGES) QueryRing{t}.init(1, 4 * GROUPS);
    if (t < STAGES) {
        KeyRing{t}.init(1, 4 * GROUPS);
        ValueRing{t}.init(1, 4 * GROUPS);
        scrubbed({t}).init(SCRUBBERS);
    }
    if (t < WORKS) WorkRing{t}.init(1, 1 + SCRUBBERS + 4 * GROUPS);
    if (t < GROUPS) turn_of(t).init(4);
    arch::publish_barriers<1>();
}

// Blocks are persistent. They take alternate waves in opposite orders, which evens out causal work.
template <typename F> DEVICE void each_index(const Params &params, F take) {
    const u32 blocks = arch::block_count();
    WorkRing works;
#pragma unroll 1
    for (u32 first = 0, own = arch::block_index(); first + own < params.blocks;
         first += blocks, own = blocks - 1 - own, works.advance())
        take(works, params.first_block + first + own);
}

// For a whole warp, or for one thread that goes on ALONE.
template <bool ALONE, typename F> DEVICE void each_work(const Params &params, F take) {
    each_index(params, [&](WorkRing works, u32) {
        works.filled().wait(works.parity);
        const Work &work = *reinterpret_cast<const Work *>(works.bytes());
        if (ALONE ? !work.is_empty() : arch::uniform(!work.is_empty())) take(work);
        if constexpr (!ALONE) arch::sync_warp();
        if (ALONE || arch::lane() == 0) works.emptied().arrive();
    });
}
