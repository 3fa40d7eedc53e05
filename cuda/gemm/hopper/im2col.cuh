// The tiles of A, if the kernel CONVOLVES. Each is some channels of the pixels under one tap, which
// TMA finds and pads itself.
#pragma once
#include "common/window.cuh"
#include "gemm/hopper/pipeline.cuh"

struct Im2colTiles {
    static constexpr u32 SHARE = A::LINES / CLUSTER_N;

    const Params &params;
    // TMA's offsets cannot be negative, so they count from a window's lowest pixel.
    Pixel lowest = {}, corner;
    u32 image, first_channel;
    Column column;

    DEVICE Im2colTiles(const Params &all, const Work &work)
        : params(all), first_channel(work.batch * u32(all.a.batch_stride)),
          column(all, all.first_k + work.k) {
        const Digits output = nth_output(params, params.first_row + work.m + rank_n() * SHARE);
#pragma unroll
        for (u32 axis = 0; axis < DIMENSIONS; axis++) {
            if (i32(params.dilations[axis]) < 0)
                lowest.at[axis] = (params.taps[axis] - 1) * params.dilations[axis];
        }
        corner = corner_of(params, output) + lowest, image = output.at[3];
    }

    // This block's share of the next tile, for all `ranks`.
    DEVICE void load(const arch::TensorMap &map, Cursor to, u32, u32 ranks) {
        const Pixel offset = offset_of(params, column.tap);
        arch::Pixels from = {first_channel + column.channel, {}, image, {}};
#pragma unroll
        for (u32 axis = 0; axis < DIMENSIONS; axis++)
            from.at[axis] = corner.at[axis],
            from.offsets[axis] = u16(offset.at[axis] - lowest.at[axis]);
#pragma unroll
        for (u32 panel = 0; panel < A::PANELS; panel++, from.channel += A::PANEL) {
            const u32 start = A::BASE + panel * A::PANEL_BYTES + rank_n() * SHARE * A::LINE_BYTES;
            arch::load_pixels<DIMENSIONS, (CLUSTER_N > 1)>(to.address() + start, map, from,
                                                           to.filled(), u16(ranks));
        }
        column.advance(params, BLOCK_K);
    }
};
