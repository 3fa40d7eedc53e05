// Stands in for cuda/arch/tma.cuh.
#pragma once
#include "arch/cluster.cuh"

namespace arch {

using emulator::Corner;
using emulator::Pixels;
using emulator::store_box;
using emulator::TensorMap;

DEVICE void prefetch(const TensorMap &) {}
DEVICE void prefetch_box(const TensorMap &, Corner) {}
DEVICE void publish_to_tma() {}

DEVICE void load_box(u32 to, const TensorMap &map, Corner at, Barrier barrier) {
    emulator::load_box(to, map, at, barrier.address);
}

DEVICE void multicast_box(u32 to, const TensorMap &map, Corner at, Barrier barrier, u16 ranks) {
    for (u32 rank = 0; rank < 16; rank++) {
        if (ranks >> rank & 1)
            emulator::load_box(in_block(rank, to), map, at, in_block(rank, barrier.address));
    }
}

template <u32, bool MULTICAST>
DEVICE void load_pixels(u32 to, const TensorMap &map, const Pixels &at, Barrier barrier,
                        u16 ranks) {
    if (!MULTICAST) emulator::load_pixels(to, map, at, barrier.address);
    for (u32 rank = 0; MULTICAST && rank < 16; rank++) {
        if (ranks >> rank & 1)
            emulator::load_pixels(in_block(rank, to), map, at, in_block(rank, barrier.address));
    }
}

template <bool TRANSPOSED> DEVICE void stmatrix(void *row, const u32 *from) {
    emulator::stmatrix(row, from, TRANSPOSED);
}

template <u32 PENDING> DEVICE void wait_for_stores() { emulator::wait_for_stores(PENDING); }

} // namespace arch
