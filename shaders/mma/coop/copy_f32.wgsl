fn set_copy(at: u32, copy: vec4<u32>) { set_quad(at, bitcast<vec4<f32>>(copy)); }
