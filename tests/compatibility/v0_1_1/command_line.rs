//! Command lines with the subcommands and flags that are new.

use std::process::Command;

/// Each with a part of what it prints.
const LINES: &[(&str, &str)] = &[
    ("emit --card t4 --weights q4_k --m 1", "cuda-skinny"),
    ("emit --card b200 --groups 8 --type bf16", "sm80"),
    ("emit --card h100 --attention 64", "attention"),
    ("emit --card rtx5090 --convolution 3 --n 64 --k 64", "conv2d"),
    ("emit --card a100 --split-k-mode stream --precision split-f32 --type f32", "sm80"),
    ("emit --card t4 --batch-invariant --precision scaled-bf16 --type bf16", "sm75"),
    ("devices --backend cpu --type i8 --threads 1", "cpu"),
    ("verify --backend cpu --quick --kernels maps/ --type f16", "passed"),
];

const OPERATIONS: &str = "rows quantized attention grouped indexed triangle convolution nearest";

fn printed(line: &str) -> String {
    let output =
        Command::new(env!("CARGO_BIN_EXE_warptile")).args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_line_still_works() {
    for (line, part) in LINES {
        assert!(printed(line).contains(part), "{line}");
    }
    for operation in OPERATIONS.split(' ') {
        let sizes = "--m 16 --n 256 --k 256 --profiling-enabled=false";
        let line = format!("profile --backend cpu --operation {operation} {sizes}");
        assert!(printed(&line).contains("passed"), "{line}");
    }
    assert!(printed("tensors --help").contains("--type"));
    assert!(printed("matmul --help").contains("--dequantize"));
}
