// Workgroup memory has room for only one large stage, so registers stand in for a second. The
// matrices of a tile's last step are held there, and multiplied while the stage is overwritten.

const_assert STAGES == 1u;

// Stashes the tile that waits in registers, and fetches whole tile `next`.
fn shift(t: u32, work: Work, next: u32) {
    a_stash(t);
    b_stash(t);
    a_fetch(t, work, next);
    b_fetch(t, work, next);
}

fn main_loop(t: u32, work: Work) {
    let tiles = work.k_tiles;
    a_fetch_edge(t, work);
    b_fetch_edge(t, work);
    a_stash(t);
    b_stash(t);
    if tiles > 1u {
        a_fetch(t, work, 0u);
        b_fetch(t, work, 0u);
    }
    workgroupBarrier();
    for (var next = 1u; next < tiles; next++) {
        if is_warp() {
            read_tile();
        }
        workgroupBarrier();
        // The last pass fetches a tile again: a branch here would cost more.
        shift(t, work, min(next, tiles - 2u));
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

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(workgroup_id) group: vec3<u32>,
) {
    warp = subgroup;
    run_block(t, group);
}
