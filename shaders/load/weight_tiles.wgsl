// The loader of a tiled kernel's quantised weights. It fetches runs of them as they are stored, and
// each is decoded into several of the thread's copies: quads of f32, or two quads of f16.

var<private> x_fetched: array<Weights, X_FETCHES>;
var<private> x_rows: array<u32, X_FETCHES>;
var<private> x_copies: array<vec4<u32>, X_COPIES>;

fn x_column(t: u32, work: Work, tile: u32, i: u32) -> u32 {
    return work.k + tile * BLOCK_K + x_copy_k(t, i * X_PER_FETCH);
}

fn x_fetch_edge(t: u32, work: Work) {
    // unroll
    for (var i = 0u; i < X_FETCHES; i++) {
        let row = min(x_origin(work) + x_copy_mn(t, i * X_PER_FETCH), x_extent(work) - 1u);
        x_rows[i] = index_of(params.x, row, 0u);
        let column = x_column(t, work, work.k_tiles - 1u, i);
        if column < params.k {
            x_fetched[i] = fetch_weights(x_rows[i], column);
        }
    }
}

fn x_fetch(t: u32, work: Work, tile: u32) {
    // unroll
    for (var i = 0u; i < X_FETCHES; i++) {
        x_fetched[i] = fetch_weights(x_rows[i], x_column(t, work, tile, i));
    }
}

fn halves_of(quad: vec4<f32>) -> vec2<u32> {
    if PACKS_HALVES {
        return vec2(pack2x16float(quad.xy), pack2x16float(quad.zw));
    }
    return squeeze_16(encode_f16(quad));
}

fn x_copy_of(run: Weights, scaling: Scaling, j: u32) -> vec4<u32> {
    if X_VECTOR == 4u {
        return encode_f32(quad_of(run, scaling, j));
    }
    return vec4(halves_of(quad_of(run, scaling, 2u * j)), halves_of(quad_of(run, scaling, 2u * j + 1u)));
}

fn x_decode() {
    // unroll
    for (var i = 0u; i < X_FETCHES; i++) {
        let scaling = scaling_of(x_fetched[i]);
        // unroll
        for (var j = 0u; j < X_PER_FETCH; j++) {
            x_copies[i * X_PER_FETCH + j] = x_copy_of(x_fetched[i], scaling, j);
        }
    }
}
