//! A precompiled folder of format 1 with every operator, with the mock NVRTC's labels for machine code.

#[path = "operators.rs"]
mod operators;

use std::{fs, path::Path};

use warptile::Device;

use crate::mock;

/// Each file after a line `=== PATH`. It is from `operators.rs`, less the PTX and the kernels that it has no
/// use for.
const FOLDER: &str = include_str!("folder.txt");

#[test]
fn every_operator_runs_from_it_with_no_compiler() {
    mock::run(|| {
        for file in FOLDER.split("\n=== ").skip(1) {
            let (name, text) = file.split_once('\n').unwrap();
            fs::create_dir_all(Path::new(name).parent().unwrap()).unwrap();
            fs::write(name, text).unwrap();
        }
        for arch in [75, 90] {
            mock::set("MOCK_ARCH", arch);
            let device = mock::without_nvrtc(|| Device::options().precompiled("kernels").open())?;
            operators::run_all(&device, arch, |name| {
                assert!(mock::verbs().contains(&"launch".into()), "{name} launched nothing");
            })?;
        }
        Ok(())
    });
}
