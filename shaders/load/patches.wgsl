// A skinny kernel's thread's share of a tile of a dense B: PATCHES of four lines by four elements.
//
// B is given with its contiguous axis as columns: N × K if K_MAJOR, else K × N.

var<private> lines: array<vec4<Sum>, 4u * PATCHES>;

// Past an edge of M or N, loads repeat the last line: that only feeds outputs never stored.
fn b_line(edge: bool, n: u32, k: u32, end: u32, line: u32) -> vec4<Sum> {
    if edge && k + select(line, 0u, K_MAJOR) >= end {
        return vec4<Sum>();
    }
    if K_MAJOR {
        let count = select(4u, min(end - k, 4u), edge);
        return vec4<Sum>(b_load(params.b, Span(min(n + line, params.n - 1u), k, count), 0u));
    }
    let column = min(n, (params.n - 1u) / 4u * 4u);
    return vec4<Sum>(b_load(params.b, Span(k + line, column, min(params.n - column, 4u)), 0u));
}

fn fetch_patches(edge: bool, t: u32, work: Work, first: u32) {
    let n = work.n + patch_n(t, 0u);
    // unroll
    for (var i = 0u; i < PATCHES; i++) {
        // unroll
        for (var line = 0u; line < 4u; line++) {
            lines[4u * i + line] = b_line(edge, n, first + patch_k(t, i), work.k + work.depth, line);
        }
    }
}

fn patch_line(i: u32, line: u32) -> vec4<Sum> { return lines[4u * i + line]; }

// A dense B has no scales.
fn ends_group(i: u32) -> bool { return false; }
fn scaled(i: u32, sums: vec4<Sum>, of_a: Sum) -> vec4<Sum> { return sums; }
