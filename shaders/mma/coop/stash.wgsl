// Stores operand x's copies, which keep their type and their major axis.

fn x_stash(t: u32) {
    x_decode();
    let base = x_copy_offset(t, 0u) / SHARED_VECTOR;
    // unroll
    for (var i = 0u; i < X_COPIES; i++) {
        set_copy(base + (X_BASE + x_copy_offset(0u, i)) / SHARED_VECTOR, x_copies[i]);
    }
}
