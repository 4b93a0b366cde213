//! What lowering promises: keys, argument sizes, bounded launches, refusals and non-temporal stores.

use super::test_profiles::{CPU, check_against, dense, launches, launches_of, open, position, settings};
use super::{Occasion, Request, Variant, lower, supports, variants};
use crate::family::Family;
use crate::programs::Purpose;
use crate::{DeviceKind, Properties};
use libtensor_core::backend::Backend;
use libtensor_core::command::{
    Access, Algorithms, Attention, Border, Command, OpKind, Operand, Pooling, Reduction, RowOp, Upsampling,
    Window,
};
use libtensor_core::elementwise::MUL;
use libtensor_core::expr::Step;
use libtensor_core::resampling::{Method, Resampling};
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
        Properties { dedicated_local_memory: true, compute_units: 100, family: Family::Desktop, ..roomy },
    ]
}

/// A command whose result, if it has one, is scaled by a constant.
fn command(kind: OpKind, layouts: &[Layout], scale: f32) -> Command {
    let mut command = Command::new("test", kind, &host::NONE);
    for (k, layout) in layouts.iter().enumerate() {
        command.push(Operand::detached(*layout, if k == 0 { Access::Write } else { Access::Read })).unwrap();
    }
    if matches!(command.kind, OpKind::Reduce(_) | OpKind::Row(_)) {
        command.domain = Shape::new(layouts[1].shape()).unwrap();
        command.prologue.push(DType::F32, Step::Load(1)).unwrap();
    }
    let first = if command.kind == OpKind::Map { Step::Load(1) } else { Step::Result };
    command.epilogue.push(DType::F32, first).unwrap();
    command.epilogue.push(DType::F32, Step::Constant(scale.to_bits())).unwrap();
    command.epilogue.apply(DType::F32, &MUL, &[0, 1]).unwrap();
    command
}

/// One command of each kind on an image of this shape, which may lie in memory in reverse order.
fn commands(shape @ [n, c, h, w]: [usize; 4], reversed: bool, offset_bytes: usize) -> Vec<Command> {
    let mut x = if reversed { dense(&[w, h, c, n]).permute(&[3, 2, 1, 0]).unwrap() } else { dense(&shape) };
    x.offset_bytes = offset_bytes;
    let (same, window) = (
        dense(&shape),
        Window {
            size: [3; 2],
            stride: [1; 2],
            dilation: [1; 2],
            padding: [1; 2],
            upsampling: Upsampling::NONE,
        },
    );
    let indices = Layout::contiguous(DType::I32, &shape).unwrap();
    let rows: [(OpKind, &[Layout]); 10] = [
        (OpKind::Map, &[same, x]),
        (OpKind::Reduce(Reduction::Sum), &[dense(&[n, c]), x]),
        (OpKind::Row(RowOp::LayerNorm(w as f32)), &[same, x]),
        (OpKind::Gather(2), &[same, x, indices]),
        (OpKind::Pad([0, 0, 0, n, 0, 0], Border::Constant(c as u32)), &[dense(&[n, c, h, w + n]), x]),
        (OpKind::Resize(Resampling::new(Method::Bilinear, Default::default())), &[dense(&[n, c, w, h]), x]),
        (OpKind::Pool(window, Pooling::Max), &[same, x]),
        (OpKind::Conv2d(window, c as u32, Algorithms::Any, None), &[same, x, dense(&[c, 1, 3, 3])]),
        (OpKind::Matmul(None), &[dense(&[n, c, h, h]), x, x.transpose(2, 3).unwrap()]),
        (OpKind::Attention(Attention { scale: w as f32, causal: reversed, masked: false }), &[same, x, x, x]),
    ];
    rows.into_iter().map(|(kind, layouts)| command(kind, layouts, h as f32)).collect()
}

const SHAPES: [[usize; 4]; 5] =
    [[1, 2, 1, 1], [2, 3, 4, 64], [1, 64, 56, 56], [1, 2, 2, 100_000], [3, 5, 757, 3]];

/// The key and source of each launch.
fn programs(
    command: &Command,
    properties: &Properties,
    recorded: bool,
    variant: Variant,
) -> Vec<(u64, String)> {
    programs_of(&Request::new(command, properties, recorded, variant))
}

fn programs_of(request: &Request<'_>) -> Vec<(u64, String)> {
    let (properties, mut found) = (request.properties, Vec::new());
    launches_of(request, |dispatch| {
        assert!(dispatch.buffers.len() * 8 + dispatch.bytes.len() <= properties.max_parameter_bytes);
        assert!(dispatch.local <= properties.max_work_group);
        found.push((dispatch.key, dispatch.source()));
    });
    found
}

