// Fetches A's tiles into registers, if that is the im2col matrix of an image. A dispatch has the part
// from `first_row` and `first_k` on. The file before this one gathers a copy, with zeros for padding.

var<private> a_corners: array<vec4<u32>, A_COPIES>;

// A column is one channel under one tap: the tap along three axes, and then the channel.
fn column_at(k: u32) -> vec4<u32> {
    let whole = params.first_k + k;
    var column = digits_of(whole / params.channels, params.taps, DIMENSIONS - 1u);
    column[DIMENSIONS - 1u] = column[3];
    column[3] = whole % params.channels;
    return column;
}

// Only the last tile of K can be partial.
fn a_fetch_tile(t: u32, work: Work, tile: u32, is_last: bool) {
    // unroll
    for (var i = 0u; i < A_COPIES; i++) {
        let k = work.k + tile * BLOCK_K + a_copy_k(t, i) * CELL;
        let count = select(A_VECTOR * CELL, params.k - min(k, params.k), is_last);
        a_copies[i] = a_gather(a_corners[i], column_at(k), count);
    }
}

fn a_fetch_edge(t: u32, work: Work) {
    // unroll
    for (var i = 0u; i < A_COPIES; i++) {
        let row = params.first_row + min(work.m + a_copy_mn(t, i), work.end - 1u);
        a_corners[i] = corner_of(digits_of(row, params.outputs, DIMENSIONS));
    }
    a_fetch_tile(t, work, work.k_tiles - 1u, true);
}

fn a_fetch(t: u32, work: Work, tile: u32) { a_fetch_tile(t, work, tile, false); }

fn a_decode() {}
