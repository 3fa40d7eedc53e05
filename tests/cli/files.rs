//! The files that `warptile matmul` reads and writes, sound and damaged.

use std::fs;

use safetensors::{Dtype, tensor::TensorView};
use warptile::bf16;

use crate::Folder;

fn with_model() -> Folder {
    let folder = Folder::new();
    let weights = [1., 2., 3., 4.].map(bf16::from_f32);
    let tensors = [
        ("h.0:bias", TensorView::new(Dtype::F32, vec![2], bytemuck::cast_slice(&[0.5f32, 0.25]))),
        ("h.0.weight", TensorView::new(Dtype::BF16, vec![2, 2], bytemuck::cast_slice(&weights))),
        ("scale", TensorView::new(Dtype::F8_E8M0, vec![1], &[0])),
        ("narrow", TensorView::new(Dtype::F8_E4M3, vec![2], &[0x3c, 0xc0])),
    ];
    let tensors = tensors.map(|(name, view)| (name, view.unwrap()));
    folder.write("m.safetensors", safetensors::serialize(tensors, None).unwrap());
    folder.floats("a.npy", "(2,)", &[1., 10.]);
    folder
}

#[test]
fn tensors_are_taken_by_name() {
    let folder = with_model();
    folder.succeeds(
        "matmul a.npy m.safetensors:h.0.weight --trans-b --bias m.safetensors:h.0:bias -o d.npy",
    );
    assert_eq!(folder.d(), (vec![2], vec![21.5f32, 43.25]));
    folder.succeeds("matmul a.npy m.safetensors:narrow -o d.npy");
    assert_eq!(folder.d::<f32>().1, [1.5 - 20.]);

    for (operand, expected) in [
        ("m.safetensors:h0.wieght", r#"the nearest are ["h.0.weight""#),
        ("m.safetensors", "add `:NAME`"),
        ("m.safetensors:scale", "F8_E8M0, which is not supported"),
        ("other.safetensors:x", "cannot read B from other.safetensors: "),
        ("a.npy:x", "leave out `:x`"),
    ] {
        folder.fails(&format!("matmul a.npy {operand} -o d.npy"), expected);
    }
}

#[test]
fn either_byte_order_and_every_version() {
    let folder = Folder::new();
    folder.npy("a.npy", ">f4", "(2, 2) F", &[1f32, 3., 2., 4.].map(f32::to_be_bytes));
    folder.npy("b.npy", ">i2", "(2,)", &[1i16, -300].map(i16::to_be_bytes));
    let old = folder.read("a.npy");
    for version in [2, 3] {
        folder
            .write("a.npy", [&old[..6], &[version, 0], &old[8..10], &[0, 0], &old[10..]].concat());
        folder.matmul("");
        assert_eq!(folder.d::<f64>().1, [-599., -1197.]);
    }
    folder.floats("a.npy", "(1L, 2L)", &[1., 2.]);
    folder.matmul("");
    assert_eq!(folder.d(), (vec![1], vec![-599f64]), "as Python 2 wrote it");
    folder.write("a.npy", [&old[..6], &[4, 0], &old[8..]].concat());
    folder.matmul_fails("", "its format is version 4.0");
}

#[test]
fn a_file_cut_anywhere_is_an_error() {
    let folder = with_model();
    for (name, tensor) in [("a.npy", ""), ("m.safetensors", ":narrow")] {
        let whole = folder.read(name);
        for (len, expected) in [
            (0, "is empty"),
            (3, "neither a .npy nor"),
            (30, "truncated"),
            (whole.len() - 2, "truncated: an array of shape (2,"),
        ] {
            folder.write("cut", &whole[..len]);
            folder.fails(&format!("matmul cut{tensor} a.npy -o d.npy"), expected);
        }
    }
}

#[test]
fn headers_are_not_believed() {
    let folder = with_model();
    for (dtype, shape, expected) in [
        ("<f4", "(1000000, 1000000)", "takes 4000000000000 bytes, and 4 are there"),
        ("<f4", "(4294967296, 4294967296, 2)", "no file can hold"),
        ("<f4", "(-1,)", "header is damaged"),
        ("|O", "(1,)", "Python objects"),
        ("<c32", "(1,)", "its dtype is <c32"),
        ("<U1", "(1,)", "its dtype is <U1"),
        ("<f3", "(1,)", "its dtype is unknown"),
        ("<f4", &("[".repeat(40) + &"]".repeat(40)), "opens 41 brackets"),
    ] {
        folder.npy("b.npy", dtype, shape, &[0u32]);
        folder.matmul_fails("", expected);
    }
    let model = |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let vast = r#"{"x":{"dtype":"U8","shape":[4000000000000],"data_offsets":[0,4000000000000]}}"#;
    for (bytes, expected) in [
        (&b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}"[..], "claims to be 4294967295 bytes"),
        (b"\x93NUMPY\x01\x00\x18\x00{'descr': [('x', '<f4')]", "it holds records"),
        (b"\xff\xff\xff\xff\xff\0\0\0{}", "claims to be 1099511627775 bytes"),
        (&model(vast), "takes 4000000000000 bytes, and 0 are there"),
        (&model("{}"), "it holds no tensors"),
        (b"PK\x03\x04", "unzip it"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ] {
        folder.write("b.npy", bytes);
        folder.matmul_fails("", expected);
    }
}

#[test]
fn the_output_may_be_an_input_and_a_failure_leaves_it_alone() {
    let folder = with_model();
    folder.floats("d.npy", "(2, 2)", &[1., 1., 0., 2.]);
    folder.succeeds("matmul d.npy d.npy --c d.npy -o d.npy");
    folder.fails("matmul d.npy d.npy --type i32 -o d.npy", "cannot be multiplied");
    assert_eq!(folder.d::<f32>().1, [2., 4., 0., 6.]);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 3);

    folder.fails("matmul a.npy a.npy -o missing/d.npy", "cannot write missing/d.npy");
    for name in [".", "new/"] {
        folder.fails(&format!("matmul a.npy a.npy -o {name}"), "is a folder");
    }
    for name in ["m.safetensors", "m.safetensors:h.0.weight", "arrays.NPZ"] {
        folder.fails(&format!("matmul a.npy a.npy -o {name}"), "should end in .npy");
    }
    let index = br#"{"metadata": {}, "weight_map": {"x": "m.safetensors"}}"#;
    for whole in [
        &folder.read("m.safetensors"),
        &b"PK\x03\x04"[..],
        b"GGUF\x03",
        b"\x89HDF\r\n\x1a\n",
        index,
    ] {
        folder.write("model.bin", whole);
        for command in ["matmul a.npy a.npy", "profile --m=1", "layout copies"] {
            folder.fails(&format!("{command} -o model.bin"), "holds other arrays");
        }
        assert_eq!(folder.read("model.bin"), whole);
    }
}

#[cfg(unix)]
#[test]
fn the_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = with_model();
    let [file, link] = ["d.npy", "link.npy"].map(|name| folder.0.path().join(name));
    folder.write("d.npy", "");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    folder.succeeds("matmul a.npy a.npy -o link.npy");
    assert_eq!(folder.d::<f32>().1, [101.]);
    assert_eq!(
        (link.is_symlink(), file.metadata().unwrap().permissions().mode() & 0o777),
        (true, 0o640)
    );

    fs::remove_file(&file).unwrap();
    folder.succeeds("matmul a.npy a.npy -o link.npy");
    assert!(link.is_symlink() && file.is_file());
    fs::remove_file(&file).unwrap();
    symlink("link.npy", &file).unwrap();
    folder.fails("matmul a.npy a.npy -o link.npy", "a loop of links");
}

#[test]
fn numpy_s_raw_bytes_are_read_as_the_type_that_is_named() {
    let folder = Folder::new();
    folder.floats("b.npy", "(2,)", &[1., 8.]);
    folder.npy("a.npy", "<V2", "(2,)", &[1.5, -2.].map(bf16::from_f32));
    folder.matmul("--type bf16");
    assert_eq!(folder.d::<f32>().1, [-14.5]);
    for flags in ["", "--type f16"] {
        folder.matmul_fails(flags, "name it with --type bf16");
    }
    for (dtype, ty, bytes) in [("<V1", "e4m3", [0x3cu8, 0xc0]), ("<f1", "e5m2", [0x3e, 0xc0])] {
        folder.npy("a.npy", dtype, "(2,)", &bytes);
        folder.matmul(&format!("--type {ty}"));
        assert_eq!(folder.d::<f32>().1, [-14.5]);
        folder.matmul_fails("", "--type e4m3 or --type e5m2");
    }
}
