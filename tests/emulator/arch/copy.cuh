// Stands in for cuda/arch/copy.cuh.
#pragma once
#include "arch/thread.cuh"

namespace arch {

template <bool TRANSPOSED> DEVICE void ldmatrix(u32 *to, const void *row) {
    emulator::ldmatrix(to, row, TRANSPOSED);
}

DEVICE void copy_async(void *shared, const void *global, bool wanted) {
    emulator::copy_async(shared, global, wanted ? 16 : 0);
}

DEVICE void commit_copies() { emulator::commit_group(); }

template <u32 PENDING> DEVICE void wait_for_copies() { emulator::wait_group(PENDING); }

} // namespace arch
