//! Processes that share the kernel cache and a tuning file.

use std::fs;

use warptile::Result;

use crate::{cuda, mock, multiply};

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
        for sizes in SIZES {
            assert!(multiply(&device, sizes)?.to_string().contains("tuned"));
        }
        let verbs = mock::verbs();
        assert!(verbs.contains(&"load".into()) && !verbs.contains(&"compile".into()), "{verbs:?}");
        assert_eq!(fs::read_to_string("winners").unwrap().lines().count(), 1 + SIZES.len());
        assert_eq!(fs::read_dir(".").unwrap().count(), 2, "a lock or a draft was left");
        Ok(())
    });
}
