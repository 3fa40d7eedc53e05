// Every matrix of the batch has all the rows. `order/groups.cuh` is the other way.
#pragma once
#include "order/work.cuh"

DEVICE u32 matrix_count(const Params &params) { return params.batches; }

DEVICE u32 band_count(const Params &params, u32 height) { return tiles_in(params.m, height); }

DEVICE Band nth_band(const Params &params, u32 batch, u32 index, u32 height) {
    return {batch, index * height, params.m};
}
