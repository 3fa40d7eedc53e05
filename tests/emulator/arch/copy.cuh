// Stands in for cuda/arch/copy.cuh.
#pragma once
#include "arch/thread.cuh"

namespace arch {

DEVICE u32 shared_address(const void *pointer) {
    const auto offset = u32(static_cast<const u8 *>(pointer) - shared_memory());
    return emulator::place().rank << emulator::RANK_SHIFT | offset;
}

template <bool TRANSPOSED> DEVICE void ldmatrix(u32 *to, const void *row) {
    emulator::ldmatrix(to, row, TRANSPOSED);
}

template <u32 BYTES = 16> DEVICE void copy_async(void *shared, const void *global, bool wanted) {
    emulator::copy_async(shared, global, BYTES, wanted ? BYTES : 0);
}

DEVICE void prefetch_to_l2(const void *) {}

DEVICE void commit_copies() { emulator::commit_group(); }

template <u32 PENDING> DEVICE void wait_for_copies() { emulator::wait_group(PENDING); }

} // namespace arch
