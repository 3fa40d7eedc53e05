// Stages of shared memory that pass from TMA to their consumers and back, through mbarriers.
#pragma once
#include "arch/tma.cuh"

DEVICE u32 shared_base() { return arch::shared_address(arch::shared_memory()); }
DEVICE arch::Barrier nth_barrier(u32 index) { return {shared_base() + BARRIERS_BASE + 8 * index}; }

// A place in a ring of COUNT stages of SIZE bytes. The parity of a stage's barriers tells one lap
// from the next.
template <u32 BASE, u32 COUNT, u32 SIZE, u32 FIRST_BARRIER> struct Ring {
    static constexpr u32 END = BASE + COUNT * SIZE, NEXT_BARRIER = FIRST_BARRIER + 2 * COUNT;

    u32 stage = 0, parity = 0;

    DEVICE u32 address() const { return shared_base() + BASE + stage * SIZE; }
    DEVICE u8 *bytes() const { return arch::shared_memory() + BASE + stage * SIZE; }
    DEVICE arch::Barrier filled() const { return nth_barrier(FIRST_BARRIER + stage); }
    DEVICE arch::Barrier emptied() const { return nth_barrier(FIRST_BARRIER + COUNT + stage); }

    DEVICE void init(u32 fillers, u32 emptiers) const {
        filled().init(fillers);
        emptied().init(emptiers);
    }

    DEVICE void advance() {
        if (++stage == COUNT) stage = 0, parity ^= 1;
    }

    DEVICE void skip(u32 stages) {
        parity ^= (stage + stages) / COUNT % 2;
        stage = (stage + stages) % COUNT;
    }
};
