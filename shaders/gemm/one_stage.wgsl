// Workgroup memory has room for only one large stage, so registers stand in for a second. The
// matrices of a tile's last step are held there, and multiplied while the stage is overwritten.

// Stashes the tile that waits in registers, and fetches whole tile `next`.
fn shift(t: u32, m: u32, n: u32, next: u32) {
    a_stash(t);
    b_stash(t);
    a_fetch(t, m, params.m, next);
    b_fetch(t, n, params.n, next);
}

fn main_loop(t: u32, m: u32, n: u32, tiles: u32) {
    a_fetch_edge(t, m, params.m, tiles - 1u);
    b_fetch_edge(t, n, params.n, tiles - 1u);
    a_stash(t);
    b_stash(t);
    if tiles > 1u {
        a_fetch(t, m, params.m, 0u);
        b_fetch(t, n, params.n, 0u);
    }
    workgroupBarrier();
    for (var next = 1u; next < tiles; next++) {
        if is_warp() {
            read_tile();
        }
        workgroupBarrier();
        // The last pass fetches a tile again: a branch here would cost more.
        shift(t, m, n, min(next, tiles - 2u));
        if is_warp() {
            multiply_held();
        }
        workgroupBarrier();
    }
    if is_warp() {
        read_tile();
        multiply_held();
    }
}
