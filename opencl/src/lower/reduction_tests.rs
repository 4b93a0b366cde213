//! Work-group reductions of every size, through local memory and through subgroups.

use super::Variant;
use super::test_profiles::{ADRENO, MALI, check_against, dense, open, position, settings};
use crate::OpenCl;
use crate::programs::Purpose;
use libtensor_core::command::{Access, Command, OpKind, Operand, Reduction, RowOp};
use libtensor_core::expr::Step;
use libtensor_core::{DType, Shape, host};
use std::collections::BTreeSet;

const ROWS: usize = 5;

/// An op on each row of a matrix.
fn command(kind: &OpKind, length: usize) -> Command {
    let (mut command, x) = (Command::new("test", kind.clone(), &host::NONE), dense(&[ROWS, length]));
    let layouts = match kind {
        OpKind::Matmul(_) => vec![dense(&[ROWS, 1]), x, dense(&[length, 1])],
        OpKind::Reduce(_) => vec![dense(&[ROWS]), x],
        _ => vec![x, x],
    };
    for (k, layout) in layouts.into_iter().enumerate() {
        command.push(Operand::detached(layout, if k == 0 { Access::Write } else { Access::Read })).unwrap();
    }
    if !matches!(kind, OpKind::Matmul(_)) {
        command.domain = Shape::new(x.shape()).unwrap();
        command.prologue.push(DType::F32, Step::Load(1)).unwrap();
    }
    command.epilogue.push(DType::F32, Step::Result).unwrap();
    command
}

fn expected(command: &Command, data: &[Vec<f32>], at: &[usize]) -> f64 {
    let x = &command.operands[1].layout;
    let row: Vec<f64> = (0..x.shape()[1]).map(|k| data[1][position(x, &[at[0], k])].into()).collect();
    let mean = |term: &dyn Fn(f64) -> f64| row.iter().map(|&x| term(x)).sum::<f64>() / row.len() as f64;
    match command.kind {
        OpKind::Matmul(_) => row.iter().zip(&data[2]).map(|(&a, &b)| a * f64::from(b)).sum(),
        OpKind::Reduce(Reduction::Sum) => row.iter().sum(),
        OpKind::Reduce(_) => row.iter().copied().fold(f64::INFINITY, f64::min),
        OpKind::Row(RowOp::LogSoftmax) => row[at[1]] - (mean(&f64::exp) * row.len() as f64).ln(),
        _ => {
            let centre = mean(&|x| x);
            (row[at[1]] - centre) / (mean(&|x| (x - centre).powi(2)) + 0.125).sqrt()
        }
    }
}

fn check_every_size(device: &mut OpenCl, subgroups: bool) {
    for kind in [
        OpKind::Matmul(None),
        OpKind::Reduce(Reduction::Sum),
        OpKind::Reduce(Reduction::Min),
        OpKind::Row(RowOp::LogSoftmax),
        OpKind::Row(RowOp::LayerNorm(0.125)),
    ] {
        let mut sizes = BTreeSet::new();
        for length in [7, 16, 29, 64, 125, 256, 509, 1024, 70_001] {
            // A row's oracle takes the square of its length.
            let command =
                command(&kind, if matches!(kind, OpKind::Row(_)) { length.min(1500) } else { length });
            let found = settings(&command, device.properties(), Variant::Default, &["SUBGROUPS", "REDUCERS"]);
            assert_eq!(found[0], usize::from(subgroups), "{command:?}");
            sizes.insert(found[1]);
            check_against(device, &command, Purpose::Eager, Variant::Default, expected);
        }
        assert!([4, 8, 16, 32].iter().all(|size| sizes.contains(size)), "{kind:?} has {sizes:?} reducers");
    }
}

#[test]
fn reductions_through_ordinary_local_memory_are_right() {
    check_every_size(&mut open(MALI), false);
}

#[test]
#[ignore = "PoCL has no subgroups; `make test-extensions` runs it on Mesa, where they have 4 to 16 lanes"]
fn reductions_through_subgroups_are_right() {
    let as_adreno_with_its_own_subgroups = |device: &mut crate::Properties| {
        let subgroups = device.subgroups;
        ADRENO(device);
        device.subgroups = subgroups;
    };
    check_every_size(&mut open(as_adreno_with_its_own_subgroups), true);
}
