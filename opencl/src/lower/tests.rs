//! What lowering promises: keys, argument sizes, bounded launches, refusals and streaming stores.

use super::posing::{CPU, check_against, dense, open, position, settings};
use super::{Request, lower, siblings, supports};
use crate::programs::Purpose;
use crate::{DeviceKind, Properties};
use libtensor_core::command::{
    Access, Border, Command, Interpolation, Operand, Pooling, Reduction, RowOp, Skeleton, Window,
};
use libtensor_core::elementwise::MUL;
use libtensor_core::expr::Step;
use libtensor_core::{DType, Layout, Shape, host};
use std::collections::{HashMap, HashSet};

fn devices() -> [Properties; 3] {
    let roomy = Properties {
        max_work_group: 1024,
        max_work_items: [1024; 3],
        local_memory_bytes: 48 << 10,
        address_bits: 64,
        ..Properties::default()
    };
    [
        Properties { address_bits: 64, ..Properties::default() },
        Properties { kind: DeviceKind::Cpu, vector_width: 8, compute_units: 4, ..roomy.clone() },
        Properties { dedicated_local_memory: true, compute_units: 100, ..roomy },
    ]
}

/// A command whose result, if it has one, is scaled by a constant.
fn command(skeleton: Skeleton, layouts: &[Layout], scale: f32) -> Command {
    let mut command = Command::new("test", skeleton, &host::NONE);
    for (k, layout) in layouts.iter().enumerate() {
        command.push(Operand::detached(*layout, if k == 0 { Access::Write } else { Access::Read })).unwrap();
    }
    if matches!(command.skeleton, Skeleton::Reduce(_) | Skeleton::Row(_)) {
        command.domain = Shape::new(layouts[1].shape()).unwrap();
        command.prologue.push(DType::F32, Step::Load(1)).unwrap();
    }
    let first = if command.skeleton == Skeleton::Map { Step::Load(1) } else { Step::Result };
    command.epilogue.push(DType::F32, first).unwrap();
    command.epilogue.push(DType::F32, Step::Constant(scale.to_bits())).unwrap();
    command.epilogue.apply(DType::F32, &MUL, &[0, 1]).unwrap();
    command
}

/// One command of each kind on an image of this shape, which may lie in memory in reverse order.
fn commands(shape @ [n, c, h, w]: [usize; 4], reversed: bool, offset_bytes: usize) -> Vec<Command> {
    let mut x = if reversed { dense(&[w, h, c, n]).permute(&[3, 2, 1, 0]).unwrap() } else { dense(&shape) };
    x.offset_bytes = offset_bytes;
    let (same, window) =
        (dense(&shape), Window { size: [3; 2], stride: [1; 2], dilation: [1; 2], padding: [1; 2] });
    let indices = Layout::contiguous(DType::I32, &shape).unwrap();
    let rows: [(Skeleton, &[Layout]); 9] = [
        (Skeleton::Map, &[same, x]),
        (Skeleton::Reduce(Reduction::Sum), &[dense(&[n, c]), x]),
        (Skeleton::Row(RowOp::LayerNorm(w as f32)), &[same, x]),
        (Skeleton::Gather(2), &[same, x, indices]),
        (Skeleton::Pad([0, 0, 0, n, 0, 0], Border::Constant(c as u32)), &[dense(&[n, c, h, w + n]), x]),
        (Skeleton::Resize(Interpolation::Bilinear), &[dense(&[n, c, w, h]), x]),
        (Skeleton::Pool(window, Pooling::Max), &[same, x]),
        (Skeleton::Conv2d(window, c as u32), &[same, x, dense(&[c, 1, 3, 3])]),
        (Skeleton::Matmul, &[dense(&[n, c, h, h]), x, x.transpose(2, 3).unwrap()]),
    ];
    rows.into_iter().map(|(skeleton, layouts)| command(skeleton, layouts, h as f32)).collect()
}

const SHAPES: [[usize; 4]; 5] =
    [[1, 2, 1, 1], [2, 3, 4, 64], [1, 64, 56, 56], [1, 2, 2, 100_000], [3, 5, 757, 3]];

/// The key and source of each launch.
fn programs(command: &Command, properties: &Properties, recorded: bool, variant: u32) -> Vec<(u64, String)> {
    let mut found = Vec::new();
    let request = Request { command, properties, recorded, variant, group_limit: usize::MAX };
    let outcome = lower(
        &request,
        Some(&mut |dispatch| {
            assert!(dispatch.buffers.len() * 8 + dispatch.bytes.len() <= properties.max_parameter_bytes);
            assert!(dispatch.local <= properties.max_work_group);
            found.push((dispatch.key, dispatch.source()));
            Ok(())
        }),
    );
    outcome.unwrap();
    found
}

