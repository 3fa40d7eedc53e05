// While one shared stage is multiplied, the next tile travels through registers to the other: one
// barrier a tile. The last tile is multiplied after the loop, so that its body has no branch.

const_assert STAGES == 2u;

fn main_loop(t: u32, work: Work) {
    let tiles = work.k_tiles;
    a_fetch_edge(t, work);
    b_fetch_edge(t, work);
    var stage = 0u;
    a_stash(t, stage);
    b_stash(t, stage);
    workgroupBarrier();
    for (var tile = 0u; tile + 1u < tiles; tile++) {
        a_fetch(t, work, tile);
        b_fetch(t, work, tile);
        multiply(t, stage);
        stage = STAGE_SIZE - stage;
        a_stash(t, stage);
        b_stash(t, stage);
        workgroupBarrier();
    }
    multiply(t, stage);
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    run_block(t, group);
}
