// While one shared stage is multiplied, the next tile travels through registers to the other: one
// barrier a tile. The last tile is multiplied after the loop, so that its body has no branch.

fn main_loop(t: u32, m: u32, n: u32, tiles: u32) {
    a_fetch_edge(t, m, params.m, tiles - 1u);
    b_fetch_edge(t, n, params.n, tiles - 1u);
    var stage = 0u;
    a_stash(t, stage);
    b_stash(t, stage);
    workgroupBarrier();
    for (var tile = 0u; tile + 1u < tiles; tile++) {
        a_fetch(t, m, params.m, tile);
        b_fetch(t, n, params.n, tile);
        multiply(t, stage);
        stage = STAGE_SIZE - stage;
        a_stash(t, stage);
        b_stash(t, stage);
        workgroupBarrier();
    }
    multiply(t, stage);
}
