// Workgroup memory as scalars. On Metal and Direct3D, threads that write different components of
// one vector race.

var<workgroup> cells: array<Sum, SHARED_CELLS>;

fn set_cell(base: u32, offset: u32, cell: Sum) { cells[base + offset] = cell; }

fn get_quad(base: u32, offset: u32) -> vec4<Sum> {
    let at = base + offset;
    return vec4(cells[at], cells[at + 1u], cells[at + 2u], cells[at + 3u]);
}

fn set_quad(base: u32, offset: u32, quad: vec4<Sum>) {
    // unroll
    for (var j = 0u; j < 4u; j++) {
        cells[base + offset + j] = quad[j];
    }
}
