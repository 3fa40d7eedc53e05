// Workgroup memory as vectors, which SPIR-V's matrix loads and stores can point to. Copies then
// move four elements at a time.

const SHARED_VECTOR = 4u;

var<workgroup> staged: array<vec4<Factor>, STAGE_SIZE / 4u>;
var<workgroup> slab: array<vec4<f32>, SLAB_SIZE / 4u>;

fn set_quad(at: u32, quad: vec4<Factor>) { staged[at] = quad; }
fn slab_run(at: u32) -> vec4<f32> { return slab[at / 4u]; }
fn set_slab_run(at: u32, run: vec4<f32>) { slab[at / 4u] = run; }
