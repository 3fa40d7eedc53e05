//! Tuning, and the file that keeps its winners.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use tempfile::TempDir;
use warptile::{
    BackendKind, Device, DeviceOptions, ErrorKind, Family, Gemm, Layout, Plan, Result, SplitK,
    Tensor, acc,
};

use crate::{DEVICES, cpu, errors::assert_refused, tensor, testing, values};

fn new_file() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("winners");
    (folder, file)
}

fn on_cpu(file: &Path) -> DeviceOptions {
    Device::options().backend(BackendKind::Cpu).tuning_file(file)
}

/// A software adapter takes long to compile the candidates, so wgpu joins in only on request.
fn tuned_devices() -> impl Iterator<Item = DeviceOptions> {
    let backends = DEVICES.iter().map(|device| device.info().backend);
    backends
        .filter(|&backend| backend != BackendKind::Wgpu || testing::wants_all("WARPTILE_TUNE_ALL"))
        .map(|backend| Device::options().backend(backend))
}

fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

/// Changes every winner to a split that selection would never make, so that its use shows.
fn mark(file: &Path) {
    fs::write(file, text(file).replace("\tparallel:1\n", "\tparallel:2\n")).unwrap();
}

fn is_marked(plan: &Plan) -> bool {
    plan.split_k() == SplitK::Parallel(2)
}

fn winners(file: &Path) -> usize {
    text(file).lines().count() - 1
}

/// Multiplies ones, with A's rows `lda` apart, and checks the result.
fn ones(device: &Device, [batch, m, n, k]: [usize; 4], lda: usize) -> Result<Plan> {
    let a = tensor::<f32>(device, [batch * m * lda], &vec![1.0; batch * m * lda]);
    let b = tensor::<f32>(device, [n, k], &vec![1.0; n * k]);
    let mut d = Tensor::<f32>::zeros(device, [batch, m, n])?;
    let gemm = Gemm::new(a.view_as(Layout::strided([batch, m, k], [m * lda, lda, 1]))?, b.t());
    gemm.run(&mut d)?;
    assert_eq!(values(&d), vec![k as f64; batch * m * n]);
    gemm.plan(&d)
}

/// With two tiles of K, so that a split shows.
fn rows(device: &Device, m: usize) -> Result<Plan> {
    ones(device, [1, m, 8, 512], 512)
}

/// Tunes for each of `sizes`, and marks the winners.
fn tune(file: &Path, sizes: impl IntoIterator<Item = usize>) -> Result<()> {
    let device = on_cpu(file).tune_on_first_use(true).open()?;
    sizes.into_iter().try_for_each(|m| rows(&device, m).map(drop)).map(|()| mark(file))
}

/// Whether a new device takes a marked winner for `m` rows from the file.
fn serves(file: &Path, m: usize) -> Result<bool> {
    rows(&on_cpu(file).open()?, m).map(|plan| is_marked(&plan))
}

#[test]
fn a_winner_serves_its_class_on_its_device_and_nothing_is_tuned_unasked() -> Result<()> {
    let (_folder, file) = new_file();
    assert!(!serves(&file, 64)? && !file.exists());
    tune(&file, [64])?;
    assert!(serves(&file, 57)? && !serves(&file, 65)?);
    assert!(!is_marked(&ones(&on_cpu(&file).open()?, [1, 64, 8, 512], 513)?));
    assert!(!is_marked(&rows(&on_cpu(&file).family(Family::Cpu).open()?, 64)?));
    let (tuned, driver) = (text(&file), on_cpu(&file).open()?.info().driver.clone());
    fs::write(&file, tuned.replace(&driver, "another driver")).unwrap();
    assert!(!serves(&file, 64)?);
    // As release 0.1.0 named the CPU.
    let cores = std::thread::available_parallelism().unwrap();
    fs::write(&file, tuned.replace(&driver, &format!("matrixmultiply, {cores} threads"))).unwrap();
    assert!(serves(&file, 64)?);
    Ok(())
}

#[test]
fn tuning_changes_no_tensor_and_keeps_to_what_is_forced() -> Result<()> {
    let (_folder, file) = new_file();
    let device = on_cpu(&file).open()?;
    let (x, mut d) = (
        tensor::<f32>(&device, [2, 2048], &[1.0; 4096]),
        tensor::<f32>(&device, [2, 2], &[5.0; 4]),
    );
    let gemm = Gemm::new(&x, x.t()).beta(1.0);
    let (tuned, later) = (gemm.tune(&d)?, gemm.plan(&d)?);
    assert!(text(&file).ends_with(&format!(
        "{}\tparallel:{}\n",
        later.kernel(),
        later.split_k().slices()
    )));
    assert_eq!((tuned.kernel(), tuned.split_k()), (later.kernel(), later.split_k()));
    assert_eq!((values(&x), values(&d)), (vec![1.0; 4096], vec![5.0; 4]));
    gemm.run(&mut d)?;
    assert_eq!(values(&d), [2053.0; 4]);

    assert_eq!(gemm.clone().split_k(SplitK::Serial(3)).tune(&d)?.split_k(), SplitK::Serial(3));
    gemm.clone().kernel(gemm.candidates()?[0]).tune(&d)?;
    let empty = x.view().columns(..0)?;
    Gemm::new(empty, empty.t()).tune(&d)?;
    assert_eq!(winners(&file), 2, "the last two had nothing to tune");
    Ok(())
}

#[test]
fn a_failure_to_tune_is_an_error_only_where_tuning_was_called_for() -> Result<()> {
    let device = Device::options().stand_in("t4").tune_on_first_use(true).open()?;
    let x = Tensor::<f32>::zeros(&device, [8, 8])?;
    Gemm::new(&x, &x).plan(&x)?;
    assert_refused(Gemm::new(&x, &x).tune(&x), ErrorKind::Unavailable, "cannot run");
    Ok(())
}

