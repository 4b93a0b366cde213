//! The text of a program: shared code, the arguments and views of a [`Kernel`], and its own files.

use super::kernel::{Kernel, Value, View};
use super::launch::{is_llvmpipe, is_vector_cpu};
use super::words::{Known, NOTHING};
use super::{Memory, expression};
use crate::family::Family;
use core::fmt::{self, Display, Formatter};
use libtensor_core::DType;
use libtensor_core::elementwise::Helpers;

const COMMON: &str = include_str!("../../kernels/common.cl");
const MASKS: &str = include_str!("../../kernels/masks.cl");
const VECTOR: &str = include_str!("../../kernels/vector.cl");
const ELEMENTWISE: &str = include_str!("../../kernels/elementwise.cl");
const MATH: &str = include_str!("../../kernels/math.cl");
const UNRAVEL: &str = include_str!("../../kernels/unravel.cl");

/// Displays as the whole program.
pub(super) struct Source<'a>(pub &'a Kernel<'a>);

impl Display for Source<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let kernel = self.0;
        features(f, kernel)?;
        f.write_str(COMMON)?;
        if is_vector_cpu(kernel.request.properties) && kernel.widths & 16 != 0 {
            f.write_str(MASKS)?;
        }
        let calls = |file| {
            let mut forms = kernel
                .expressions()
                .flat_map(|(_, expr, _)| (0..expr.len()).map(|k| expression::form(expr, k)));
            forms.any(|form| form.is_some_and(|form| form.helpers == Some(file)))
        };
        let helpers = [
            (ELEMENTWISE, calls(Helpers::ElementwiseCl)),
            (MATH, calls(Helpers::MathCl) || kernel.uses_math),
        ];
        for width in each(kernel.widths) {
            writeln!(f, "#undef WIDTH\n#define WIDTH {width}\n{VECTOR}")?;
            helpers.iter().filter(|(_, needed)| *needed).try_for_each(|(file, _)| f.write_str(file))?;
        }
        arguments(f, kernel)?;
        parameters(f, kernel)?;
        if kernel.values.iter().any(|value| value.name == "SIZE0") {
            f.write_str(UNRAVEL)?;
        }
        for width in each(kernel.widths) {
            writeln!(f, "#undef WIDTH\n#define WIDTH {width}")?;
            if kernel.prologue_widths & width != 0 {
                expression::prologue(f, &kernel.request.command.prologue)?;
            }
            if kernel.epilogue_widths & width != 0 {
                expression::epilogue(f, &kernel.request.command.epilogue)?;
            }
        }
        kernel.text.iter().try_for_each(|file| f.write_str(file))
    }
}

fn each(widths: u8) -> impl Iterator<Item = u8> {
    [1, 2, 4, 8, 16].into_iter().filter(move |width| widths & width != 0)
}

/// What the shared code needs to know about the device and the types in use.
fn features(f: &mut Formatter<'_>, kernel: &Kernel<'_>) -> fmt::Result {
    let properties = kernel.request.properties;
    let cpu = is_vector_cpu(properties);
    let flags = [
        ("RECORDED", kernel.request.recorded),
        ("EXACT", kernel.request.is_exact()),
        ("VECTOR_CPU", cpu),
        ("EXACT_DIVISION", properties.has_exact_division),
        ("MESA", properties.platform == "rusticl"),
        ("LLVMPIPE", is_llvmpipe(properties)),
        ("HAS_FMA", properties.has_fma),
        // A Mali loads vectors from any address.
        ("ANY_ALIGNMENT", cpu || properties.family == Family::Mali),
    ];
    flags.iter().try_for_each(|(name, flag)| writeln!(f, "#define {name} {}", u8::from(*flag)))?;
    for &dtype in DType::ALL {
        let in_nodes = kernel.expressions().any(|(_, expr, _)| expr.iter().any(|node| node.dtype == dtype));
        if in_nodes || kernel.views.iter().any(|view| view.dtype == dtype) {
            writeln!(f, "#define USES_{dtype}")?;
        }
    }
    Ok(())
}

