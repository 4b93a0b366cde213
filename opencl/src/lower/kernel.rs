//! The description of one program and its arguments: cheap to make, to hash and to pack.
//!
//! `kernels/common.cl` says what each item becomes in the source.

use super::launch::is_vector_cpu;
use super::specialise::Specialisation;
use super::words::Known;
use super::{Axes, Memory, Operands, Request, node_word};
use core::hash::{Hash, Hasher};
use libtensor_core::expr::{Expr, MAX_NODES, Step};
use libtensor_core::{DType, Layout, MAX_RANK};

const MAX_VALUES: usize = 64;
const MAX_VIEWS: usize = 40;
const MAX_WORDS: usize = 4 + 3 * MAX_VALUES + MAX_VIEWS * (1 + MAX_RANK) + 2 * MAX_NODES;

/// The words of a kernel's last argument. The first is a bounded launch's first group.
pub(super) type Words = heapless::Vec<u32, MAX_WORDS>;
pub(super) type Buffers = heapless::Vec<Memory, MAX_VIEWS>;

/// How much a program may know of a value. Each but the first and the last is an argument of an eager
/// program, and a constant in an exact one; they differ in a shared one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Binding {
    /// Always a constant.
    Define,
    /// A constant.
    Fact,
    /// A constant if it is 0 or 1, and else an argument that may be known to keep vectors aligned.
    Stride,
    /// An argument that may be known to be whole vectors.
    Size,
    /// An argument.
    Param,
    /// Always an argument.
    Arg,
}

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub name: &'static str,
    pub binding: Binding,
    pub value: i32,
    /// Whether the kernel gives it to `PEEL`.
    pub is_divisor: bool,
}

/// A buffer, or a position, with the strides by which the kernel's coordinates move through it.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub name: &'static str,
    /// Follows the name, for an expression's operand.
    pub number: Option<u8>,
    /// `None` for a position.
    pub memory: Option<Memory>,
    pub dtype: DType,
    pub writable: bool,
    /// In elements; for a block type, in pairs of bytes.
    pub offset: u32,
    pub slots: usize,
    pub strides: [i32; MAX_RANK],
}

impl View {
    /// Whether element `[0, 0, ...]` lies on a 16-byte boundary.
    pub fn is_aligned(&self) -> bool {
        self.memory.is_some() && (self.offset as usize * self.dtype.align_bytes()).is_multiple_of(16)
    }
}

/// A program under description.
pub(super) struct Kernel<'a> {
    pub request: Request<'a>,
    pub text: &'static [&'static str],
    pub values: heapless::Vec<Value, MAX_VALUES>,
    pub views: heapless::Vec<View, MAX_VIEWS>,
    /// Each is a set of vector widths, which are powers of two, as their sum.
    pub widths: u8,
    pub prologue_widths: u8,
    pub epilogue_widths: u8,
    /// The slots from this one on have a size of 1, and a shared program knows that.
    pub varying_slots: usize,
    /// Whether an input may be the destination itself, which rules `restrict` out.
    pub in_place: bool,
    /// What an eager program has a specialised entry point for, if it has one.
    pub specialisation: Option<&'static Specialisation>,
    /// Whether its own files call the functions of `math.cl`.
    pub uses_math: bool,
    /// Whether it uses an extension that compilers hide from OpenCL C 1.2. A `define` must go with that,
    /// since the key leaves it out.
    pub needs_newest_c: bool,
    /// Whether more was described than fits.
    pub overflowed: bool,
}

