// A skinny kernel's thread's share of a tile of quantised weights: a run of each of four rows.

// The patches are adjacent.
const_assert W_RUN == 4u * PATCHES;

var<private> runs: array<Weights, 4>;
var<private> scalings: array<Scaling, 4>;

// The same weights, with the level that is nearest to zero as their zero point. Then no weight is less
// than what is left of the bias, so that can be summed apart without cancelling.
fn centered(own: Scaling) -> Scaling {
    let top = vec2(f32((1u << (W_LOW_BITS + W_HIGH_BITS)) - 1u));
    let nearest = round(-own.bias / select(own.factor, vec2(1.0), own.factor == vec2(0.0)));
    let zero = clamp(nearest, vec2(0.0), top);
    return Scaling(zero, own.factor, fma(zero, own.factor, own.bias));
}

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
            if SCALES_SUMS && W_BIASES {
                scalings[line] = centered(scalings[line]);
            }
        }
    }
}

fn group_of(i: u32) -> u32 { return i * W_GROUPS / PATCHES; }
fn ends_group(i: u32) -> bool { return group_of(i + 1u) > group_of(i); }

// From each line's sum of A times the levels of patch i's group, and the sum of those elements of A.
fn scaled(i: u32, sums: vec4<Sum>, of_a: Sum) -> vec4<Sum> {
    var own: vec4<Sum>;
    // unroll
    for (var line = 0u; line < 4u; line++) {
        own[line] = sums[line] * scalings[line].factor[group_of(i)];
        if W_BIASES {
            own[line] += of_a * scalings[line].bias[group_of(i)];
        }
    }
    return own;
}

fn patch_line(i: u32, line: u32) -> vec4<Sum> {
    if SCALES_SUMS {
        return levels_of(codes_of(runs[line], i), scalings[line].zero[group_of(i)]);
    }
    return quad_of(runs[line], scalings[line], i);
}
