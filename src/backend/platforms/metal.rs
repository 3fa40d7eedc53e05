//! Metal's compiler exists only on Apple's systems, so this is the Clang that it is built on.

use super::{assert_all_pass, assert_refused, cards, product, shaders};
use crate::{
    ElementType::{F32, I8, U8},
    backend::emulator::metal::Clang,
    base::caps::ShaderCompiler,
    testing::need,
};

#[test]
fn every_shader_compiles() {
    let Some(clang) = need("metal", "compiling MSL", Clang::get()) else { return };
    let shaders = shaders(cards(ShaderCompiler::Metal), 4);
    assert_all_pass(&clang.version, shaders, |shader| clang.check(&shader.parse()?.msl()?));
}

#[test]
fn what_metal_refuses_is_refused() {
    let Some(clang) = need("metal", "the check of MSL", Clang::get()) else { return };
    let msl = |shader: super::Shader| shader.parse().unwrap().msl().unwrap();
    let (floats, bytes) = (product("m2-metal", [F32; 2], 64), product("m2-metal", [I8, U8], 64));
    let second_type = floats.with("return Results(", "return array(");
    let declared_twice =
        bytes.with("unsigned_dot(TOP_BITS, bytes)", "i32(dot4U8Packed(TOP_BITS, bytes))").with(
            "unsigned_dot(signed_bytes ^ TOP_BITS, bytes)",
            "i32(dot4U8Packed(signed_bytes, bytes))",
        );
    let sound = msl(floats);
    clang.check(&sound).and(clang.check(&msl(bytes))).unwrap();
    for (text, symptom) in [
        (msl(second_type), "no viable conversion"),
        (msl(declared_twice), "redefinition"),
        (sound.replacen("    threadgroup type", "    device type", 1), "address space"),
        (sound.replace("as_type<metal::float4>(", "("), "uint4"),
    ] {
        assert_refused(clang.check(&text), symptom);
    }
}
