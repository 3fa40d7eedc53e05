// A cell is 32 bits along K, and the product counts those that differ.

fn accumulate(a: i32, b: i32, sum: i32) -> i32 { return sum + countOneBits(a ^ b); }
