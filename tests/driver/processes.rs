//! Processes that share the kernel cache and a tuning file, or that were forked.

use std::fs;

use warptile::{ErrorKind::DeviceLost, Result};

use crate::{assert_refused, cuda, fork, mock, multiply, open};

/// Both writers tune the first, and one of the others each.
const SIZES: [[usize; 3]; 3] = [[64, 64, 256], [128, 64, 256], [64, 128, 256]];

fn write(own: usize) -> Result<()> {
    let device = cuda().tuning_file("winners").tune_on_first_use(true).open()?;
    [0, own].into_iter().try_for_each(|index| multiply(&device, SIZES[index]).map(drop))
}

#[test]
fn two_writers_leave_a_third_process_nothing_to_compile_or_tune() {
    mock::run(|| {
        if let Some(own) = mock::role().and_then(|role| role.parse().ok()) {
            return write(own);
        }
        let writers = ["1", "2"].map(|role| mock::again(role).spawn().unwrap());
        writers.into_iter().for_each(mock::finish);

        let device = cuda().tuning_file("winners").open()?;
        let winners = fs::read_to_string("winners").unwrap();
        for sizes @ [m, n, k] in SIZES {
            let line = winners.lines().find(|line| line.contains(&format!("\t1x{m}x{n}x{k} ")));
            let plan = multiply(&device, sizes)?;
            let way = format!("\t{}\tparallel:{}", plan.kernel(), plan.split_k().slices());
            assert!(line.unwrap().ends_with(&way), "{plan}");
        }
        let verbs = mock::verbs();
        assert!(verbs.contains(&"load".into()) && !verbs.contains(&"compile".into()), "{verbs:?}");
        assert_eq!(winners.lines().count(), 1 + SIZES.len());
        assert_eq!(fs::read_dir(".").unwrap().count(), 2, "a lock or a draft was left");
        Ok(())
    });
}

#[test]
fn a_forked_child_leaves_the_driver_alone() {
    mock::run(|| {
        let mut device = Some(open()?);
        let mut plan = Some(multiply(device.as_ref().unwrap(), SIZES[0])?);
        mock::journal();
        fork::in_child(|| {
            assert_refused(multiply(&device.take().unwrap(), SIZES[0]), DeviceLost, "fork");
            assert_refused(cuda().open(), DeviceLost, "fork");
            drop(plan.take());
            assert_eq!(mock::journal(), [""; 0]);
        });
        multiply(&device.unwrap(), SIZES[0]).map(drop)
    });
}
