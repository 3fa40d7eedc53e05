// A skinny kernel's thread's share of a tile of quantised weights: a run of each of four rows.

// The patches are adjacent.
const_assert W_RUN == 4u * PATCHES;

var<private> runs: array<Weights, 4>;
var<private> scalings: array<Scaling, 4>;

fn fetch_patches(edge: bool, t: u32, work: Work, first: u32) {
    let k = first + patch_k(t, 0u);
    if !edge || k < work.k + work.depth {
        // unroll
        for (var line = 0u; line < 4u; line++) {
            let row = min(work.n + patch_n(t, 0u) + line, params.n - 1u);
            runs[line] = fetch_weights(index_of(params.x, row, 0u), k);
        }
        // unroll
        for (var line = 0u; line < 4u; line++) {
            scalings[line] = scaling_of(runs[line]);
        }
    }
}

fn patch_line(i: u32, line: u32) -> vec4<Sum> { return quad_of(runs[line], scalings[line], i); }