impl<'a> Kernel<'a> {
    /// A program of these files, in order, which follow the shared and the generated code.
    #[inline]
    pub fn new(request: &Request<'a>, text: &'static [&'static str]) -> Self {
        Self {
            request: *request,
            text,
            values: heapless::Vec::new(),
            views: heapless::Vec::new(),
            widths: 0,
            prologue_widths: 0,
            epilogue_widths: 0,
            varying_slots: MAX_RANK,
            uses_math: false,
            needs_newest_c: false,
            in_place: false,
            specialisation: None,
            overflowed: false,
        }
    }

    /// A constant for the preprocessor. When eager, it must not depend on shapes or strides.
    pub fn define(&mut self, name: &'static str, value: usize) {
        self.bind(name, Binding::Define, value as i32);
    }

    /// An `int` that is an argument, unless the program is exact.
    pub fn param(&mut self, name: &'static str, value: usize) {
        self.bind(name, Binding::Param, value as i32);
    }

    /// A parameter that is a constant whenever it is recorded. Each of its values costs a program, so it has few.
    pub fn fact(&mut self, name: &'static str, value: usize) {
        self.bind(name, Binding::Fact, value as i32);
    }

    /// A parameter that is a [`fact`](Self::fact) if it has its `usual` value.
    pub fn mostly(&mut self, name: &'static str, value: usize, usual: usize) {
        self.bind(name, if value == usual { Binding::Fact } else { Binding::Param }, value as i32);
    }

    /// A parameter that counts elements along which vectors run.
    pub fn size(&mut self, name: &'static str, value: usize) {
        self.bind(name, Binding::Size, value as i32);
    }

    /// A parameter that is a distance between elements.
    pub fn stride(&mut self, name: &'static str, value: usize) {
        self.bind(name, Binding::Stride, value as i32);
    }

    /// Makes a [`fact`](Self::fact) of a parameter that is bound already.
    pub fn make_fact(&mut self, name: &str) {
        let named = self.values.iter_mut().filter(|value| value.name == name);
        named.for_each(|value| value.binding = Binding::Fact);
    }

    /// Lets `PEEL` take these parameters, which are bound already.
    pub fn divisors(&mut self, names: &[&str]) {
        if self.request.recorded {
            self.values.iter_mut().for_each(|value| value.is_divisor |= names.contains(&value.name));
        }
    }

    /// [`define`](Self::define) for each.
    pub fn defines(&mut self, values: impl IntoIterator<Item = (&'static str, usize)>) {
        values.into_iter().for_each(|(name, value)| self.define(name, value));
    }

    /// [`param`](Self::param) for each.
    pub fn params(&mut self, values: impl IntoIterator<Item = (&'static str, usize)>) {
        values.into_iter().for_each(|(name, value)| self.param(name, value));
    }

    /// [`fact`](Self::fact) for each.
    pub fn facts(&mut self, values: impl IntoIterator<Item = (&'static str, usize)>) {
        values.into_iter().for_each(|(name, value)| self.fact(name, value));
    }

    /// Two parameters for one of a window's settings.
    pub fn pair(&mut self, names: [&'static str; 2], values: [u32; 2]) {
        self.params(names.into_iter().zip(values.map(|value| value as usize)));
    }

    /// Defines whether the program has an entry point that only some shapes use. Some drivers compile
    /// every one, so a recorded program has it only if it is `used`.
    pub fn offer(&mut self, name: &'static str, used: bool) {
        self.define(name, usize::from(used || !self.request.recorded));
    }

    /// An `int` that is always an argument. Setting it again changes it for later launches.
    pub fn arg(&mut self, name: &'static str, value: usize) {
        match self.values.iter_mut().find(|old| old.binding == Binding::Arg && old.name == name) {
            Some(old) => old.value = value as i32,
            None => self.bind(name, Binding::Arg, value as i32),
        }
    }

    #[inline]
    fn bind(&mut self, name: &'static str, binding: Binding, value: i32) {
        self.overflowed |= self.values.push(Value { name, binding, value, is_divisor: false }).is_err();
    }

    /// Makes the divisors `SIZE0` to `SIZE5`, and with them `unravel`.
    pub fn sizes(&mut self, axes: &Axes) {
        const NAMES: [&str; MAX_RANK] = ["SIZE0", "SIZE1", "SIZE2", "SIZE3", "SIZE4", "SIZE5"];
        // A GPU's work-item pays for each slot at every vector. A CPU's does not, so it takes any batch of images.
        let least = if is_vector_cpu(self.request.properties) { 4 } else { 1 };
        self.varying_slots =
            (least..MAX_RANK).rfind(|&slot| axes.size(slot) != 1).map_or(least, |last| last + 1);
        for (slot, name) in NAMES.into_iter().enumerate() {
            let binding = match slot {
                _ if slot >= axes.len() => Binding::Define,
                _ if slot >= self.varying_slots => Binding::Fact,
                0 => Binding::Size,
                _ => Binding::Param,
            };
            self.bind(name, binding, axes.size(slot) as i32);
        }
        self.divisors(&NAMES);
    }

    /// Makes two parameters: the size and the stride of one axis of a view.
    pub fn axis(&mut self, [size, stride]: [&'static str; 2], layout: &Layout, axis: usize) {
        self.param(size, layout.shape()[axis]);
        self.stride(stride, Axes::of(layout.shape(), &[axis]).stride(layout, 0) as usize);
    }

    /// Makes loads, stores and conversions of a vector width: 1, 2, 4, 8 or 16, or several joined by `|`.
    pub fn width(&mut self, width: usize) {
        self.widths |= width as u8;
    }

    /// Makes an operand a view called `name`, with a stride for each slot of `axes`.
    pub fn tensor(&mut self, name: &'static str, operand: usize, axes: &Axes) {
        self.operand(name, None, operand, axes, false);
    }

    /// Makes scratch or packed memory, from element `offset` on, a view without strides.
    pub fn buffer(&mut self, name: &'static str, memory: Memory, dtype: DType, offset: usize) {
        let (memory, offset) = (Some(memory), offset as u32);
        let view =
            View { name, number: None, memory, dtype, writable: true, offset, slots: 0, strides: [0; _] };
        self.overflowed |= self.views.push(view).is_err();
    }

    /// Makes `prologue<width>` for each width, over `axes` of the domain.
    pub fn prologue(&mut self, axes: &Axes, widths: &[usize]) {
        self.prologue_widths = self.expression("pro", &self.request.command.prologue, axes, widths);
    }

    /// Makes the view `dst`, and `epilogue<width>` and `finish<width>` for each width, over `axes`
    /// of the destination.
    pub fn epilogue(&mut self, axes: &Axes, widths: &[usize]) {
        self.tensor("dst", 0, axes);
        self.epilogue_widths = self.expression("epi", &self.request.command.epilogue, axes, widths);
    }

    fn expression(&mut self, prefix: &'static str, expr: &Expr, axes: &Axes, widths: &[usize]) -> u8 {
        let positions = Operands::positions(expr);
        for operand in Operands::of(expr).iter() {
            self.operand(prefix, Some(operand as u8), operand, axes, positions.has(operand));
        }
        let widths = widths.iter().fold(0, |set, &width| set | width as u8);
        self.widths |= widths;
        widths
    }

    fn operand(&mut self, name: &'static str, number: Option<u8>, k: usize, axes: &Axes, position: bool) {
        let layout = &self.request.command.operands[k].layout;
        let view = View {
            name,
            number,
            memory: (!position).then_some(Memory::Operand(k as u8)),
            dtype: layout.dtype,
            writable: k == 0,
            offset: (layout.offset_bytes >> layout.dtype.align_bytes().trailing_zeros()) as u32,
            slots: axes.len(),
            strides: core::array::from_fn(|slot| axes.stride(layout, slot) as i32),
        };
        self.overflowed |= self.views.push(view).is_err();
    }

    /// Each expression in use, with its operands' prefix and its widths.
    pub fn expressions(&self) -> impl Iterator<Item = (&'static str, &'a Expr, u8)> {
        let command = self.request.command;
        [("pro", &command.prologue, self.prologue_widths), ("epi", &command.epilogue, self.epilogue_widths)]
            .into_iter()
            .filter(|(.., widths)| *widths != 0)
    }

    /// A recorded program knows its facts already, and needs no specialised entry point.
    pub fn eager_specialisation(&self) -> Option<&'static Specialisation> {
        self.specialisation.filter(|_| !self.request.recorded)
    }

    /// Appends the arguments, in the order that `source` declares them, and returns the key: a hash
    /// of everything else that the source depends on.
    pub fn pack(&self, buffers: &mut Buffers, words: &mut Words) -> u64 {
        let (recorded, exact) = (self.request.recorded, self.request.is_exact());
        let mut key = Mixer::default();
        let widths = u32::from_le_bytes([self.widths, self.prologue_widths, self.epilogue_widths, 0]);
        key.write_usize(self.text.as_ptr().addr());
        key.write_usize(
            self.eager_specialisation()
                .map_or(0, |specialisation| core::ptr::from_ref(specialisation).addr()),
        );
        key.write_u32(
            widths << 3 | u32::from(self.in_place) << 2 | u32::from(exact) << 1 | u32::from(recorded),
        );
        for value in &self.values {
            key.write_usize(value.name.as_ptr().addr() ^ value.name.len().rotate_right(6));
        }
        for view in &self.views {
            let flags = [view.writable, view.memory.is_some(), recorded && self.is_known_aligned(view)];
            let flags = flags.iter().fold(0, |bits, &flag| bits << 1 | u8::from(flag));
            let number = view.number.unwrap_or(u8::MAX);
            key.write_usize(view.name.as_ptr().addr());
            key.write_u32(u32::from_le_bytes([view.dtype as u8, view.slots as u8, number, flags]));
            buffers.extend(view.memory);
        }
        for node in self.expressions().flat_map(|(_, expr, _)| expr.iter()) {
            key.write_u32(node_word(node));
            if let Step::Apply(op, _) = node.step {
                op.hash(&mut key);
            }
        }
        self.each_word(|_, value, known| match known {
            Known::Exactly => key.write_u32(value as u32),
            Known::MultipleOf(factor) => {
                if recorded {
                    key.write_u64(u64::from(factor) << 32);
                }
                // The capacities of `words` and `buffers` cover everything that a kernel can hold.
                _ = words.push(value as u32);
            }
        });
        key.finish()
    }
}

/// A quick hash that is the same in every process: one folded multiplication for each word.
#[derive(Default)]
pub(super) struct Mixer(u64);

impl Hasher for Mixer {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
