// Slides a window over each channel by itself. The file before this one says what a `Fold` makes of
// the taps.
//
// A thread has a run of channels in a strip of PIXELS outputs along the width, and there are `m`
// strips. It takes TAPS taps at once, from COLUMNS pixels, among which its outputs are STRIDE
// apart.
#pragma once

// Takes in the taps from `tap` on, the first of which is the window's `index`-th.
DEVICE void take_taps(const Params &params, Pixel corner, Digits tap, u32 index, Span channels,
                      Fold *folds) {
    const u32 step = TAPS > 1 ? 1 : params.strides[0];
    const Pixel first = corner + offset_of(params, tap);
    Fold::Weights weights[TAPS];
#pragma unroll
    for (u32 i = 0; i < TAPS; i++) weights[i] = Fold::weights(params, index + i, channels);
#pragma unroll
    for (u32 column = 0; column < COLUMNS; column++) {
        const Pixel place = first + Pixel{{column * step}, column * step * params.pitches[0]};
        const bool inside = place.is_inside(params);
        const auto run = load_run<Source, RUN>(
            params.a, {0, place.row, channels.column, inside ? channels.count : 0}, 0);
#pragma unroll
        for (u32 pixel = 0; pixel < PIXELS; pixel++) {
            const u32 i = column - pixel * STRIDE;
            if (i < TAPS) folds[pixel].take(run, inside, weights[i]);
        }
    }
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 per_row = (params.n + RUN - 1) / RUN, stride = arch::block_count() * THREADS;
    const u32 width = params.outputs[0], height = params.outputs[1];
    // Neighbouring threads have strips below one another, as those share the most pixels.
    const u32 radices[] = {height, (width + PIXELS - 1) / PIXELS, params.outputs[2]};
    u32 index = arch::block_index() * THREADS + arch::thread_index();
    for (; index < params.m * per_row; index += stride) {
        const Span channels = span_within<RUN>(1, params.n, 0, index % per_row * RUN, 0);
        const Digits strip = digits_of<(DIMENSIONS < 3 ? 2 : 3), 3>(index / per_row, radices);
        const u32 x = strip.at[1] * PIXELS, y = strip.at[0], z = strip.at[2], image = strip.at[3];
        const Pixel corner = corner_of(params, {{x, y, z, image}});

        Fold folds[PIXELS];
        u32 taken = 0;
#pragma unroll 1
        for (u32 deep = 0; deep < (DIMENSIONS < 3 ? 1 : params.taps[2]); deep++) {
#pragma unroll 1
            for (u32 down = 0; down < params.taps[1]; down++) {
#pragma unroll 1
                for (u32 across = 0; across < (TAPS > 1 ? TAPS : params.taps[0]);
                     across += TAPS, taken += TAPS)
                    take_taps(params, corner, {{across, down, deep}}, taken, channels, folds);
            }
        }
        const u32 row = ((image * params.outputs[2] + z) * height + y) * width + x;
#pragma unroll
        for (u32 pixel = 0; pixel < PIXELS; pixel++) {
            if (x + pixel < width)
                finish<RUN>(params, {0, row + pixel, channels.column, channels.count},
                            {{folds[pixel].result(taken)}});
        }
    }
}
