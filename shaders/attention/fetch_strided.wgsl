// Gathers 16 bytes of a line of tensor x, with any strides. From `end` on, it gives zeros.

fn x_fetch(line: Line, column: u32, end: u32) -> vec4<u32> {
    batch = line.matrix;
    var vector = vec4(0u);
    for (var i = column; i < min(column + PER_VECTOR, end); i++) {
        let index = place_of(params.x, X_INTERLEAVED, line.row, i);
        let bits = field_u32(x_read(index / X_PER_WORD), index, X_BITS) << (i % X_PER_WORD * X_BITS);
        vector |= select(vec4(0u), vec4(bits), vec4(0u, 1u, 2u, 3u) == vec4(i / X_PER_WORD % 4u));
    }
    return vector;
}
