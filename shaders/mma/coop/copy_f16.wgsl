// A copy stays four words until it is stored. As halves, it would be unpacked into eight registers
// as soon as it was fetched, and the thread would wait for it there.

fn set_copy(at: u32, copy: vec4<u32>) {
    set_quad(at, bitcast<vec4<f16>>(copy.xy));
    set_quad(at + 4u / SHARED_VECTOR, bitcast<vec4<f16>>(copy.zw));
}
