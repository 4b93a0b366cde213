//! Each attention kernel, on the test profiles of the devices that would run it.

use crate::lower::test_profiles::{
    ADRENO, CPU, DISCRETE, INTEGRATED, MALI, check_against, dense, open, position, settings,
};
use crate::lower::{Request, Variant, lower};
use crate::programs::Purpose;
use libtensor_core::command::{Access, Attention, Command, OpKind, Operand};
use libtensor_core::expr::Step;
use libtensor_core::{DType, host};

/// The sizes are the heads, those of keys, the queries, the keys, the depth and the columns.
fn command(
    [heads, shared, queries, keys, depth, columns]: [usize; 6],
    causal: bool,
    masked: bool,
) -> Command {
    let kind = OpKind::Attention(Attention { scale: 2.0, causal, masked });
    let mut command = Command::new("test", kind, &host::NONE);
    command.push(Operand::detached(dense(&[heads, queries, columns]), Access::Write)).unwrap();
    let shapes =
        [[heads, queries, depth], [shared, keys, depth], [shared, keys, columns], [heads, queries, keys]];
    for shape in &shapes[..command.kind.inputs()] {
        command.push(Operand::detached(dense(shape), Access::Read)).unwrap();
    }
    command.epilogue.push(DType::F32, Step::Result).unwrap();
    command
}

fn attended(command: &Command, data: &[Vec<f32>], at: &[usize]) -> f64 {
    let (OpKind::Attention(options), &[head, query, column]) = (&command.kind, at) else { panic!() };
    let layout = |operand: usize| &command.operands[operand].layout;
    let get = |operand: usize, at: [usize; 3]| f64::from(data[operand][position(layout(operand), &at)]);
    let (&[heads, queries, depth], &[shared, keys, _]) = (layout(1).shape(), layout(2).shape()) else {
        panic!()
    };
    let (own, mut sum, mut total) = (head / (heads / shared), 0.0, 0.0);
    for key in (0..keys).filter(|key| !options.causal || key + queries <= query + keys) {
        let dot: f64 = (0..depth).map(|d| get(1, [head, query, d]) * get(2, [own, key, d])).sum();
        let weight = (2.0 * dot + if options.masked { get(4, [head, query, key]) } else { 0.0 }).exp();
        (sum, total) = (sum + weight * get(3, [own, key, column]), total + weight);
    }
    if total == 0.0 { 0.0 } else { sum / total }
}

#[test]
fn each_kernel_is_right_at_the_edges_of_its_tiles_and_in_parts() {
    let shapes = [
        [2, 1, 35, 70, 5, 7],
        [3, 1, 1, 1100, 6, 5],
        [1, 1, 9, 4, 261, 3],
        [1, 1, 3, 5, 2, 261],
        [1, 1, 2, 0, 3, 2],
    ];
    for (profile, variant) in [
        (CPU, Variant::Tiling(0)),
        (CPU, Variant::Tiling(1)),
        (DISCRETE, Variant::Tiling(0)),
        (INTEGRATED, Variant::Tiling(1)),
        (MALI, Variant::Default),
        (MALI, Variant::WithoutLocalMemory),
    ] {
        let mut device = open(profile);
        for (sizes, causal) in shapes.into_iter().flat_map(|sizes| [(sizes, false), (sizes, true)]) {
            check_against(&mut device, &command(sizes, causal, true), Purpose::Eager, variant, attended);
        }
        let parts = settings(&command(shapes[1], false, true), device.properties(), variant, &["PARTS"]);
        assert!(parts[0] > 1, "{variant:?}");
    }
}

#[test]
fn scratch_is_far_less_than_the_scores() {
    let command = command([6, 6, 1500, 1500, 64, 64], false, false);
    let large = [CPU, DISCRETE, INTEGRATED].into_iter().flat_map(|profile| [(profile, 4), (profile, 132)]);
    for (profile, compute_units) in large.chain([(MALI, 4), (ADRENO, 3)]) {
        let mut properties = crate::Properties::default();
        profile(&mut properties);
        properties.compute_units = compute_units;
        let needs = lower(&Request::new(&command, &properties, true, Variant::Default), None).unwrap();
        assert!(needs.scratch_bytes < 6 * 1500 * 1500, "{needs:?}");
    }
}
