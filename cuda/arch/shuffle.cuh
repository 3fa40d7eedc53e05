// Exchanges between the lanes of a warp. All 32 must take part.
#pragma once
#include "arch/thread.cuh"

namespace arch {

// The value of the lane whose number differs from this one's in the bits of `mask`.
template <typename T> DEVICE T shuffle_xor(T value, u32 mask) {
    return __shfl_xor_sync(0xffffffff, value, mask);
}

} // namespace arch
