// Workgroup memory as scalars, which is all that Metal's matrix loads and stores can point to.

const SHARED_VECTOR = 1u;

var<workgroup> staged: array<Factor, STAGE_SIZE>;
var<workgroup> slab: array<f32, SLAB_SIZE>;

fn set_quad(at: u32, quad: vec4<Factor>) {
    // unroll
    for (var j = 0u; j < 4u; j++) {
        staged[at + j] = quad[j];
    }
}

fn slab_run(at: u32) -> vec4<f32> {
    return vec4(slab[at], slab[at + 1u], slab[at + 2u], slab[at + 3u]);
}

fn set_slab_run(at: u32, run: vec4<f32>) {
    // unroll
    for (var j = 0u; j < 4u; j++) {
        slab[at + j] = run[j];
    }
}
