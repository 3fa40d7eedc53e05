// Hopper's TMA. It moves boxes of a tensor, and cuts them to the tensor's edges itself:
// loads are filled with zeros, and stores are clipped, though only to whole 16-byte vectors.
#pragma once
#include "arch/cluster.cuh"

namespace arch {

// What the driver encodes of a tensor and its box.
struct alignas(64) TensorMap {
    u64 opaque[16];
};

// A box's first element: along a line, across the lines, and in the batch.
struct Corner {
    u32 along, across, batch;
};

DEVICE void prefetch(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Brings a box as far as L2.
DEVICE void prefetch_box(const TensorMap &map, Corner at) {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
                 "r"(at.along), "r"(at.across), "r"(at.batch));
}

// Starts a load, whose bytes arrive at `barrier`.
DEVICE void load_box(u32 to, const TensorMap &map, Corner at, Barrier barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(&map), "r"(at.along), "r"(at.across), "r"(at.batch), "r"(barrier.address)
                 : "memory");
}

// The same, into each of the cluster's blocks that has a bit in `ranks`.
DEVICE void multicast_box(u32 to, const TensorMap &map, Corner at, Barrier barrier, u16 ranks) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(&map), "r"(at.along), "r"(at.across), "r"(at.batch), "r"(barrier.address),
                 "h"(ranks)
                 : "memory");
}

// The first of a column of pixels in an image of up to three dimensions, and the offset from each
// to the one that is loaded. The map says how they follow each other.
struct Pixels {
    u32 channel, at[3], image;
    u16 offsets[3];
};

// A load in im2col mode, into this block or with MULTICAST into those of `ranks`.
template <u32 DIMENSIONS, bool MULTICAST>
DEVICE void load_pixels(u32 to, const TensorMap &map, const Pixels &from, Barrier barrier,
                        u16 ranks) {
#define LOAD(rank, form, pixel, offsets_and_mask)                                                  \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col"                     \
                 ".mbarrier::complete_tx::bytes" form " [%0], [%1, {%3, " pixel                    \
                 ", %7}], [%2], " offsets_and_mask ";" ::"r"(to),                                  \
                 "l"(&map), "r"(barrier.address), "r"(from.channel), "r"(from.at[0]),              \
                 "r"(from.at[1]), "r"(from.at[2]), "r"(from.image), "h"(from.offsets[0]),          \
                 "h"(from.offsets[1]), "h"(from.offsets[2]), "h"(ranks)                            \
                 : "memory")
#define LOAD_ANY(form, mask)                                                                       \
    if constexpr (DIMENSIONS == 1) LOAD("3d", form, "%4", "{%8}" mask);                            \
    else if constexpr (DIMENSIONS == 2) LOAD("4d", form, "%4, %5", "{%8, %9}" mask);               \
    else LOAD("5d", form, "%4, %5, %6", "{%8, %9, %10}" mask)
    if constexpr (MULTICAST) {
        LOAD_ANY(".multicast::cluster", ", %11");
    } else {
        LOAD_ANY("", "");
    }
#undef LOAD_ANY
#undef LOAD
}

// Lets TMA see what this thread has written to shared memory.
DEVICE void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void store_box(const TensorMap &map, Corner at, u32 from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 "cp.async.bulk.commit_group;" ::"l"(&map),
                 "r"(at.along), "r"(at.across), "r"(at.batch), "r"(from)
                 : "memory");
}

// Waits until all of this thread's stores but the newest PENDING have left shared memory.
template <u32 PENDING> DEVICE void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// The reverse of `ldmatrix`: lane 8j + r names the 16-byte row r of block j.
template <bool TRANSPOSED> DEVICE void stmatrix(void *row, const u32 *from) {
#define STORE(form)                                                                                \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                              \
                 ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),                 \
                 "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])                            \
                 : "memory")
    if constexpr (TRANSPOSED) STORE(".trans");
    else STORE("");
#undef STORE
}

} // namespace arch
