// Each matrix of the batch has its own group of the rows. `routing/bands.cuh` has cut those into
// bands of the right height, and listed them behind their count.
#pragma once
#include "order/work.cuh"

DEVICE Vector<u32, 4> entry_of(const Params &params, u32 index) {
    return reinterpret_cast<const Vector<u32, 4> *>(params.bands.data)[index];
}

DEVICE u32 matrix_count(const Params &) { return 1; }

DEVICE u32 band_count(const Params &params, u32) { return entry_of(params, 0).at[0]; }

DEVICE Band nth_band(const Params &params, u32, u32 index, u32) {
    const auto entry = entry_of(params, 1 + index);
    return {entry.at[0], entry.at[1], entry.at[2]};
}
