//! Layout arithmetic against the list of every element's place.

use crate::support::{Random, assert_fails, places};
use libtensor_core::{DType, Layout, Result, Status};
use std::collections::HashSet;

fn random_view(random: &mut Random) -> Layout {
    let whole =
        Layout::contiguous(DType::I16, random.pick(&[&[4, 6, 4][..], &[8, 12], &[2, 2, 6, 4]])).unwrap();
    let shape: Vec<_> = whole
        .shape()
        .iter()
        .map(|&size| if random.one_in(2) { size } else { 1 + random.below(size) })
        .collect();
    let view = random.window(&whole, &shape);
    view.transpose(random.below(shape.len()) as isize, random.below(shape.len()) as isize).unwrap()
}

/// Whether some strides give `shape` these places.
fn is_affine(places: &[usize], shape: &[usize]) -> bool {
    let packed = Layout::contiguous(DType::U8, shape).unwrap();
    let step = |(size, at): (usize, isize)| {
        if size > 1 { places[at as usize] as isize - places[0] as isize } else { 0 }
    };
    let strides: Vec<_> = packed.axes().map(step).collect();
    crate::support::places(&Layout::strided(DType::U8, shape, &strides, places[0]).unwrap()) == places
}

#[test]
fn a_reshape_succeeds_exactly_when_strides_can_express_it() {
    let random = &mut Random(2);
    for _ in 0..20_000 {
        let view = random_view(random);
        let (mut shape, mut left) = (Vec::new(), view.len());
        for _ in 0..random.below(4) {
            let size = random.pick(&(1..=left).filter(|size| left % size == 0).collect::<Vec<_>>());
            shape.push(size);
            left /= size;
        }
        shape.push(left);
        match view.reshape(&shape) {
            Ok(new) => assert_eq!((new.shape(), places(&new)), (&shape[..], places(&view))),
            Err(_) => assert!(!is_affine(&places(&view), &shape), "{view:?} as {shape:?}"),
        }
    }
}

#[test]
fn spans_and_runs_agree_with_the_places() {
    let random = &mut Random(3);
    for _ in 0..20_000 {
        let a = random_view(random);
        let expected = places(&a);
        assert_eq!(a.span(), expected.iter().min().unwrap() * 2..expected.iter().max().unwrap() * 2 + 2);
        assert_eq!(a.is_dense(), a.span().len() == expected.len() * 2);
        let visited = Vec::from_iter(a.runs().flat_map(|run| run.start / 2..run.end / 2));
        assert_eq!(visited, expected);
    }
}

/// Any strides and type within 256 bytes, or a slice of a slice of a matrix.
fn any_view(random: &mut Random) -> Layout {
    if random.one_in(2) {
        return random_view(random);
    }
    loop {
        let (dtype, rank) = (random.pick(&[DType::U8, DType::I16, DType::F32, DType::F64]), random.below(4));
        let shape: Vec<_> = (0..rank).map(|_| 1 + random.below(4)).collect();
        let strides: Vec<_> = (0..rank).map(|_| random.below(41) as isize - 20).collect();
        let view = Layout::strided(dtype, &shape, &strides, random.below(24) * dtype.size_bytes()).unwrap();
        if view.check(256).is_ok() {
            return view;
        }
    }
}

#[test]
fn views_are_apart_exactly_when_they_share_no_byte() {
    let bytes = |view: &Layout| -> HashSet<_> {
        let width = view.dtype.size_bytes();
        places(view).into_iter().flat_map(|place| place * width..(place + 1) * width).collect()
    };
    let (random, mut interleaved) = (&mut Random(5), 0);
    for _ in 0..30_000 {
        let (a, b) = (any_view(random), any_view(random));
        let apart = bytes(&a).is_disjoint(&bytes(&b));
        assert_eq!(a.is_apart_from(&b), apart, "{a:?} {b:?}");
        interleaved += usize::from(apart && a.span().start < b.span().end && b.span().start < a.span().end);
    }
    assert!(interleaved > 3000, "{interleaved}");
}

#[test]
fn large_views_and_views_of_blocks_are_told_apart() -> Result<()> {
    let every_other = Layout::contiguous(DType::F32, &[2, 5, 8])?.slice(1, 0, 5, 2)?;
    assert!(every_other.slice(2, 0, 4, 1)?.is_apart_from(&every_other.slice(2, 4, 8, 1)?));
    let tall = Layout::contiguous(DType::F32, &[1 << 20, 3])?;
    let rows = |start, step| tall.slice(0, start, isize::MAX, step);
    assert!(rows(0, 2)?.is_apart_from(&rows(1, 4)?) && rows(0, 4)?.is_apart_from(&rows(1, 6)?));
    assert!(!rows(0, 4)?.is_apart_from(&rows(2, 6)?));
    let blocks = Layout::contiguous(DType::Q8_0, &[4, 96])?;
    assert!(blocks.slice(1, 0, 64, 1)?.is_apart_from(&blocks.slice(1, 64, 96, 1)?));
    assert!(!blocks.slice(1, 0, 64, 1)?.is_apart_from(&blocks.slice(1, 32, 96, 1)?));
    Ok(())
}

/// The expected indices are those of Python's `list(range(5))[start:stop:step]`.
#[test]
fn slices_follow_python() {
    let line = Layout::contiguous(DType::U8, &[5]).unwrap();
    let cases: [(isize, isize, isize, &[usize]); 8] = [
        (1, 4, 2, &[1, 3]),
        (-2, 99, 1, &[3, 4]),
        (-99, 2, 1, &[0, 1]),
        (isize::MAX, isize::MIN, -2, &[4, 2, 0]),
        (3, 0, -1, &[3, 2, 1]),
        (3, 1, 1, &[]),
        (0, 5, isize::MAX, &[0]),
        (4, -99, isize::MIN, &[4]),
    ];
    for (start, stop, step, expected) in cases {
        assert_eq!(places(&line.slice(0, start, stop, step).unwrap()), expected);
    }
}

#[test]
fn extreme_layouts_are_refused() {
    assert_fails(Layout::contiguous(DType::F32, &[usize::MAX / 4, 2]), Status::Shape, "too large");
    assert_fails(Layout::contiguous(DType::F32, &[0, usize::MAX, 2]), Status::Shape, "too large");
    let check = |shape: &[usize], strides: &[isize], offset| {
        Layout::strided(DType::F32, shape, strides, offset)?.check(64)
    };
    assert_fails(check(&[2], &[isize::MIN], 0), Status::Shape, "too large");
    assert_fails(check(&[2], &[-1], 0), Status::Argument, "outside");
    assert_fails(check(&[2], &[1], 60), Status::Argument, "outside");
    assert_fails(check(&[1], &[1], usize::MAX - 3), Status::Argument, "outside");
    assert_fails(check(&[1], &[1], 2), Status::Argument, "not aligned");
    check(&[16], &[-1], 60).unwrap();
}

#[test]
fn a_view_may_not_cut_a_block() {
    let blocks = Layout::contiguous(DType::Q8_0, &[2, 64]).unwrap();
    assert_eq!(blocks.slice(1, 32, 64, 1).unwrap().span(), 34..136);
    blocks.transpose(0, 1).unwrap().flip(1).unwrap().check(136).unwrap();
    for cut in [
        blocks.slice(1, 16, 48, 1),
        blocks.slice(1, 0, 16, 1),
        blocks.slice(1, 0, 64, 2),
        blocks.flip(1),
        blocks.select(1, 0),
    ] {
        assert_fails(cut.and_then(|view| view.check(136)), Status::Shape, "cut a q8_0 block");
    }
}
