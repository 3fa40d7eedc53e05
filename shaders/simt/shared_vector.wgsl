// Workgroup memory as vectors, for 16-byte accesses. Only SPIR-V stores one component of a vector
// without touching the others.

var<workgroup> quads: array<vec4<Sum>, SHARED_CELLS / 4u>;

fn set_cell(at: u32, cell: Sum) { quads[at / 4u][at % 4u] = cell; }
fn get_quad(at: u32) -> vec4<Sum> { return quads[at / 4u]; }
fn set_quad(at: u32, quad: vec4<Sum>) { quads[at / 4u] = quad; }
