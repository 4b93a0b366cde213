//! What the tests share: an engine in a vector, typed reads and writes, and seeded numbers.

use libtensor_core::api::Context;
use libtensor_core::engine::{Engine, Limits, TensorId};
use libtensor_core::{DType, Layout, Result, Status};
use std::mem::MaybeUninit;

pub fn limits() -> Limits {
    let mut limits = Limits::new(512, 512, 256);
    limits.devices = 4;
    limits
}

pub fn with_engine<T>(limits: &Limits, pool_bytes: usize, f: impl FnOnce(&mut Engine<'_>) -> T) -> T {
    with_tables(limits, limits.table_bytes(), pool_bytes, f)
}

pub fn with_tables<T>(
    limits: &Limits,
    table_bytes: usize,
    pool_bytes: usize,
    f: impl FnOnce(&mut Engine<'_>) -> T,
) -> T {
    let mut tables = Box::<[u8]>::new_uninit_slice(table_bytes);
    let mut pool: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(pool_bytes);
    // SAFETY: the engine is dropped before its memory.
    f(&mut unsafe { Engine::new(&mut tables, &mut pool, limits, 0) }.unwrap())
}

pub fn roomy<T>(f: impl FnOnce(&mut Engine<'_>) -> T) -> T {
    with_engine(&limits(), 256 << 20, f)
}

pub fn floats(engine: &mut Engine<'_>, shape: &[usize], values: &[f32]) -> TensorId {
    engine.from_bytes(DType::F32, shape, bytemuck::cast_slice(values)).unwrap()
}

/// 0, 1, 2 and so on.
pub fn counting(engine: &mut Engine<'_>, shape: &[usize]) -> TensorId {
    let values: Vec<f32> = (0..shape.iter().product()).map(|at: usize| at as f32).collect();
    floats(engine, shape, &values)
}

pub fn read<T: bytemuck::Pod>(engine: &mut Engine<'_>, tensor: TensorId) -> Result<Vec<T>> {
    let mut values = vec![T::zeroed(); engine.layout(tensor)?.len()];
    engine.read(tensor, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, status: Status, words: &str) {
    let error = result.unwrap_err();
    assert!(error.status() == status && error.to_string().contains(words), "{error:?}");
}

/// Each element's place in its storage, in logical order, by the definition of a layout.
pub fn places(layout: &Layout) -> Vec<usize> {
    let first = (layout.offset_bytes / layout.dtype.size_bytes()) as isize;
    let all = layout.axes().fold(vec![first], |outer, (size, stride)| {
        outer.iter().flat_map(|at| (0..size as isize).map(move |index| at + index * stride)).collect()
    });
    all.into_iter().map(|at| at as usize).collect()
}

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// A view with `shape` within `whole`, of the same rank: anywhere, with steps, maybe reversed.
    pub fn window(&mut self, whole: &Layout, shape: &[usize]) -> Layout {
        (0..).zip(shape).fold(*whole, |view, (axis, &count)| {
            let size = whole.shape()[axis as usize];
            let step = if 2 * count <= size && self.one_in(3) { 2 } else { 1 };
            let reach = (count - 1) * step + 1;
            let start = self.below(size - reach + 1) as isize;
            let view = view.slice(axis, start, start + reach as isize, step as isize).unwrap();
            if self.one_in(5) { view.flip(axis).unwrap() } else { view }
        })
    }
}

/// Runs a test of the safe API in a small context.
pub fn with_context<R>(test: impl FnOnce(&Context) -> Result<R>) -> Result<R> {
    const LIMITS: Limits = Limits::new(16, 16, 4);
    let mut tables = vec![MaybeUninit::uninit(); LIMITS.table_bytes()];
    Context::scoped(&mut tables, &mut vec![MaybeUninit::uninit(); 128 << 10], &LIMITS, test)
}
