// Workgroup memory as arrays of four scalars. On Metal and Direct3D, threads that write different
// components of one vector race. A browser clamps each index, and four cells that share one can
// still be loaded as one.
//
// `offset` is a constant multiple of 4. Dividing it apart from `base` lets it become an immediate.

alias Quad = array<Sum, 4>;

var<workgroup> quads: array<Quad, SHARED_CELLS / 4u>;

fn set_cell(base: u32, offset: u32, cell: Sum) { quads[base / 4u + offset / 4u][base % 4u] = cell; }

fn get_quad(base: u32, offset: u32) -> vec4<Sum> {
    let at = base / 4u + offset / 4u;
    return vec4(quads[at][0], quads[at][1], quads[at][2], quads[at][3]);
}

fn set_quad(base: u32, offset: u32, quad: vec4<Sum>) {
    quads[base / 4u + offset / 4u] = Quad(quad[0], quad[1], quad[2], quad[3]);
}
