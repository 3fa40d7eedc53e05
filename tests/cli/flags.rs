//! What holds for the flags of every subcommand.

use crate::Folder;

#[test]
fn words_may_be_joined_either_way() {
    let folder = Folder::new();
    let plan =
        |flags: &str| folder.succeeds(&format!("emit --card m2-metal --m=64 --n=64 {flags}")).err;
    let hyphens = plan("--batch-count 3 --split-k 4 --split-k-mode serial --minimum-limits");
    assert_eq!(plan("--batch_count 3 --split_k 4 --split_k_mode serial --minimum_limits"), hyphens);
    assert_ne!(plan(""), hyphens);
    folder.succeeds("profile --mode=dry --cta-m=256 --op-class=simt --warmup_iterations=1");
}

#[test]
fn every_subcommand_heeds_a_type() {
    let folder = Folder::new();
    let out = |words: &str| folder.succeeds(words).out;
    assert!(out("emit --card t4 --type u8,i8") == out("emit --card t4 --A=u8 --B=i8"));
    assert_eq!(out("profile --mode=dry --type bf16,i8"), out("profile --mode=dry --A=bf16,i8"));
    assert!(out("profile --operation=copy --m=3 --n=3 --mode=trace --type i4").contains("3x3 i4 "));
    assert!(out("tune --m=1 --n=1 --k=1 --type f64").contains("--A=f64:row"));
    assert!(out("devices --type e4m3,e5m2").ends_with("families: cpu\n"));
    folder.fails("devices --type f16,bf16", "A is f16 but B is bf16");
    folder.succeeds("verify --repeats 1 --type f16");
    folder.fails("verify --repeats 1 --type i8", "takes i8");
}

#[test]
fn a_flag_that_does_nothing_is_named() {
    let folder = Folder::new();
    for (words, flag) in [
        ("profile --mode=dry --minimum-limits", "--minimum-limits"),
        ("profile --mode=dry --A=f16 --type f32", "--type"),
        ("emit --card t4 --no-cooperative-matrices", "--no-cooperative-matrices"),
        ("emit --card t4 --threads 2", "--threads"),
        ("emit --card webgpu --device 1", "--device"),
        ("layout copies --tuning-file kept", "--tuning-file"),
    ] {
        assert!(folder.succeeds(words).err.contains(&format!("{flag} has no effect")), "{words}");
    }
}

#[test]
fn the_cpu_takes_a_number_of_threads() {
    let folder = Folder::new();
    assert!(folder.succeeds("devices --threads 37").out.contains("37 threads"));
    folder.fails("verify --threads 5000", "4096 threads");
}

#[test]
fn a_mistake_is_named_before_any_work() {
    let folder = Folder::new();
    folder.matmul_fails("--type f16,bf16", "A is f16 but B is bf16");
    folder.matmul_fails("--type f16 --precision tf32", "is for f32");
    let refusal = folder.run("precompile --arch sm_35 -o kernels --backend auto", &[1]).err;
    assert!(refusal.contains("sm_50") && !refusal.contains("metal"), "{refusal}");
}

#[test]
fn brief_help_fits_two_screens() {
    let help = |flag: &str| Folder::new().succeeds(&format!("profile {flag}")).out;
    let rows: usize =
        help("-h").lines().map(|line| line.chars().count().div_ceil(100).max(1)).sum();
    assert!(rows <= 60 && help("--help").contains("--warps_k"), "{rows} rows:\n{}", help("-h"));
}