impl Display for View {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.number.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// A macro for each value, and the struct of those that are arguments, in `Kernel::pack`'s order.
fn arguments(f: &mut Formatter<'_>, kernel: &Kernel<'_>) -> fmt::Result {
    let (mut fields, mut result) = (0, Ok(()));
    kernel.each_word(|word, value, known| {
        fields += usize::from(known != Known::Exactly);
        result = result.and_then(|()| match known {
            NOTHING => writeln!(f, "#define {word} args.word{fields}"),
            // The mask changes nothing; it lets the compiler drop the checks of vector accesses.
            Known::MultipleOf(factor) => writeln!(f, "#define {word} (args.word{fields} & -{factor})"),
            Known::Exactly if value == i32::MIN => writeln!(f, "#define {word} INT_MIN"),
            Known::Exactly if value < 0 => writeln!(f, "#define {word} ({value})"),
            Known::Exactly => writeln!(f, "#define {word} {value}"),
        });
    });
    result?;
    for value @ Value { name, .. } in kernel.values.iter().filter(|value| value.is_divisor) {
        write!(f, "#define {name}_peel(index) ")?;
        match kernel.has_reciprocal(value) {
            true => writeln!(f, "peel_by(index, {name}, {name}_multiplier, {name}_shift)")?,
            false => writeln!(f, "peel(index, {name})")?,
        }
    }
    kernel.views.iter().try_for_each(|view| accessors(f, view, kernel.is_known_aligned(view)))?;
    for name in ["NON_TEMPORAL", "STARTS_ANYWHERE"] {
        writeln!(f, "#ifndef {name}\n#define {name} 0\n#endif")?;
    }
    f.write_str("typedef struct { int first_group")?;
    (1..=fields).try_for_each(|field| write!(f, ", word{field}"))?;
    let is_cpu = is_vector_cpu(kernel.request.properties);
    f.write_str(if is_cpu { ", local_id, local_size; } Args;\n" } else { "; } Args;\n" })
}

fn accessors(f: &mut Formatter<'_>, view: &View, is_aligned: bool) -> fmt::Result {
    writeln!(f, "#define {view}_aligned {}", u8::from(is_aligned))?;
    writeln!(f, "#define {view}_type {}\n#define {view}_code {}", view.dtype, view.dtype as u8)?;
    writeln!(f, "#define {view}_data ({view}_buffer + {view}_offset)")?;
    // Positions wrap, which only unsigned arithmetic may.
    let cast = if view.memory.is_some() { "" } else { "(uint)" };
    write!(f, "#define {view}_index(at) (0")?;
    (0..view.slots).try_for_each(|slot| write!(f, " + {cast}(at).c{slot} * {view}_s{slot}"))?;
    f.write_str(")\n")
}

/// `PARAMS` declares a kernel's arguments, and `ARGS` passes them on.
fn parameters(f: &mut Formatter<'_>, kernel: &Kernel<'_>) -> fmt::Result {
    let buffers = kernel.views.iter().filter(|view| view.memory.is_some());
    // Oclgrind cannot run what inlining makes of `restrict`.
    let aliased = kernel.in_place || kernel.request.properties.name.contains("Oclgrind");
    f.write_str("#define PARAMS ")?;
    for view in buffers.clone() {
        if let Some(Memory::PackedImage(_)) = view.memory {
            write!(f, "read_only image1d_buffer_t {view}_buffer, ")?;
            continue;
        }
        let constant = if view.writable { "" } else { "const " };
        let restrict = if aliased { "" } else { "restrict " };
        write!(f, "global {constant}raw_{} *{restrict}{view}_buffer, ", view.dtype)?;
    }
    f.write_str("const Args args\n#define BUFFERS ")?;
    buffers.clone().try_for_each(|view| write!(f, "{view}_buffer, "))?;
    f.write_str("\n#define ARGS BUFFERS args\n")?;
    for (name, prefix) in [("PROLOGUE", "pro"), ("EPILOGUE", "epi")] {
        write!(f, "#define PREFETCH_{name}(at) do {{")?;
        let mut views = buffers.clone().filter(|view| view.name == prefix);
        views.try_for_each(|view| write!(f, " PREFETCH({view}, {view}_index(at));"))?;
        f.write_str(" } while (0)\n")?;
    }
    kernel.eager_specialisation().map_or(Ok(()), |specialisation| {
        f.write_str("#define SPECIALISED_ARGS BUFFERS specialise(args)\n")?;
        specialisation.write(f, kernel)
    })
}