/// Other tuners have reused a kernel on sizes that their key rounded together, and it could not do.
#[test]
fn sizes_and_strides_that_round_alike_stay_right() -> Result<()> {
    for options in tuned_devices() {
        let (_folder, file) = new_file();
        for tunes in [true, false] {
            let device = options.clone().tuning_file(&file).tune_on_first_use(tunes).open()?;
            for (k, lda) in [(128, 128), (126, 126), (8, 8), (7, 7), (128, 129)] {
                ones(&device, [1, 128, 128, k], lda)?;
            }
            for k in [64].into_iter().chain(33..64) {
                ones(&device, [8, 1, 256, k], k)?;
            }
            // Four buckets of K with three alignments each stand for the last 32.
            assert_eq!(winners(&file), 5 + 4 * 3);
        }
    }
    Ok(())
}

#[test]
fn a_column_vector_with_an_epilogue_is_tuned_and_right() -> Result<()> {
    for options in tuned_devices() {
        let (_folder, file) = new_file();
        let device = options.tuning_file(&file).tune_on_first_use(true).open()?;
        let a = tensor::<f32>(&device, [4, 3], &(1..=12).map(f64::from).collect::<Vec<_>>());
        let b = tensor::<f32>(&device, [3, 1], &[1.0, 10.0, 100.0]);
        let mut d = Tensor::<f32>::zeros(&device, [4, 1])?;
        let gemm = Gemm::new(&a, &b).epilogue(acc() + acc());
        gemm.run(&mut d)?;
        assert_eq!(values(&d), [642.0, 1308.0, 1974.0, 2640.0]);
        assert_eq!(winners(&file), 1);
    }
    Ok(())
}

#[test]
fn a_remembered_choice_is_taken_only_if_it_fits() -> Result<()> {
    let (_folder, file) = new_file();
    tune(&file, [8])?;
    assert!(serves(&file, 8)?);
    let (sound, kernel) = (text(&file), rows(&cpu(), 8)?.kernel().to_string());
    let kernels = ["sm80_128x256x32_64x64_3", "cpu_1x1x1_1x1_1"].map(|other| (&*kernel, other));
    let splits = ["parallel:0", "parallel:4000000000"].map(|other| ("parallel:2", other));
    for (own, other) in kernels.into_iter().chain(splits) {
        fs::write(&file, sound.replace(own, other)).unwrap();
        assert!(!serves(&file, 8)?, "{other}");
        tune(&file, [8])?;
        assert_eq!(text(&file), sound);
    }
    Ok(())
}

#[test]
fn damaged_lines_cost_only_themselves() -> Result<()> {
    let (_folder, file) = new_file();
    tune(&file, 1..=2)?;
    let sound = text(&file);
    let (header, body) = sound.split_once('\n').unwrap();
    fs::write(&file, [header.as_bytes(), b"\r\n\xff\0\n", body.trim_end().as_bytes()].concat())
        .unwrap();
    assert!(serves(&file, 1)? && !serves(&file, 2)?);
    tune(&file, [2])?;
    assert_eq!(text(&file), sound);
    Ok(())
}

#[test]
fn foreign_newer_huge_and_read_only_files_are_left_as_they_are() -> Result<()> {
    let (folder, file) = new_file();
    tune(&file, [1])?;
    let sound = text(&file);
    let newer = sound.replace("tuning 1", "tuning 2");
    for content in ["m,n,k\n".into(), newer, sound.clone() + &" ".repeat(4 << 20), sound.clone()] {
        fs::write(&file, &content).unwrap();
        let mut permissions = fs::metadata(&file).unwrap().permissions();
        permissions.set_readonly(content == sound);
        fs::set_permissions(&file, permissions).unwrap();

        assert_eq!(serves(&file, 1)?, content == sound);
        rows(&on_cpu(&file).tune_on_first_use(true).open()?, 2)?;
        assert!(text(&file) == content && folder.path().read_dir().unwrap().count() == 1);
    }
    rows(&on_cpu(&file.join("below")).tune_on_first_use(true).open()?, 2).map(drop)
}

#[test]
fn a_full_file_loses_its_oldest_line() -> Result<()> {
    let (_folder, file) = new_file();
    let line = |name: &str, bytes| format!("{name}\t{}\tk\ts\n", "x".repeat(bytes));
    let newer = line("newer", (4 << 20) - 1050);
    fs::write(&file, format!("warptile tuning 1\n{}{newer}", line("older", 1000))).unwrap();
    tune(&file, [1])?;
    assert!(text(&file).starts_with(&format!("warptile tuning 1\n{newer}")));
    assert!(serves(&file, 1)?);
    Ok(())
}

#[test]
fn writers_share_a_file_even_after_one_has_died() -> Result<()> {
    let (folder, file) = new_file();
    let lock = File::create(file.with_extension("warptile-lock")).unwrap();
    lock.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    drop(lock);
    rows(&on_cpu(&file).tune_on_first_use(true).open()?, 9)?;

    // Devices share nothing but the file, just as processes do.
    thread::scope(|scope| {
        for m in 1..=8 {
            let device = on_cpu(&file).tune_on_first_use(true).open().unwrap();
            scope.spawn(move || [m, 16].map(|m| rows(&device, m).unwrap()));
        }
    });
    assert_eq!((text(&file).lines().count(), folder.path().read_dir().unwrap().count()), (11, 1));
    mark(&file);
    assert!((1..=9).all(|m| serves(&file, m).unwrap()));
    Ok(())
}
