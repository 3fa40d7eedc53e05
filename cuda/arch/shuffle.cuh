// Exchanges between the lanes of a warp. All 32 must take part.
#pragma once
#include "arch/thread.cuh"

namespace arch {

// The value of the lane whose number differs from this one's in the bits of `mask`.
template <typename T> DEVICE T shuffle_xor(T value, u32 mask) {
    return __shfl_xor_sync(0xffffffff, value, mask);
}

DEVICE u32 shuffle(u32 value, u32 from) { return __shfl_sync(0xffffffff, value, from); }

DEVICE bool any_lane(bool flag) { return __any_sync(0xffffffff, flag); }

} // namespace arch
