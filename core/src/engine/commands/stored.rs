//! A [`Command`] as a recording keeps it.
//!
//! ```text
//! body:  prologue's nodes | epilogue's nodes | plain operands | domain | compact operands
//! ```
//! The operands are all plain, which is quick to read, or with [`COMPACT_OPERANDS`] all compact.

#![allow(unsafe_code)]

use super::CommandMemory;
use super::compact::{Reader, Writer};
use crate::capacities::{COMPACT_OPERANDS, FAST_PATHS, MAX_NODES, MAX_OPERANDS};
use crate::command::{Command, OpKind, Operand};
use crate::expr::Node;
use crate::host::{self, HostKernel};
use crate::memory::{IfHosted, Placed, Pool};
use crate::{Result, Shape};
use core::mem::MaybeUninit;
use core::slice;

/// The largest body. Compact operands of tensors that fit in memory are smaller than plain ones.
pub const MAX_BODY_BYTES: usize =
    2 * MAX_NODES * size_of::<Node>() + MAX_OPERANDS * size_of::<Operand>() + size_of::<Shape>();

/// A piece of a body, aligned for any of its parts.
#[derive(Clone, Copy)]
struct Word(#[expect(dead_code, reason = "it is reached through pointers")] MaybeUninit<usize>);

const _: () =
    assert!(align_of::<Node>() == align_of::<Word>() && align_of::<Operand>() == align_of::<Word>());

impl Default for Word {
    fn default() -> Self {
        Self(MaybeUninit::new(0))
    }
}

/// It has no `Drop`: its owner calls [`clear`](Self::clear).
#[repr(C)]
pub struct StoredCommand {
    body: Option<Placed<[Word]>>,
    prologue_count: u8,
    epilogue_count: u8,
    operand_count: u8,
    f16_arithmetic: IfHosted<()>,
    pub name: &'static str,
    pub host: &'static HostKernel,
    pub kind: OpKind,
}

impl StoredCommand {
    pub const EMPTY: Self = Self {
        body: None,
        prologue_count: 0,
        epilogue_count: 0,
        operand_count: 0,
        f16_arithmetic: IfHosted::new(None),
        name: "",
        host: &host::NONE,
        kind: OpKind::Map,
    };

    /// Makes this a copy of `command`. If there is no memory for that, it stays as it was.
    pub fn store(
        &mut self,
        command: &Command,
        memory: &mut CommandMemory<'_>,
        pool: &mut Pool<'_>,
    ) -> Result<()> {
        let (prologue, epilogue) = (&command.prologue[..], &command.epilogue[..]);
        let (plain, compact) = command.operands.split_at(plain_count(command.operands.len()));
        let write_compact = |mut writer: Writer<'_>| {
            writer.shape(&command.domain);
            compact.iter().for_each(|operand| writer.operand(operand));
        };
        let mut size_bytes = size_of_val(prologue) + size_of_val(epilogue) + size_of_val(plain);
        write_compact(Writer(&mut |_| size_bytes += 1));
        let words = size_bytes.div_ceil(size_of::<Word>());
        if self.body().len() < words {
            let old = self.body.replace(memory.place(pool, words)?);
            memory.remove(pool, old);
        }
        let body = self.body.as_deref_mut().unwrap_or_default();
        body.fill(Word::default());
        let mut end = body.as_mut_ptr().cast::<u8>();
        // SAFETY: the body has room for all that was counted, and each part's size keeps the next one aligned.
        unsafe {
            append(&mut end, prologue);
            append(&mut end, epilogue);
            append(&mut end, plain);
            write_compact(Writer(&mut |byte| append(&mut end, &[byte])));
        }
        (self.prologue_count, self.epilogue_count) = (prologue.len() as u8, epilogue.len() as u8);
        (self.operand_count, self.name, self.host) =
            (command.operands.len() as u8, command.name, command.host);
        self.f16_arithmetic = command.f16_arithmetic;
        assign_kind(&mut self.kind, &command.kind);
        Ok(())
    }

    /// Gives the body back.
    pub fn clear(&mut self, memory: &mut CommandMemory<'_>, pool: &mut Pool<'_>) {
        memory.remove(pool, core::mem::replace(self, Self::EMPTY).body);
    }

    /// Makes `command` a copy of this, in place.
    #[inline]
    pub fn unpack(&self, command: &mut Command) {
        let (_, plain, mut compact) = self.parts();
        (command.name, command.host, command.domain) = (self.name, self.host, compact.shape());
        command.f16_arithmetic = self.f16_arithmetic;
        assign_kind(&mut command.kind, &self.kind);
        command.prologue.assign(self.prologue());
        command.epilogue.assign(self.epilogue());
        command.operands.clear();
        let _ = command.operands.extend_from_slice(plain);
        for _ in plain.len()..self.operand_count() {
            let _ = command.push(compact.operand());
        }
    }

    #[inline]
    fn body(&self) -> &[Word] {
        self.body.as_deref().unwrap_or_default()
    }

    /// The nodes of both expressions, the plain operands, and the rest.
    #[inline]
    fn parts(&self) -> (&[Node], &[Operand], Reader<'_>) {
        let (body, node_count) = (self.body(), usize::from(self.prologue_count + self.epilogue_count));
        // SAFETY: `store` wrote as many values as the counts say, and the bytes after them are initialised.
        unsafe {
            let nodes = slice::from_raw_parts(body.as_ptr().cast::<Node>(), node_count);
            let plain =
                slice::from_raw_parts(nodes.as_ptr_range().end.cast(), plain_count(self.operand_count()));
            let rest_bytes = size_of_val(body) - size_of_val(nodes) - size_of_val(plain);
            (nodes, plain, Reader(slice::from_raw_parts(plain.as_ptr_range().end.cast(), rest_bytes).iter()))
        }
    }

    /// The operands, unless they are compact.
    #[inline]
    pub fn plain_operands_mut(&mut self) -> &mut [Operand] {
        let (nodes, plain, _) = self.parts();
        let (skipped_bytes, count) = (size_of_val(nodes), plain.len());
        let body = self.body.as_deref_mut().unwrap_or_default();
        // SAFETY: they lie there, as in `parts`.
        unsafe { slice::from_raw_parts_mut(body.as_mut_ptr().byte_add(skipped_bytes).cast(), count) }
    }

    #[inline]
    pub fn prologue(&self) -> &[Node] {
        &self.parts().0[..usize::from(self.prologue_count)]
    }

    #[inline]
    pub fn epilogue(&self) -> &[Node] {
        &self.parts().0[usize::from(self.prologue_count)..]
    }

    pub fn domain(&self) -> Shape {
        self.parts().2.shape()
    }

    #[inline]
    pub fn operand_count(&self) -> usize {
        usize::from(self.operand_count)
    }

    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = Operand> + Clone {
        let (_, plain, mut compact) = self.parts();
        if COMPACT_OPERANDS {
            compact.shape();
        }
        (0..self.operand_count())
            .map(move |slot| if COMPACT_OPERANDS { compact.operand() } else { plain[slot] })
    }

    /// The operand at a slot below [`operand_count`](Self::operand_count).
    #[inline]
    pub fn operand(&self, slot: usize) -> Operand {
        let found =
            if COMPACT_OPERANDS { self.operands().nth(slot) } else { self.parts().1.get(slot).copied() };
        found.unwrap_or_else(|| unreachable!())
    }

    /// The operands that it writes. Only a user's kernel writes any but its first.
    #[inline]
    pub fn written(&self) -> impl Iterator<Item = Operand> {
        let count = if matches!(self.kind, OpKind::Custom(_)) { self.operand_count() } else { 1 };
        self.operands().take(count).filter(|operand| operand.access.writes())
    }

    /// The storage of each operand that has one.
    pub fn storages(&self) -> impl Iterator<Item = u32> + Clone {
        self.operands().filter(Operand::has_storage).map(|operand| operand.storage)
    }
}

/// `*to = from.clone()`, but that copies as many bytes as the launch of a custom kernel has, whatever the kind.
#[inline]
fn assign_kind(to: &mut OpKind, from: &OpKind) {
    match *from {
        OpKind::Map if FAST_PATHS => *to = OpKind::Map,
        OpKind::Reduce(reduction) if FAST_PATHS => *to = OpKind::Reduce(reduction),
        OpKind::Row(op) if FAST_PATHS => *to = OpKind::Row(op),
        _ => *to = from.clone(),
    }
}

/// How many of a command's operands are kept as they are.
#[inline]
fn plain_count(operand_count: usize) -> usize {
    if COMPACT_OPERANDS { 0 } else { operand_count }
}

/// Copies values to `end`, and moves that past them.
///
/// # Safety
/// There is room for them at `end`, which is aligned for them.
unsafe fn append<T: Copy>(end: &mut *mut u8, values: &[T]) {
    // SAFETY: the caller's promise.
    unsafe {
        end.cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len());
        *end = end.add(size_of_val(values));
    }
}
