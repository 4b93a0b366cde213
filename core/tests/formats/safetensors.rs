//! Reading safetensors.

use crate::oracle::{bytes_of, verdicts, with_engine};
use crate::{assert_fails, file_of};
use fastrand::Rng;
use libtensor_core::Status;
use libtensor_core::command::Access;
use libtensor_core::formats::{FileId, MAX_ENTRIES};

const PAIR: &str = r#"{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;

fn open(bytes: &[u8]) -> libtensor_core::Result<FileId> {
    with_engine(bytes, |engine, bytes| engine.open_file(bytes))
}

/// A valid header in any of its spellings, and the size of its data.
fn generate(rng: &mut Rng) -> (String, usize) {
    const TYPES: [(&str, usize); 9] = [
        ("BOOL", 1),
        ("U8", 1),
        ("F8_E4M3", 1),
        ("BF16", 2),
        ("I16", 2),
        ("F32", 4),
        ("U64", 8),
        ("F64", 8),
        ("C64", 8),
    ];
    const NAMES: [&str; 6] =
        ["", "layer.0.weight", r#"q\"b\\s\/\n"#, "权重😀", r"\ud83d\ude00\u00e9", r"nul\u0000"];
    const EXTRAS: [&str; 3] = [r#""x":[{"a":[],"b":{}},-1.5e3,null]"#, r#""y":true"#, r#""z":"\t""#];
    let (mut members, mut end) = (Vec::new(), 0);
    for name in rng.choose_multiple(NAMES, 4).split_off(rng.usize(..=4)) {
        let (dtype, width) = TYPES[rng.usize(..TYPES.len())];
        let shape: Vec<usize> = (0..rng.usize(..8)).map(|_| [0, 1, 1, 1, 2, 2, 3][rng.usize(..7)]).collect();
        let start = end;
        end += width * shape.iter().product::<usize>();
        let mut fields = vec![
            format!(r#""{}":"{dtype}""#, if rng.u8(..8) == 0 { r"d\u0074ype" } else { "dtype" }),
            format!(r#""shape" : {shape:?}"#),
            format!(r#""data_offsets":[{start},{end}]"#),
        ];
        fields.extend(EXTRAS.get(rng.usize(..12)).map(|extra| extra.to_string()));
        rng.shuffle(&mut fields);
        members.push(format!("\"{name}\":{{{}}}", fields.join([",", " ,\n\t"][rng.usize(..2)])));
    }
    let metadata = ["null", "{}", r#"{"format":"pt","k\u00e9y":"a \"b\""}"#].get(rng.usize(..5));
    members.extend(metadata.map(|value| format!(r#""__metadata__":{value}"#)));
    rng.shuffle(&mut members);
    (format!("{}{{{}}}{}", " ".repeat(rng.usize(..3)), members.join(","), " ".repeat(rng.usize(..8))), end)
}

#[test]
fn verdicts_and_contents_are_those_of_the_crate() {
    const ALPHABET: &[u8] = b"{}[]\",:\\ \n0123456789-.eEunlFU_\x00\xff\xc3";
    let (mut rng, mut tally) = (Rng::with_seed(1), [0; 2]);
    for _ in 0..3000 {
        let (header, size) = generate(&mut rng);
        let data: Vec<u8> = (0..=size).map(|_| rng.u8(..)).collect();
        assert_eq!(verdicts(&file_of(&header, &data[..size])), Some((true, true)), "{header}");
        for _ in 0..8 {
            let (mut damaged, mut size) = (header.clone().into_bytes(), size);
            let (at, byte) = (rng.usize(..damaged.len()), ALPHABET[rng.usize(..ALPHABET.len())]);
            match rng.u8(..10) {
                0..4 => damaged[at] = byte,
                4..6 => damaged.insert(at, byte),
                6..8 => drop(damaged.remove(at)),
                8 => damaged.truncate(at),
                _ => size = rng.usize(size.saturating_sub(2)..=size + 1),
            }
            if let Some((ours, theirs)) = verdicts(&file_of(&damaged, &data[..size])) {
                assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(&damaged));
                tally[usize::from(ours)] += 1;
            }
        }
    }
    assert!(tally.iter().all(|&count| count > 2000), "{tally:?}");
}

#[test]
fn each_fault_of_a_header_is_named() {
    let deep = format!(r#""x":{}{},"dtype""#, "[".repeat(33), "]".repeat(33));
    let second = |name: &str, offsets: &str| {
        format!(r#"}},"{name}":{{"dtype":"U8","shape":[0],"data_offsets":{offsets}}}}}"#)
    };
    for (from, to, status, words) in [
        ("[2]", "[3]", Status::Format, r#"offsets [0,8] disagree with the 12 bytes that the shape of "w""#),
        ("[0,8]", "[8,0]", Status::Format, "disagree"),
        ("[0,8]", "[4,12]", Status::Format, "leave a gap at byte 0"),
        ("[2]", "[4294967296,4294967296]", Status::Format, "overflows"),
        ("[2]", "[4611686018427387906]", Status::Format, "overflows"),
        ("[2]", "[0,99999999999999999999]", Status::Format, "overflows"),
        ("[2]", "[-2]", Status::Format, "expected a whole number"),
        ("[2]", "[2.0]", Status::Format, "expected a whole number"),
        ("F32", "float", Status::Format, r#"unknown dtype "float""#),
        (r#""shape":[2],"#, "", Status::Format, r#"needs one "shape""#),
        (r#""w""#, r#""\ud83d""#, Status::Format, "expected a JSON string"),
        (r#""dtype""#, &deep, Status::Limit, "nests deeper than the limit of 32"),
        ("}}", &second(r"\u0077", "[8,8]"), Status::Format, "comes twice"),
        ("}}", &second("v", "[4,4]"), Status::Format, "overlap"),
        ("}}", r#"},"__metadata__":{"k":1}}"#, Status::Format, "expected \""),
    ] {
        assert_fails(open(&file_of(PAIR.replace(from, to), &[0; 8])), status, words);
    }
    assert_fails(open(&file_of(PAIR, &[0; 9])), Status::Format, "1 stray bytes");
    assert_fails(
        open(b"\x01\xe1\xf5\x05\0\0\0\0{"),
        Status::Limit,
        "100000001 bytes; the limit is 100000000",
    );
}

#[test]
fn a_size_that_wraps_on_32_bits_is_refused_at_any_width() {
    for shape in ["[1073741826]", "[4294967298]", "[2,65536,65536]"] {
        assert_fails(
            open(&file_of(PAIR.replace("[2]", shape), &[0; 8])),
            Status::Format,
            "the shape of \"w\"",
        );
    }
}

#[test]
fn a_file_cut_anywhere_says_so() {
    let whole = file_of(format!("{PAIR:60}"), &[7; 8]);
    assert_fails(open(&[]), Status::Format, "empty");
    (2..whole.len()).for_each(|len| assert_fails(open(&whole[..len]), Status::Format, "cut off"));
}

#[test]
fn the_number_of_entries_has_a_limit() {
    let header = format!(r#"{{"__metadata__":{{{}"":""}}}}"#, r#""":"","#.repeat(MAX_ENTRIES));
    assert_fails(open(&file_of(header, &[])), Status::Limit, "limit of 1000000");
}

#[test]
fn aligned_data_is_used_in_place_and_all_of_it_is_constant() {
    let values = [1, 2, 3, 4, 5, 6, 7, 8];
    for padding in 0..8 {
        let bytes = file_of(format!("{}{PAIR}", " ".repeat(padding)), &values);
        with_engine(&bytes, |engine, bytes| {
            let file = engine.open_safetensors(bytes).unwrap();
            let tensor = engine.load_named(file, "w", None).unwrap();
            engine.close_file(file).unwrap();
            assert_eq!(bytes_of(engine, tensor), values);
            assert_fails(engine.write(tensor, &values), Status::ReadOnly, "");
            let data = bytes[bytes.len() - 8..].as_ptr();
            assert_eq!(
                engine.map(tensor, Access::Read).unwrap().as_ptr().cast_const() == data,
                data.addr() % 4 == 0
            );
        });
    }
}

#[test]
fn an_entry_that_cannot_load_leaves_the_others_alone() {
    let header = r#"{"f8":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[0,1]},
        "deep":{"dtype":"U8","shape":[1,1,1,1,1,1,1],"data_offsets":[1,2]},
        "fine":{"dtype":"U8","shape":[1,2],"data_offsets":[2,4]}}"#;
    with_engine(&file_of(header, &[1, 2, 3, 4]), |engine, bytes| {
        let file = engine.open_file(bytes).unwrap();
        assert_fails(engine.load_named(file, "f8", None), Status::DType, "\"f8\" has dtype F8_E5M2");
        assert_fails(engine.load_named(file, "deep", None), Status::Shape, "\"deep\" has rank 7");
        assert_fails(engine.load_named(file, "fin", None), Status::NotFound, "no tensor \"fin\"");
        assert_fails(
            engine.load_named(file, "fine", Some(&[2, 1])),
            Status::Shape,
            "[2,1] but found [1,2] for \"fine\"",
        );
        assert_fails(engine.load_row(file, 3, None, None), Status::Argument, "no row 3");
        let tensor = engine.load_named(file, "fine", Some(&[1, 2])).unwrap();
        assert_eq!(bytes_of(engine, tensor), [3, 4]);
        assert_fails(engine.close_file(FileId(tensor.0)), Status::Handle, "not a file handle");
        engine.close_file(file).unwrap();
        assert_fails(engine.load_named(file, "fine", None), Status::Handle, "stale");
    });
}
