// Stores operand x's fetched copies as they lie in global memory.

fn x_stash(t: u32, stage: u32) {
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        // unroll
        for (var j = 0u; j < QUADS; j++) {
            set_quad(stage + X_BASE + x_copy_offset(t, i) + 4u * j, x_copies[i].quads[j]);
        }
    }
}
