//! Elementwise ops: each has a host function and an OpenCL expression in every lane that it takes.

pub(crate) mod functions;
mod loops;
mod table;

pub use functions::YuvMatrix;
pub(crate) use loops::{Loop, Run, repeat};
pub(crate) use table::elementwise_ops;

use crate::Lane;
use crate::memory::IfHosted;
use crate::simd::{Vector, math};
use functions::*;
use loops::{FloatOp, Instruction, IntegerOp, Loops};

/// An op of the table. Ops compare by address.
pub struct Elementwise {
    /// Its name as a step, which backends in C and printed recordings show; also a valid C identifier.
    pub name: &'static str,
    /// How many arguments it takes.
    pub arity: u8,
    forms: [Option<Form>; 3],
}

/// An op in one lane.
#[derive(Clone, Copy)]
pub struct Form {
    /// The host's loop.
    pub(crate) host: Loop,
    narrow: loops::Narrow,
    bytes: loops::Bytes,
    opencl: IfHosted<OpenClForm>,
}

impl Form {
    const fn new((host, narrow, bytes): Loops, opencl: OpenClForm) -> Self {
        Self { host, narrow, bytes, opencl: IfHosted::new(Some(opencl)) }
    }

    /// The host's loop for lanes of one or two bytes, at a level with vectors.
    #[inline]
    pub(crate) fn narrow(&self, size_bytes: usize) -> Option<Loop> {
        self.narrow.first()?.as_ref()?.get(size_bytes.wrapping_sub(1)).copied()
    }
}

/// An op in OpenCL C.
#[derive(Clone, Copy)]
pub struct OpenClForm {
    /// The names by which the expression reads its arguments.
    pub parameters: &'static [&'static str],
    /// It holds for scalars and vectors alike.
    pub expression: &'static str,
    /// Where the functions that it calls are, unless they are built in or in `vector.cl`.
    pub helpers: Option<Helpers>,
}

/// A file of `opencl/kernels`, which a program includes only if it needs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Helpers {
    /// `elementwise.cl`.
    ElementwiseCl,
    /// `math.cl`.
    MathCl,
}

impl Elementwise {
    /// The op on arguments in `lane`, if it is defined there.
    #[inline(always)]
    pub fn form(&self, lane: Lane) -> Option<&Form> {
        self.forms[lane as usize].as_ref()
    }

    /// Firmware's loop for i8, or else for u8 and bools.
    #[inline(always)]
    pub(crate) fn byte_loop(&self, is_signed: bool) -> Option<loops::ByteLoop> {
        *self.form(if is_signed { Lane::Signed } else { Lane::Unsigned })?.bytes.first()?
    }

    /// Its OpenCL C for arguments in `lane`.
    pub fn opencl(&self, lane: Lane) -> Option<OpenClForm> {
        self.form(lane)?.opencl.get()
    }
}

impl PartialEq for Elementwise {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

impl Eq for Elementwise {}

impl core::hash::Hash for Elementwise {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        core::ptr::hash(self, state);
    }
}

impl core::fmt::Debug for Elementwise {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.name)
    }
}

/// The host's loops over an expression in a lane.
macro_rules! host_loop {
    (f32, ($($arg:ident),*), $host:expr $(, $instruction:ident)?) => {{
        struct Op;
        impl FloatOp for Op {
            $(const INSTRUCTION: Option<Instruction> = Some(Instruction::$instruction);)?

            #[inline(always)]
            fn apply<V: Vector>([$($arg,)* ..]: [V; 3]) -> V { $host }
        }
        loops::words_only(loops::floats::<Op>())
    }};
    (@all) => { loops::all_widths::<Op>() };
    (@all Words) => { loops::words_only(loops::integers::<Op>()) };
    ($lane:ty, ($($arg:ident),*), $host:expr $(, $words:ident)?) => {{
        struct Op;
        impl IntegerOp for Op {
            const SIGNED: bool = <$lane>::MIN != 0;

            #[inline(always)]
            fn apply(args: [u32; 3]) -> u32 {
                let [$($arg,)* ..]: [$lane; 3] = bytemuck::cast(args);
                bytemuck::cast($host)
            }
        }
        host_loop!(@all $($words)?)
    }};
}

/// The [`Form`] of an op in a lane, if its entry has one.
macro_rules! form {
    ($lane:tt $args:tt) => { None };
    ($lane:tt ($($arg:ident),*) $($instruction:ident)? ($host:expr, $opencl:expr $(, $helpers:ident)?)) => {
        Some(Form::new(
            host_loop!($lane, ($($arg),*), $host $(, $instruction)?),
            OpenClForm {
                parameters: &[$(stringify!($arg)),*],
                expression: $opencl,
                helpers: [$(Some(Helpers::$helpers),)? None][0],
            },
        ))
    };
}

/// A static for each entry of the table.
macro_rules! statics {
    ($(
        $(#[$doc:meta])*
        $op:ident = $static:ident $args:tt $(of $types:ident)? $(-> $result:ident)? {
            $(step: $step:literal,)?
            $(float: $($instruction:ident)? ($($float:tt)*) $(,)?)?
            $(signed: $($signed_words:ident)? ($($signed:tt)*) $(,)?)?
            $(unsigned: $($unsigned_words:ident)? ($($unsigned:tt)*) $(,)?)?
        }
    )*) => {$(
        $(#[$doc])*
        pub static $static: Elementwise = Elementwise {
            name: [$($step,)? crate::short_text!(stringify!($op))][0],
            arity: statics!(@count $args),
            forms: [
                form!(f32 $args $($($instruction)? ($($float)*))?),
                form!(i32 $args $($($signed_words)? ($($signed)*))?),
                form!(u32 $args $($($unsigned_words)? ($($unsigned)*))?),
            ],
        };
    )*};
    (@count ($($arg:ident),*)) => { [$(stringify!($arg)),*].len() as u8 };
}

table::elementwise_ops!(statics);
table::inner_steps!(statics);
