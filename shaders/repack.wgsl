// Copies an m × n operand with any strides into rows of whole, aligned, zero-padded vectors.

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(global_invocation_id) thread: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    batch = thread.y;
    let per_row = (params.n + VECTOR - 1u) / VECTOR;
    for (var i = thread.x; i < params.m * per_row; i += groups.x * THREADS) {
        // Neighbouring threads follow the source's contiguous axis.
        let row = select(i / per_row, i % params.m, TRANSPOSES);
        let column = select(i % per_row, i / params.m, TRANSPOSES) * VECTOR;
        var words = vec4(0u);
        // unroll
        for (var j = 0u; j < VECTOR; j++) {
            if column + j < params.n {
                let index = index_of(params.a, row, column + j);
                let bits = field_u32(a_read(index / A_PER_WORD), index, A_BITS);
                words[j / A_PER_WORD] |= bits << (j % A_PER_WORD * A_BITS);
            }
        }
        d_write(index_of(params.d, row, column) / VECTOR, words);
    }
}