#[test]
fn a_key_stands_for_one_source() {
    for properties in devices() {
        let mut sources = HashMap::new();
        for (shape, case) in SHAPES.into_iter().flat_map(|shape| (0..8).map(move |case| (shape, case))) {
            for command in commands(shape, case & 1 != 0, case & 4) {
                let request = Request::new(&command, &properties, case & 2 != 0, Variant::Default);
                let both = [false, true]
                    .into_iter()
                    .take(1 + usize::from(request.recorded))
                    .map(|exact| programs_of(&Request { exact, ..request }));
                for (key, source) in both.flatten() {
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
            let all = [Variant::Default]
                .into_iter()
                .chain(variants(&first, &properties, Occasion::BuildingAhead))
                .flat_map(|v| programs(&first, &properties, false, v));
            built.extend(all.map(|(key, _)| key));
        }
        for (case, shape) in SHAPES.into_iter().cycle().take(10).enumerate() {
            for command in commands(shape, case % 2 == 1, 4 * case) {
                let needed = programs(&command, &properties, false, Variant::Default);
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
                programs(here, &properties, true, Variant::Default)
                    == programs(there, &properties, true, Variant::Default),
                "{here:?}"
            );
        }
    }
}

#[test]
fn recorded_commands_of_other_sizes_share_programs_until_they_are_tuned() {
    let [small, large] = [[2, 64, 128, 64], [3, 96, 256, 64]].map(|shape| commands(shape, false, 0));
    for properties in devices() {
        let properties = Properties { max_parameter_bytes: 1024, compute_units: 2, ..properties };
        for (small, large) in small.iter().zip(&large) {
            let keys = |command, exact| {
                let request = Request { exact, ..Request::new(command, &properties, true, Variant::Default) };
                programs_of(&request).into_iter().map(|(key, _)| key).collect::<HashSet<_>>()
            };
            assert!(keys(small, false) == keys(large, false), "{small:?}");
            assert!(keys(small, true).is_disjoint(&keys(large, true)), "{small:?}");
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
    let command = &command(OpKind::Map, &[layout; 2], 1.0);
    let (mut groups, mut pieces) = (0, 0);
    launches(command, &properties, false, Variant::Default, |dispatch| {
        assert_eq!(dispatch.bytes[..4], u32::to_ne_bytes(groups));
        groups += (dispatch.global / dispatch.local) as u32;
        pieces += 1;
    });
    assert_eq!(groups * 64 * 4, 1 << 28);
    assert!(pieces >= 16, "{pieces}");
}

#[test]
fn scratch_stays_in_proportion_to_the_tensors() {
    let window = |stride, dilation, padding| Window {
        size: [3; 2],
        stride: [stride; 2],
        dilation: [dilation; 2],
        padding: [padding; 2],
        upsampling: Upsampling::NONE,
    };
    for (window, side) in [
        (window(1, 2000, 2000), 4),
        (window(1, 85, 85), 4),
        (window(2000, 1, 2000), 3),
        (window(1, 1, 100), 202),
    ] {
        let (x, image) = (dense(&[1, 512, 4, 4]), |channels| dense(&[1, channels, side, side]));
        let mut rows: Vec<(_, _, &[Layout])> = Vec::new();
        let (full, depthwise) =
            ([image(2), x, dense(&[2, 512, 3, 3])], [image(512), x, dense(&[512, 1, 3, 3])]);
        rows.push((OpKind::Conv2d(window, 1, Algorithms::Any, None), &host::CONV2D, &full));
        rows.push((OpKind::Conv2d(window, 512, Algorithms::Any, None), &host::CONV2D, &depthwise));
        rows.push((OpKind::Pool(window, Pooling::Max), &host::MAX_POOL, &depthwise[..2]));
        for (kind, kernel, layouts) in rows {
            let mut command = command(kind, layouts, 1.0);
            command.host = kernel;
            command.operands.iter_mut().skip(2).for_each(|weights| weights.constant = true);
            let most_bytes = (2 << 20) + 16 * layouts.iter().map(Layout::size_bytes).sum::<usize>();
            for recorded in [false, true] {
                let plan = host::Host::default().plan(&command, recorded).unwrap();
                assert!(plan.scratch_bytes <= most_bytes, "{plan:?} for {command:?}");
                for properties in &devices() {
                    let properties = &Properties { max_buffer_bytes: 1 << 32, ..properties.clone() };
                    let all = variants(&command, properties, Occasion::Tuning);
                    for &variant in if recorded { &all[..] } else { &all[..1] } {
                        let needs =
                            lower(&Request::new(&command, properties, recorded, variant), None).unwrap();
                        assert!(needs.scratch_bytes <= most_bytes, "{needs:?} for {command:?}");
                    }
                }
            }
        }
    }
}

#[test]
fn scratch_does_not_grow_with_a_convolutions_taps() {
    let window = Window {
        size: [320; 2],
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 2],
        upsampling: Upsampling::NONE,
    };
    let layouts = [dense(&[1, 16, 512, 512]), dense(&[1, 1, 831, 831]), dense(&[16, 1, 320, 320])];
    let command = command(OpKind::Conv2d(window, 1, Algorithms::Any, None), &layouts, 1.0);
    let most_bytes = 3 * layouts.iter().map(Layout::size_bytes).sum::<usize>();
    for properties in &devices() {
        for recorded in [false, true] {
            let needs = lower(&Request::new(&command, properties, recorded, Variant::Default), None).unwrap();
            assert!(needs.scratch_bytes <= most_bytes, "{needs:?} on {properties:?}");
        }
    }
}

/// Whether OpenCL C, in any version, reserves a word that kernels have no use for.
fn is_reserved(word: &str) -> bool {
    const WORDS: &str = "complex imaginary quad ulonglong uniform pipe generic private constant read_only write_only \
        read_write sampler_t event_t clk_event_t queue_t ndrange_t reserve_id_t cl_mem_fence_flags auto register \
        extern signed vec_step";
    const ELEMENTS: &str = "char uchar short ushort int uint long ulong float double";
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let (lanes, is_in) = (&word[stem.len()..], |list: &str, word| list.split(' ').any(|other| other == word));
    let matrix = stem.strip_suffix('x').map(|rows| rows.trim_end_matches(|c: char| c.is_ascii_digit()));
    // Macros take the types of one lane away before the compiler sees them.
    let is_width = ["", "1", "2", "3", "4", "8", "16"].contains(&lanes);
    is_in(WORDS, word)
        || !lanes.is_empty()
            && (is_in("bool quad ulonglong", stem) || matches!(matrix, Some("float" | "double")))
        || is_in(ELEMENTS, stem) && !is_width
        || word.starts_with("image") && word.ends_with("_t")
}

/// One that `KERNEL` does not define would take the launch that only has it compiled for a real one.
#[test]
fn every_entry_point_on_a_cpu_can_idle() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for folder in ["kernels", "kernels/attention", "kernels/gemm", "kernels/suppress"] {
        let files = root.join(folder).read_dir().unwrap().map(|file| file.unwrap().path());
        for path in files.filter(|path| path.is_file()) {
            let text = std::fs::read_to_string(&path).unwrap();
            assert!(!text.lines().any(|line| line.starts_with("kernel void")), "{}", path.display());
        }
    }
}

#[test]
fn no_kernel_uses_a_reserved_word() {
    assert!(["quad", "uniform", "float4x4", "bool2", "int5"].into_iter().all(is_reserved));
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path| std::fs::read_to_string(root.join(path)).unwrap();
    let files = ["kernels", "kernels/attention", "kernels/gemm", "kernels/suppress"]
        .iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap());
    let mut sources: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|path| path.is_file()).map(read).collect();
    sources.push(read("../core/src/engine/prelude.cl".into()));
    // The strings of the table of elementwise ops.
    sources.extend(
        read("../core/src/elementwise/table.rs".into()).split('"').skip(1).step_by(2).map(String::from),
    );
    for (properties, recorded) in devices().iter().zip([true, false, false]) {
        let all = commands(SHAPES[2], false, 0)
            .into_iter()
            .flat_map(|c| programs(&c, properties, recorded, Variant::Default));
        sources.extend(all.map(|(_, source)| source));
    }
    for line in sources.iter().flat_map(|source| source.lines()).collect::<HashSet<_>>() {
        let code = line.split("//").next().unwrap_or(line);
        let mut words =
            code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.len() > 3);
        assert!(!words.clone().any(is_reserved), "{line}");
        assert!(!words.any(|word| word == "half") || code.contains("half *"), "{line}");
    }
}

