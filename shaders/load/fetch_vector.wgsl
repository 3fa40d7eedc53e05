// Fetches operand x's tiles into registers, in aligned vectors.
//
// Edges stay out of the hot loop. Along K, the last tile, the only one that can be partial, is
// fetched first and alone tests its bounds. Along M and N, a copy past the edge repeats the last
// row or vector instead: that only feeds outputs which are never stored.

const X_PER_VECTOR = X_VECTOR * CELL;

var<private> x_copies: array<X_Stored, X_COPIES>;
var<private> x_first: array<u32, X_COPIES>;

// How many vectors lie between a tile and the next.
fn x_tile_stride() -> u32 {
    return select(params.x.column_stride / X_PER_VECTOR * BLOCK_K, BLOCK_K / X_PER_VECTOR, X_K_MAJOR);
}

fn x_fetch_edge(t: u32, work: Work) {
    let extent = x_extent(work);
    let tile = work.k_tiles - 1u;
    let last = select((extent - 1u) / X_VECTOR * X_VECTOR, extent - 1u, X_K_MAJOR);
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        let k = work.k + x_copy_k(t, i) * CELL;
        let row = min(x_origin(work) + x_copy_mn(t, i), last);
        x_first[i] = index_of(params.x, x_row(row), k) / X_PER_VECTOR;
        if tile * BLOCK_K + k < params.k {
            x_copies[i] = x_read(x_first[i] + tile * x_tile_stride());
        }
    }
}

fn x_fetch(t: u32, work: Work, tile: u32) {
    let skipped = tile * x_tile_stride();
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        x_copies[i] = x_read(x_first[i] + skipped);
    }
}

fn x_decode() {}
