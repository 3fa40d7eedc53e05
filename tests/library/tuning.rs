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

fn is_tuned(plan: &Plan) -> bool {
    plan.to_string().contains("tuned")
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

fn rows(device: &Device, m: usize) -> Result<Plan> {
    ones(device, [1, m, 8, 8], 8)
}

#[test]
fn a_winner_serves_its_class_on_its_device_and_nothing_is_tuned_unasked() -> Result<()> {
    let (_folder, file) = new_file();
    assert!(!is_tuned(&rows(&on_cpu(&file).open()?, 64)?) && !file.exists());
    assert!(is_tuned(&rows(&on_cpu(&file).tune_on_first_use(true).open()?, 64)?));

    let device = on_cpu(&file).open()?;
    assert!(is_tuned(&rows(&device, 57)?));
    assert!(!is_tuned(&rows(&device, 65)?) && !is_tuned(&ones(&device, [1, 64, 8, 8], 9)?));
    assert!(!is_tuned(&rows(&on_cpu(&file).family(Family::Cpu).open()?, 64)?));
    fs::write(&file, text(&file).replace("matrixmultiply", "another driver")).unwrap();
    assert!(!is_tuned(&rows(&on_cpu(&file).open()?, 64)?));
    Ok(())
}

#[test]
fn tuning_changes_no_tensor_and_keeps_to_what_is_forced() -> Result<()> {
    let device = cpu();
    let (x, mut d) = (
        tensor::<f32>(&device, [2, 2048], &[1.0; 4096]),
        tensor::<f32>(&device, [2, 2], &[5.0; 4]),
    );
    let gemm = Gemm::new(&x, x.t()).beta(1.0);
    assert!(!is_tuned(&gemm.plan(&d)?) && is_tuned(&gemm.tune(&d)?) && is_tuned(&gemm.plan(&d)?));
    assert_eq!((values(&x), values(&d)), (vec![1.0; 4096], vec![5.0; 4]));
    gemm.run(&mut d)?;
    assert_eq!(values(&d), [2053.0; 4]);

    assert_eq!(gemm.clone().split_k(SplitK::Serial(3)).tune(&d)?.split_k(), SplitK::Serial(3));
    assert!(!is_tuned(&gemm.clone().kernel(gemm.candidates()?[0]).tune(&d)?));
    let empty = x.view().columns(..0)?;
    assert!(!is_tuned(&Gemm::new(empty, empty.t()).tune(&d)?));
    Ok(())
}

#[test]
fn a_failure_to_tune_is_an_error_only_where_tuning_was_called_for() -> Result<()> {
    let device = Device::options().stand_in("t4").tune_on_first_use(true).open()?;
    let x = Tensor::<f32>::zeros(&device, [8, 8])?;
    assert!(!is_tuned(&Gemm::new(&x, &x).plan(&x)?));
    assert_refused(Gemm::new(&x, &x).tune(&x), ErrorKind::Unavailable, "cannot run");
    Ok(())
}

/// Other tuners have reused a kernel on sizes that their key rounded together, and it could not do.
#[test]
fn sizes_and_strides_that_round_alike_stay_right() -> Result<()> {
    let (_folder, file) = new_file();
    for (options, tunes) in tuned_devices().flat_map(|x| [(x.clone(), true), (x, false)]) {
        let device = options.tuning_file(&file).tune_on_first_use(tunes).open()?;
        for (k, lda) in [(128, 128), (126, 126), (8, 8), (7, 7), (128, 129)] {
            assert!(is_tuned(&ones(&device, [1, 128, 128, k], lda)?));
        }
        for k in [64].into_iter().chain(33..64) {
            assert!(is_tuned(&ones(&device, [8, 1, 256, k], k)?));
        }
    }
    Ok(())
}

#[test]
fn a_column_vector_with_an_epilogue_is_tuned_and_right() -> Result<()> {
    for options in tuned_devices() {
        let device = options.tune_on_first_use(true).open()?;
        let a = tensor::<f32>(&device, [4, 3], &(1..=12).map(f64::from).collect::<Vec<_>>());
        let b = tensor::<f32>(&device, [3, 1], &[1.0, 10.0, 100.0]);
        let mut d = Tensor::<f32>::zeros(&device, [4, 1])?;
        let gemm = Gemm::new(&a, &b).epilogue(acc() + acc());
        gemm.run(&mut d)?;
        assert_eq!(values(&d), [642.0, 1308.0, 1974.0, 2640.0]);
        assert!(is_tuned(&gemm.plan(&d)?));
    }
    Ok(())
}

#[test]
fn a_remembered_choice_is_taken_only_if_it_fits() -> Result<()> {
    // Two tiles of K, so that a split shows.
    let rows = |device: &Device, m| ones(device, [1, m, 8, 512], 512);
    let (_folder, file) = new_file();
    let kernel = rows(&on_cpu(&file).tune_on_first_use(true).open()?, 8)?.kernel().to_string();
    let sound = text(&file);
    fs::write(&file, sound.replace("parallel:1", "parallel:2")).unwrap();
    assert_eq!(rows(&on_cpu(&file).open()?, 8)?.split_k(), SplitK::Parallel(2));

    let kernels = ["sm80_128x256x32_64x64_3", "cpu_1x1x1_1x1_1"].map(|other| (&*kernel, other));
    let splits = ["parallel:0", "parallel:4000000000"].map(|other| ("parallel:1", other));
    for (own, other) in kernels.into_iter().chain(splits) {
        fs::write(&file, sound.replace(own, other)).unwrap();
        assert!(!is_tuned(&rows(&on_cpu(&file).open()?, 8)?), "{other}");
        assert!(is_tuned(&rows(&on_cpu(&file).tune_on_first_use(true).open()?, 8)?));
        assert_eq!(text(&file), sound);
    }
    Ok(())
}

#[test]
fn damaged_lines_cost_only_themselves() -> Result<()> {
    let (_folder, file) = new_file();
    let device = on_cpu(&file).tune_on_first_use(true).open()?;
    (1..=2).try_for_each(|m| rows(&device, m).map(drop))?;
    let sound = text(&file);
    let (header, body) = sound.split_once('\n').unwrap();
    fs::write(&file, [header.as_bytes(), b"\r\n\xff\0\n", body.trim_end().as_bytes()].concat())
        .unwrap();

    let device = on_cpu(&file).open()?;
    assert!(is_tuned(&rows(&device, 1)?) && !is_tuned(&rows(&device, 2)?));
    rows(&on_cpu(&file).tune_on_first_use(true).open()?, 2)?;
    assert_eq!(text(&file), sound);
    Ok(())
}

#[test]
fn foreign_newer_huge_and_read_only_files_are_left_as_they_are() -> Result<()> {
    let (folder, file) = new_file();
    rows(&on_cpu(&file).tune_on_first_use(true).open()?, 1)?;
    let sound = text(&file);
    let newer = sound.replace("tuning 1", "tuning 2");
    for content in ["m,n,k\n".into(), newer, sound.clone() + &" ".repeat(4 << 20), sound.clone()] {
        fs::write(&file, &content).unwrap();
        let mut permissions = fs::metadata(&file).unwrap().permissions();
        permissions.set_readonly(content == sound);
        fs::set_permissions(&file, permissions).unwrap();

        assert_eq!(is_tuned(&rows(&on_cpu(&file).open()?, 1)?), content == sound);
        assert!(is_tuned(&rows(&on_cpu(&file).tune_on_first_use(true).open()?, 2)?));
        assert!(text(&file) == content && folder.path().read_dir().unwrap().count() == 1);
    }
    assert!(is_tuned(&rows(&on_cpu(&file.join("below")).tune_on_first_use(true).open()?, 2)?));
    Ok(())
}

#[test]
fn a_full_file_loses_its_oldest_line() -> Result<()> {
    let (_folder, file) = new_file();
    let line = |name: &str, bytes| format!("{name}\t{}\tk\ts\n", "x".repeat(bytes));
    let newer = line("newer", (4 << 20) - 1050);
    fs::write(&file, format!("warptile tuning 1\n{}{newer}", line("older", 1000))).unwrap();
    rows(&on_cpu(&file).tune_on_first_use(true).open()?, 1)?;
    assert!(text(&file).starts_with(&format!("warptile tuning 1\n{newer}")));
    assert!(is_tuned(&rows(&on_cpu(&file).open()?, 1)?));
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
    let device = on_cpu(&file).open()?;
    assert!((1..=9).all(|m| is_tuned(&rows(&device, m).unwrap())));
    Ok(())
}
