// Stands in for cuda/arch/wgmma.cuh.
#pragma once
#include "arch/thread.cuh"

namespace arch {

using emulator::commit_multiplies;

template <u32 PENDING> DEVICE void wait_for_multiplies() { emulator::wait_for_multiplies(PENDING); }

// Registers are ptxas's business, and the tests that compile the kernels hear its complaints.
DEVICE void begin_multiplies() {}
template <typename T> DEVICE void pin(T &) {}
template <u32 EACH> DEVICE void shrink_registers() {}
template <u32 EACH> DEVICE void grow_registers() {}

} // namespace arch

#define DEFINE_WGMMA(N, K, types, kind, modifiers)                                                 \
    DEVICE void wgmma(Sum *d, u64 a, u64 b, u32 add) {                                             \
        static constexpr emulator::Wgmma FORM = {N, K, types, modifiers};                          \
        emulator::wgmma(FORM, d, a, b, add);                                                       \
    }

#define DEFINE_WGMMA_FROM_REGISTERS(N, types, a_names, transposed)                                 \
    DEVICE void wgmma(Sum *d, const u32 *a, u64 b) {                                               \
        static constexpr emulator::Wgmma FORM = {N, 16, types, ", 1, 1, 0, " #transposed};         \
        emulator::wgmma(FORM, d, 0, b, true, a);                                                   \
    }
