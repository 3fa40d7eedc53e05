//! Subcommands and their flags.

use std::process::Command;

const EVERYWHERE: &str = "--backend --device --family --tuning-file --runtime-checks --no-cooperative-matrices \
    --minimum-limits --precompiled";

const FLAGS: &[(&str, &str)] = &[
    ("devices", "--json"),
    (
        "emit",
        "--card --m --n --k --batch_count --A --B --C --beta --bias --epilogue -o --output \
         --conj-a --conj-b --activation --precision --kernel --split-k --split-k-mode",
    ),
    ("layout", "--kernel --type --precision --operand --layout -o --output"),
    (
        "matmul",
        "-o --output --trans-a --trans-b --c --alpha --beta --bias --type --out-type --conj-a \
         --conj-b --activation --precision --kernel --split-k --split-k-mode",
    ),
    #[cfg(feature = "cuda")]
    (
        "precompile",
        "--arch --shapes -o --output --type --out-type --trans-a --trans-b --c --alpha --beta \
         --bias --conj-a --conj-b --activation --precision --kernel --split-k --split-k-mode",
    ),
    (
        "profile",
        "--mode --operation --device-info -o --output --append --tags --plot --from --verbose \
         -V --version --m --n --k --batch_count --shapes --A --B --C --alpha --beta --epilogue \
         --split_k_slices --split_k_mode --precision --accum --kernels --op_class --cta_m \
         --cta_n --cta_k --stages --warps_m --warps_n --warps_k --inst_m --inst_n --inst_k \
         --min_cc --max_cc --providers --dist --seed --warmup-iterations \
         --profiling-duration --profiling-iterations --sleep-duration --profiling-enabled \
         --verification-enabled",
    ),
    (
        "tune",
        "--m --n --k --batch_count --shapes --A --B --C --alpha --beta --epilogue \
         --split_k_slices --split_k_mode --precision --accum",
    ),
    ("verify", "--quick --large --repeats --shard --kernels --emit-ptx --arch"),
];

/// Asking for help runs nothing, and comes after the check of earlier flags' names.
fn knows(subcommand: &str, flag: &str) -> bool {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
    let output = command.args([subcommand, flag, "--help"]).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    let wants_value = ["a value is required", "invalid value"].map(|x| complaint.contains(x));
    output.status.success() || wants_value.contains(&true)
}

#[test]
fn every_flag_is_still_known() {
    for (subcommand, flags) in FLAGS {
        assert!(!knows(subcommand, "--no-such-flag"));
        for flag in flags.split(' ').chain(EVERYWHERE.split(' ')) {
            assert!(knows(subcommand, flag), "{subcommand} {flag}");
        }
    }
}
