// A cell is 32 bits along K, and the product counts those that differ.

fn accumulate(a: i32, b: vec4<i32>, sums: vec4<i32>) -> vec4<i32> {
    return sums + countOneBits(vec4(a) ^ b);
}
