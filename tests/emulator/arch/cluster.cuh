// Stands in for cuda/arch/cluster.cuh.
#pragma once
#include "arch/copy.cuh"

namespace arch {

using emulator::sync_warp;

DEVICE u32 lane() { return thread_index() % 32; }
DEVICE u32 uniform(u32 value) { return value; }
DEVICE u32 warp_index() { return thread_index() / 32; }
DEVICE bool is_leader() { return lane() == 0; }

template <u32 BLOCKS> DEVICE void publish_barriers() { barrier(); }

// mapa: the same place in the cluster's block `rank`.
DEVICE u32 in_block(u32 rank, u32 address) {
    return rank << emulator::RANK_SHIFT | address % (1 << emulator::RANK_SHIFT);
}

struct Barrier {
    u32 address;

    DEVICE void init(u32 arrivals) const { emulator::init_barrier(address, arrivals); }
    DEVICE void arrive() const { emulator::arrive(address, 0); }
    DEVICE void arrive_expecting(u32 bytes) const { emulator::arrive(address, bytes); }
    DEVICE void arrive_after_copies() const {
        commit_copies();
        wait_for_copies<0>();
        arrive();
    }
    DEVICE void arrive_in(u32 rank) const { emulator::arrive(in_block(rank, address), 0); }
    DEVICE void wait(u32 parity) const { emulator::await_phase(address, parity); }
};

} // namespace arch
