// Workgroup memory has room for only one large stage, so registers stand in for a second. The
// matrices of a tile's last step are held there. Half are multiplied while the stage is overwritten,
// and half while the next tile's first are read. They start as zeros.

const_assert STAGES == 1u;

fn main_loop(t: u32, work: Work) {
    let last = work.k_tiles - 1u;
    a_fetch_edge(t, work);
    b_fetch_edge(t, work);
    a_stash(t);
    b_stash(t);
    if last > 0u {
        a_fetch(t, work, 0u);
        b_fetch(t, work, 0u);
    }
    workgroupBarrier();
    for (var tile = 0u; tile < last; tile++) {
        if is_warp() {
            multiply_half(1u);
            read_tile();
        }
        workgroupBarrier();
        a_stash(t);
        b_stash(t);
        // The last pass fetches a tile again: a branch here would cost more.
        a_fetch(t, work, min(tile + 1u, last - 1u));
        b_fetch(t, work, min(tile + 1u, last - 1u));
        if is_warp() {
            multiply_half(0u);
        }
        workgroupBarrier();
    }
    if is_warp() {
        multiply_half(1u);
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
