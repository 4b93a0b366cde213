//! Prologues and epilogues as OpenCL C functions of the current `WIDTH`.

use core::fmt::{Formatter, Result};
use libtensor_core::elementwise::OpenClForm;
use libtensor_core::expr::{Expr, Node, Step};
use libtensor_core::{DType, Lane};

/// The OpenCL C of a node, if it applies an elementwise op.
pub(super) fn form(expr: &Expr, index: usize) -> Option<OpenClForm> {
    let Step::Apply(op, [.., last]) = expr[index].step else { return None };
    op.opencl(expr[usize::from(last)].dtype.lane()?)
}

/// A node's type, kind and inputs, for a key. A constant's bits and a step's op are left to the caller.
#[inline]
pub(crate) fn node_word(node: &Node) -> u32 {
    let (kind, [a, b, c]) = match node.step {
        Step::Load(k) => (0, [k; 3]),
        Step::Position(k) => (1, [k; 3]),
        Step::Result => (2, [0; 3]),
        Step::Cast(k) => (3, [k; 3]),
        Step::Constant(_) => (4, [0; 3]),
        Step::Apply(_, args) => (5, args),
    };
    u32::from_le_bytes([kind << 5 | node.dtype as u8, a, b, c])
}

/// The scalar type of a node's lane.
fn lane(node: &Node) -> &'static str {
    match node.dtype.lane() {
        Some(Lane::Float) => "float",
        Some(Lane::Signed) => "int",
        _ => "uint",
    }
}

/// Writes `prologue<width>(ARGS, at, count)`, and names its lane `PROLOGUE`. One that takes a norm's
/// result has that as a last argument.
pub(super) fn prologue(f: &mut Formatter<'_>, expr: &Expr) -> Result {
    writeln!(f, "#define PROLOGUE {}", expr.last().map_or("float", lane))?;
    let result = if expr.iter().any(|node| node.step == Step::Result) { ", F result" } else { "" };
    writeln!(f, "INLINE VEC(PROLOGUE) VEC(prologue)(PARAMS, At at, int count{result}) {{")?;
    body(f, "pro", expr, false)
}

/// Writes `epilogue<width>(ARGS, at, count, result)`, whose value is ready for `dst`, and
/// `finish<width>`, which also stores it. The result's lane is named `RESULT`.
pub(super) fn epilogue(f: &mut Formatter<'_>, expr: &Expr) -> Result {
    let result = expr.iter().find(|node| node.step == Step::Result);
    writeln!(f, "#define RESULT {}", result.map_or("float", lane))?;
    let signature = "(PARAMS, At at, int count, VEC(RESULT) result)";
    writeln!(f, "INLINE VEC(LANE_OF(dst)) VEC(epilogue){signature} {{")?;
    body(f, "epi", expr, true)?;
    writeln!(f, "INLINE void VEC(finish){signature} {{")?;
    writeln!(f, "    STORE_AT(dst, WIDTH, at, count, VEC(epilogue)(ARGS, at, count, result));\n}}")
}

/// Every node is rounded to its type, but for the last if it is `stored`: a store rounds too.
fn body(f: &mut Formatter<'_>, prefix: &str, expr: &Expr, stored: bool) -> Result {
    for (index, node) in expr.iter().enumerate() {
        let (scalar, last) = (lane(node), index + 1 == expr.len());
        write!(f, "    VEC({scalar}) n{index}; {{ ")?;
        let rounds = step(f, prefix, expr, index)?;
        let exact = matches!(node.dtype, DType::F32 | DType::I32 | DType::U32);
        if rounds && !exact && !(last && stored) {
            write!(f, " n{index} = VEC(decode_{0}_)(VEC(encode_{0}_)(n{index}));", node.dtype)?;
        }
        f.write_str(" }\n")?;
    }
    writeln!(f, "    return n{};\n}}", expr.len().saturating_sub(1))
}

/// Assigns a node's value, and says whether it still has to be rounded or wrapped.
fn step(
    f: &mut Formatter<'_>,
    prefix: &str,
    expr: &Expr,
    index: usize,
) -> core::result::Result<bool, core::fmt::Error> {
    let node = &expr[index];
    let scalar = lane(node);
    match node.step {
        Step::Load(k) => write!(f, "n{index} = LOAD_AT({prefix}{k}, WIDTH, at, count);")?,
        Step::Position(k) => {
            let view = format_args!("{prefix}{k}");
            write!(f, "n{index} = (uint){view}_offset + {view}_index(at) + AS_U(IOTA) * (uint){view}_s0;")?;
        }
        Step::Constant(_) => {
            write!(f, "n{index} = (VEC({scalar}))as_{scalar}((int){prefix}_constant{index});")?
        }
        Step::Result => write!(f, "n{index} = result;")?,
        Step::Cast(from) => {
            write!(f, "n{index} = ")?;
            cast(f, &expr[usize::from(from)], from, node)?;
            return Ok(node.dtype.is_float());
        }
        Step::Apply(_, args) => {
            let OpenClForm { parameters, expression, .. } = form(expr, index).ok_or(core::fmt::Error)?;
            write!(f, "typedef VEC({}) T; ", lane(&expr[usize::from(args[2])]))?;
            for (name, arg) in parameters.iter().zip(args) {
                write!(f, "VEC({}) {name} = n{arg}; ", lane(&expr[usize::from(arg)]))?;
            }
            write!(f, "n{index} = VEC(as_{scalar})({expression});")?;
        }
    }
    Ok(matches!(node.step, Step::Result | Step::Apply(..)))
}

fn cast(f: &mut Formatter<'_>, from: &Node, index: u8, to: &Node) -> Result {
    let (source, target) = (lane(from), lane(to));
    let bits = 8 * to.dtype.size_bytes() as u32;
    let (low, high) = match to.dtype.lane() {
        Some(Lane::Signed) => (-1i64 << (bits - 1), (1i64 << (bits - 1)) - 1),
        _ => (0, (1i64 << bits) - 1),
    };
    match (source, to.dtype) {
        ("float", DType::Bool) => write!(f, "min(AS_U(n{index}) << 1, (U)1);"),
        (_, DType::Bool) => write!(f, "min(AS_U(n{index}), (U)1);"),
        (_, dtype) if dtype.is_float() => write!(f, "VEC(convert_float)(n{index});"),
        ("float", DType::I32 | DType::U32) => write!(f, "VEC(saturate_{target})(n{index});"),
        ("float", _) => write!(f, "VEC(as_{target})(VEC(saturate_narrow)(n{index}, {low}.0f, {high}.0f));"),
        ("int", _) => {
            let (low, high) = (low + 1, high.min(i32::MAX.into()));
            write!(f, "VEC(as_{target})(clamp(n{index}, (I)({low} - 1), (I){high}));")
        }
        _ => write!(f, "VEC(as_{target})(min(n{index}, (U){high}u));"),
    }
}
