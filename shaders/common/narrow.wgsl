// Without `params.zero`, NVIDIA's compiler cancels a device's own two conversions.
fn round_to_ty(v: vec4<Wide_ty>) -> vec4<Wide_ty> {
    return decode_ty(encode_ty(v) | vec4(params.zero));
}
