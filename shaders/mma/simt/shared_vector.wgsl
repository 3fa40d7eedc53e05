// Workgroup memory as vectors, for 16-byte accesses. Only SPIR-V stores one component of a vector
// without touching the others.
//
// `offset` is a constant multiple of 4. Dividing it apart from `base` lets it become an immediate.

var<workgroup> quads: array<vec4<Sum>, SHARED_CELLS / 4u>;

fn set_cell(base: u32, offset: u32, cell: Sum) { quads[base / 4u + offset / 4u][base % 4u] = cell; }
fn get_quad(base: u32, offset: u32) -> vec4<Sum> { return quads[base / 4u + offset / 4u]; }
fn set_quad(base: u32, offset: u32, quad: vec4<Sum>) { quads[base / 4u + offset / 4u] = quad; }
