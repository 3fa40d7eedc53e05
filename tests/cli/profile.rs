//! `warptile profile`. Nothing here depends on how long anything takes.

use std::collections::HashMap;

use crate::Folder;

/// For each row of `out.csv`, its cells in these columns, joined by spaces.
fn cells(folder: &Folder, columns: &str) -> Vec<String> {
    let bytes = folder.read("out.csv");
    let pick = |row: csv::Result<HashMap<String, String>>| {
        let row = row.unwrap();
        columns.split(' ').map(|column| &row[column][..]).collect::<Vec<_>>().join(" ")
    };
    csv::Reader::from_reader(&bytes[..]).deserialize().map(pick).collect()
}

#[test]
fn the_table_has_cutlass_s_columns_and_formulas() {
    let folder = Folder::new();
    let printed =
        folder.succeeds("profile --m=30 --n=20 --k=10 --batch_count=2 --A=f16:n --output=out.csv");
    let problem = "--m=30 --n=20 --k=10 --batch_count=2 --A=f16:column --B=f16:column --C=f16:row";
    for expected in ["cpu 0: ", problem, "cpu_", " passed ", " TFLOP/s"] {
        assert!(printed.out.contains(expected), "{expected:?} is not in: {}", printed.out);
    }
    assert!(folder.read("out.csv").starts_with(b"class,Problem,Provider,Operation,Disposition,"));
    assert_eq!(
        cells(&folder, "Provider Disposition Status A accum batch_count Bytes Flops"),
        ["warptile passed success f16:column f32 2 6800 26400"]
    );
    let number = |column| cells(&folder, column)[0].parse::<f64>().unwrap();
    let rate = 26400.0 / number("Runtime") / 1e6;
    assert!((rate - number("GFLOPs")).abs() <= 1e-3 + rate / 100.0);
}

#[test]
fn lists_make_every_valid_combination_with_m_fastest() {
    let folder = Folder::new();
    folder.succeeds("profile --m=1,2 --n=3 --k=4 --A=u8,f32 --B=s8:row,f32 --output=out.csv");
    let expected = [
        "1 1 u8:row i8:row i32:row",
        "2 2 u8:row i8:row i32:row",
        "3 1 f32:row f32:column f32:row",
        "4 2 f32:row f32:column f32:row",
    ];
    assert_eq!(cells(&folder, "Problem m A B C"), expected);
}

#[test]
fn a_kernel_that_cannot_run_does_not_stop_the_others() {
    let folder = Folder::new();
    let flags = "profile --m=8 --n=8 --k=8 --precision=tf32 --output=out.csv --kernels";
    folder.succeeds(&format!("{flags}=sm80_128x256x32_64x64_3,cpu,all"));
    assert_eq!(cells(&folder, "Disposition accum"), ["not_supported tf32", "passed tf32"]);
    assert_eq!(cells(&folder, "Operation Runtime")[0], "sm80_128x256x32_64x64_3 ");
    folder.fails(&format!("{flags}=sm80_128x256x32_64x64_3"), "nothing that was asked for");
    folder.fails(&format!("{flags}=cpu,warp"), "this device has [cpu_");
}

#[test]
fn bad_flags_are_named() {
    let folder = Folder::new();
    let many = vec!["1"; 50].join(",");
    for (flags, expected) in [
        ("--m=0", "\"0\" is not a size"),
        ("--A=f16:diagonal", "not a layout"),
        ("--A=f16 --B=f32", "A is f16 but B is f32"),
        (
            "--providers=cublas",
            if cfg!(feature = "cuda") { "needs an NVIDIA card" } else { "`cuda`" },
        ),
        ("--output=missing/out.csv", "cannot write missing/out.csv"),
        ("--m=2000000000 --n=2000000000 --k=2000000000", "2 of 2 results failed"),
        (&format!("--m={many} --n={many} --k={many}"), "125000 problems"),
    ] {
        folder.fails(&format!("profile {flags}"), expected);
    }
}

#[test]
fn shapes_are_read_as_people_save_them() {
    let folder = Folder::new();
    let utf16: Vec<u8> =
        "\u{feff}m\tn\tk\r\n2\t3\t4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in
        ["\u{feff}My shapes, v2\r\n;;\r\n\r\n K ;N;\"M\"\r\n4.0;3;2\r\n;;\r\n".as_bytes(), &utf16]
    {
        folder.write("shapes.csv", text);
        folder.succeeds("profile --shapes shapes.csv --A=f32:column --output=out.csv");
        assert_eq!(cells(&folder, "m n k batch_count A"), ["2 3 4 1 f32:column"]);
    }
    folder.write("shapes.csv", "class,m,n,k,batch,a,b\n\"=SUM(1,2)\",2,3,4,5,Column,row\n");
    folder.succeeds("profile --shapes shapes.csv --A=bf16:row,bf16:column --output=out.csv");
    assert_eq!(cells(&folder, "class batch_count A B"), ["'=SUM(1,2) 5 bf16:column bf16:row"]);
}

#[test]
fn a_bad_shape_is_named_by_its_line() {
    let folder = Folder::new();
    for (text, expected) in [
        ("title\r\nm,n,k\r\n1,2,3\r\n\r\n\r\n1,x,3\r\n", "line 6: column n: \"x\" is not a size"),
        ("m;n;k\n4.096;1;1", "line 2: column m: \"4.096\""),
        ("m,n,k\n4,096,1,1", "line 2: it has 4 cells"),
        ("m,n,k\n1,2", "line 2: column k is empty"),
        ("m,n,k,M\n1,2,3,4", "line 1: 2 columns are called m"),
        ("m,n,k\n", "no shape follows"),
        ("1,2,3\n", "no line names the columns"),
    ] {
        folder.write("shapes.csv", text);
        folder.fails("profile --shapes shapes.csv", expected);
    }
}