#[test]
fn a_key_stands_for_one_source() {
    for properties in devices() {
        let mut sources = HashMap::new();
        for (shape, turn) in SHAPES.into_iter().flat_map(|shape| (0..8).map(move |turn| (shape, turn))) {
            for command in commands(shape, turn & 1 != 0, turn & 4) {
                for (key, source) in programs(&command, &properties, turn & 2 != 0, 0) {
                    assert!(*sources.entry(key).or_insert_with(|| source.clone()) == source, "{command:?}");
                }
            }
        }
    }
}

#[test]
fn an_eager_command_of_a_new_shape_needs_no_new_program() {
    for properties in devices() {
        let properties = Properties { max_parameter_bytes: 1024, ..properties };
        let mut built = HashSet::new();
        for first in commands(SHAPES[0], false, 0) {
            let all =
                (0..=siblings(&first, &properties)).flat_map(|v| programs(&first, &properties, false, v));
            built.extend(all.map(|(key, _)| key));
        }
        for (turn, shape) in SHAPES.into_iter().cycle().take(10).enumerate() {
            for command in commands(shape, turn % 2 == 1, 4 * turn) {
                let needed = programs(&command, &properties, false, 0);
                assert!(needed.iter().all(|(key, _)| built.contains(key)), "{command:?}");
            }
        }
    }
}

#[test]
fn recorded_commands_that_differ_in_offsets_share_programs() {
    let [here, there] = [64, 1 << 20].map(|offset_bytes| commands(SHAPES[1], false, offset_bytes));
    for properties in devices() {
        for (here, there) in here.iter().zip(&there) {
            assert!(
                programs(here, &properties, true, 0) == programs(there, &properties, true, 0),
                "{here:?}"
            );
        }
    }
}

#[test]
fn a_large_op_is_cut_into_launches_that_follow_each_other() {
    let properties = Properties {
        unified_memory: true,
        max_work_group: 64,
        max_work_items: [64; 3],
        ..Properties::default()
    };
    let layout = Layout::contiguous(DType::F32, &[1 << 28]).unwrap();
    let command = &command(Skeleton::Map, &[layout; 2], 1.0);
    let request = Request { command, properties: &properties, recorded: false, variant: 0, group_limit: 64 };
    let (mut groups, mut launches) = (0, 0);
    let outcome = lower(
        &request,
        Some(&mut |dispatch| {
            assert_eq!(dispatch.bytes[..4], u32::to_ne_bytes(groups));
            groups += (dispatch.global / dispatch.local) as u32;
            launches += 1;
            Ok(())
        }),
    );
    outcome.unwrap();
    assert_eq!(groups * 64 * 4, 1 << 28);
    assert!(launches >= 16, "{launches}");
}

#[test]
fn results_larger_than_a_cpus_cache_stream_and_are_right() {
    let mut device = open(CPU);
    device.state().properties.cache_bytes = 1024;
    let doubled = |command: &Command, data: &[Vec<f32>], at: &[usize]| {
        2.0 * f64::from(data[1][position(&command.operands[1].layout, at)])
    };
    let turned = |rows, columns| dense(&[columns, rows]).transpose(0, 1).unwrap();
    for (x, purpose) in [
        (dense(&[757]), Purpose::Eager),
        (turned(3, 160), Purpose::Eager),
        (turned(1041, 144), Purpose::Recorded),
    ] {
        let command = command(Skeleton::Map, &[dense(x.shape()), x], 2.0);
        assert_eq!(settings(&command, device.properties(), 0, &["STREAMS"]), [1]);
        check_against(&mut device, &command, purpose, 0, doubled);
    }
    let ragged = command(Skeleton::Map, &[dense(&[40, 50]), turned(40, 50)], 2.0);
    assert_eq!(settings(&ragged, device.properties(), 0, &["STREAMS"]), [0], "rows are not whole lines");
}

#[test]
#[cfg(target_pointer_width = "64")]
fn views_past_32_bit_indices_are_refused() {
    let view =
        |size, stride, offset_bytes| Layout::strided(DType::F32, &[size], &[stride], offset_bytes).unwrap();
    let fits =
        |x: Layout| supports(&command(Skeleton::Map, &[view(x.len(), 1, 0), x], 1.0), &Properties::default());
    assert!(fits(view(1 << 30, 1, 1 << 30)));
    for x in [view(1 << 31, 0, 0), view(2, 1 << 31, 0), view(2, 1, 1 << 33), view(2, -(1 << 32), 1 << 34)] {
        assert!(!fits(x), "{x:?}");
    }
}
