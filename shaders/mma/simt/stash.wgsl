// Widens operand x's fetched copies to cells, and stores them with M or N contiguous.

fn x_stash(t: u32, stage: u32) {
    x_decode();
    let base = stage + x_copy_offset(t, 0u);
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        let quad = x_cells(x_copies[i]);
        let offset = X_BASE + x_copy_offset(0u, i);
        if X_K_MAJOR {
            // unroll
            for (var j = 0u; j < 4u; j++) {
                set_cell(base, offset + j * X_PITCH, quad[j]);
            }
        } else {
            set_quad(base, offset, quad);
        }
    }
}