#[test]
fn results_larger_than_a_cpus_cache_bypass_it_and_are_right() {
    let mut device = open(CPU);
    device.state().properties.cache_bytes = 1024;
    let doubled = |command: &Command, data: &[Vec<f32>], at: &[usize]| {
        2.0 * f64::from(data[1][position(&command.operands[1].layout, at)])
    };
    let transposed = |rows, columns| dense(&[columns, rows]).transpose(0, 1).unwrap();
    for (x, purpose) in [
        (dense(&[757]), Purpose::Eager),
        (transposed(3, 160), Purpose::Eager),
        (transposed(1041, 144), Purpose::Recorded),
    ] {
        let command = command(OpKind::Map, &[dense(x.shape()), x], 2.0);
        assert_eq!(settings(&command, device.properties(), Variant::Default, &["NON_TEMPORAL"]), [1]);
        check_against(&mut device, &command, purpose, Variant::Default, doubled);
    }
    let ragged = command(OpKind::Map, &[dense(&[40, 50]), transposed(40, 50)], 2.0);
    assert_eq!(
        settings(&ragged, device.properties(), Variant::Default, &["NON_TEMPORAL"]),
        [0],
        "rows are not whole lines"
    );
}

#[test]
#[cfg(target_pointer_width = "64")]
fn views_past_32_bit_indices_are_refused() {
    let view =
        |size, stride, offset_bytes| Layout::strided(DType::F32, &[size], &[stride], offset_bytes).unwrap();
    let fits =
        |x: Layout| supports(&command(OpKind::Map, &[view(x.len(), 1, 0), x], 1.0), &Properties::default());
    assert!(fits(view(1 << 30, 1, 1 << 30)));
    for x in [view(1 << 31, 0, 0), view(2, 1 << 31, 0), view(2, 1, 1 << 33), view(2, -(1 << 32), 1 << 34)] {
        assert!(!fits(x), "{x:?}");
    }
}
