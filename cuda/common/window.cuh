// A window that slides over an image of DIMENSIONS. Along each axis, tap t of output i reads the
// pixel at `origin + i * stride + t * dilation`. The fourth axis is the batch of images.
//
// The image is a table with a row for each pixel. Arithmetic wraps, so whatever lies before the
// image is far past its end.
#pragma once

struct Digits {
    u32 at[4];
};

// The first COUNT of an index in a mixed radix. What is left of it goes to axis LAST.
template <u32 COUNT, u32 LAST> DEVICE Digits digits_of(u32 index, const u32 *radices) {
    Digits digits = {};
#pragma unroll
    for (u32 axis = 0; axis != COUNT; axis++)
        digits.at[axis] = index % radices[axis], index /= radices[axis];
    digits.at[LAST] = index;
    return digits;
}

DEVICE Digits nth_output(const Params &params, u32 index) {
    return digits_of<DIMENSIONS, 3>(index, params.outputs);
}

// A pixel or the way from one to another, along each axis and in the table's rows.
struct Pixel {
    u32 at[DIMENSIONS], row;

    DEVICE Pixel operator+(Pixel other) const {
#pragma unroll
        for (u32 axis = 0; axis < DIMENSIONS; axis++) other.at[axis] += at[axis];
        other.row += row;
        return other;
    }

    DEVICE bool is_inside(const Params &params) const {
        bool inside = true;
#pragma unroll
        for (u32 axis = 0; axis < DIMENSIONS; axis++) inside &= at[axis] < params.extents[axis];
        return inside;
    }
};

// That of an output's first tap.
DEVICE Pixel corner_of(const Params &params, Digits output) {
    Pixel place = {{}, output.at[3] * params.pitches[3]};
#pragma unroll
    for (u32 axis = 0; axis < DIMENSIONS; axis++) {
        place.at[axis] = params.origins[axis] + output.at[axis] * params.strides[axis];
        place.row += place.at[axis] * params.pitches[axis];
    }
    return place;
}

// The way from there to another.
DEVICE Pixel offset_of(const Params &params, Digits tap) {
    Pixel place = {};
#pragma unroll
    for (u32 axis = 0; axis < DIMENSIONS; axis++) {
        place.at[axis] = tap.at[axis] * params.dilations[axis];
        place.row += place.at[axis] * params.pitches[axis];
    }
    return place;
}

// A column of the im2col matrix: one channel under one tap.
struct Column {
    u32 channel;
    Digits tap;

    DEVICE Column(const Params &params, u32 k)
        : channel(k % params.channels),
          tap(digits_of<DIMENSIONS - 1, DIMENSIONS - 1>(k / params.channels, params.taps)) {}

    // Goes on by a `count` that divides the channels.
    DEVICE void advance(const Params &params, u32 count) {
        bool carries = (channel += count) == params.channels;
        if (carries) channel = 0;
#pragma unroll
        for (u32 axis = 0; axis < DIMENSIONS; axis++) {
            carries = (tap.at[axis] += carries) == params.taps[axis] && axis + 1 < DIMENSIONS;
            if (carries) tap.at[axis] = 0;
        }
    }
};
