// Reads 16 bytes of a line of tensor x, whose rows are whole, aligned vectors. From `end` on, it
// gives zeros.

fn x_fetch(line: Line, column: u32, end: u32) -> vec4<u32> {
    batch = line.matrix;
    let first = index_of(params.x, line.row, 0u) / PER_VECTOR;
    return select(vec4(0u), x_read(first + min(column, end - 1u) / PER_VECTOR), column < end);
}
