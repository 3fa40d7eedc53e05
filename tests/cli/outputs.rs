//! Nothing is lost to a second run, a closed pipe, a redirection or an interrupt.

use std::{
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    process::Command,
};

use crate::Folder;

const PROFILE: &str = "profile --m=1:8 --n=2 --k=2 --type f32 --mode=trace";

fn with_factors() -> Folder {
    let folder = Folder::new();
    ["a.npy", "b.npy"].iter().for_each(|name| folder.npy(name, "<i8", "(1,)", &[3i64]));
    folder
}

#[test]
fn two_runs_append_at_once_and_old_rows_keep_their_bytes() {
    let (folder, append) =
        (Folder::new(), format!("{PROFILE} --verbose=false -o out.csv --append"));
    let race = || {
        let runs = [0; 2].map(|_| folder.command(&append).spawn().unwrap());
        assert!(runs.into_iter().all(|run| run.wait_with_output().unwrap().status.success()));
        folder.read("out.csv")
    };
    let text = String::from_utf8(race()).unwrap();
    assert_eq!(text.lines().count(), 17);

    // As spreadsheets save it.
    let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for old in [[windows.as_bytes(), b"\xe9"].concat(), wide] {
        folder.write("out.csv", &old);
        let new = race();
        assert!(new.starts_with(&old));
        assert_eq!(encoding_rs::UTF_8.decode(&new).0.matches("\r\n").count(), 33);
    }
}

#[test]
fn files_are_written_though_nobody_listens() {
    let folder = with_factors();
    for (words, file) in [
        ("matmul a.npy b.npy -o d.npy", "d.npy"),
        ("emit --card t4 -o kernels", "kernels"),
        ("tune --m=1,2 --n=1 --k=1 --type f32 --tuning-file kept", "kept"),
        (&format!("{PROFILE} -o out.csv"), "out.csv"),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let status =
            folder.command(words).stdout(closed.try_clone().unwrap()).stderr(closed).status();
        assert!(status.unwrap().success() && folder.0.path().join(file).exists(), "{words}");
    }
    let lines = |name| String::from_utf8(folder.read(name)).unwrap().lines().count();
    assert_eq!([lines("kept"), lines("out.csv")], [3, 9]);
}

#[test]
fn standard_output_is_written_to_and_not_replaced() {
    let folder = with_factors();
    folder.matmul("");
    let mut expected = b"earlier\n".to_vec();
    folder.write("log", &expected);
    for name in ["-", "/dev/stdout", "/dev/fd/1"] {
        let log = File::options().append(true).open(folder.0.path().join("log")).unwrap();
        let command = &mut folder.command(&format!("matmul a.npy b.npy -o {name}"));
        assert!(command.stdout(log).output().unwrap().status.success());
        expected.extend(folder.read("d.npy"));
        assert_eq!(folder.read("log"), expected, "{name}");
    }
    let table = folder.succeeds(&format!("{PROFILE} -o -")).out;
    assert!(table.starts_with("class,") && table.lines().count() == 9, "{table}");
    assert!(!folder.0.path().join("-").exists());
}

#[test]
fn a_read_only_file_and_the_tuning_file_are_refused() {
    let folder = with_factors();
    folder.write("d.npy", "precious");
    folder.matmul_fails("--tuning-file ./d.npy", "is the tuning file");
    fs::set_permissions(folder.0.path().join("d.npy"), fs::Permissions::from_mode(0o444)).unwrap();
    folder.matmul_fails("", "d.npy is read-only");
    folder.fails(&format!("{PROFILE} -o d.npy --append"), "d.npy is read-only");
    assert_eq!(folder.read("d.npy"), b"precious");
}

#[test]
fn an_interrupt_leaves_no_draft() {
    let folder = Folder::new();
    folder.npy("a.npy", "<f8", "(1500, 1)", &[1f64; 1500]);
    let files = || fs::read_dir(&folder.0).unwrap().flatten();
    let is_writing = || {
        files().any(|x| {
            x.file_name().as_encoded_bytes()[0] == b'.' && x.metadata().is_ok_and(|x| x.len() > 0)
        })
    };
    // A run may get through all its writing while this thread is not looking.
    let was_caught = (0..20).any(|_| {
        folder.write("d.npy", "old");
        let mut run = folder.command("matmul a.npy a.npy --trans-b -o d.npy").spawn().unwrap();
        while !is_writing() && run.try_wait().unwrap().is_none() {}
        if run.try_wait().unwrap().is_none() {
            // SAFETY: the process is our child, and has not been waited for.
            unsafe { libc::kill(run.id() as i32, libc::SIGINT) };
        }
        let signal = run.wait().unwrap().signal();
        assert_eq!(files().count(), 2);
        signal == Some(libc::SIGINT) && folder.read("d.npy") == b"old"
    });
    assert!(was_caught);
}

#[test]
#[cfg(target_os = "linux")]
fn lack_of_memory_is_an_error_at_every_limit() {
    let folder = Folder::new();
    folder.floats("a.npy", "(300, 300)", &[1.; 90_000]);
    let within = |kib: usize, words: &str| {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("ulimit -v {kib} && exec \"$0\" {words}"),
            env!("CARGO_BIN_EXE_warptile"),
        ]);
        shell.current_dir(&folder.0).output().unwrap()
    };
    let least = (8..999)
        .map(|mib| mib << 10)
        .find(|&kib| within(kib, "devices --backend cpu").status.success());
    let runs = (2..40).map(|step| {
        within(least.unwrap() + 256 * step, "matmul a.npy a.npy -o d.npy --backend cpu")
    });
    let codes: Vec<_> = runs.map(|output| output.status.code()).collect();
    assert!(codes.iter().all(|code| matches!(code, Some(0 | 1))), "{codes:?}");
    assert!(codes.contains(&Some(0)) && codes.contains(&Some(1)), "{codes:?}");
}
