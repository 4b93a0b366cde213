//! The types that a declaration may give its parameters and its result, and what each is in the three languages.

/// One type of parameter. In each text, `$` stands for the parameter's name.
pub struct Kind {
    /// As a declaration writes it.
    pub declared: &'static str,
    /// The C entry's parameters, in Rust's notation, and how it decodes them.
    pub c: &'static str,
    pub from_c: &'static str,
    /// What the header adds to the op's text.
    pub c_note: &'static str,
    /// The default of each of those parameters in C++, where all later ones have one too.
    pub cpp_defaults: &'static [&'static str],
    /// The Rust method's parameters, and what it passes on. `T` is the first input's element type.
    pub rust: &'static str,
    pub from_rust: &'static str,
    /// A further element type that `rust` names.
    pub generic: &'static str,
}

/// A parameter that C and Rust pass on as it is.
const fn plain(declared: &'static str, parameter: &'static str) -> Kind {
    Kind { declared, c: parameter, rust: parameter, ..AS_IT_IS }
}

const AS_IT_IS: Kind = Kind {
    declared: "",
    c: "",
    from_c: "$",
    c_note: "",
    cpp_defaults: &[],
    rust: "",
    from_rust: "$",
    generic: "",
};

const TENSOR: Kind = Kind {
    declared: "TensorId",
    c: "$: tensor_t",
    from_c: "$.get()",
    rust: "$: &Tensor<'_, T>",
    from_rust: "$.id()",
    ..AS_IT_IS
};

const ARG: Kind =
    Kind { declared: "Arg", from_c: "$.arg()", rust: "$: impl Input<T>", from_rust: "$.into()", ..TENSOR };

const OPTIONAL: Kind = Kind {
    declared: "Option<TensorId>",
    from_c: "$.optional()",
    c_note: "`$` may be ::TENSOR_NONE.",
    cpp_defaults: &["{}"],
    rust: "$: Option<&Tensor<'_, T>>",
    from_rust: "$.map(Tensor::id)",
    ..TENSOR
};

const OPTIONS: Kind = Kind {
    from_c: "borrowed(&decoded($, |options| options.decode()))?",
    c_note: "`$` may be null.",
    cpp_defaults: &["{}"],
    ..AS_IT_IS
};

pub const KINDS: &[Kind] = &[
    TENSOR,
    ARG,
    OPTIONAL,
    Kind { declared: "Destination", from_c: "$.dst()", ..TENSOR },
    Kind { declared: "ResultArg", rust: "$: impl Input<U>", generic: "U", ..ARG },
    Kind { declared: "Indices", rust: "$: &Tensor<'_, I>", generic: "I", ..TENSOR },
    Kind { declared: "Weights", rust: "$: &Tensor<'_, W>", generic: "W", ..TENSOR },
    Kind { declared: "Option<Weights>", rust: "$: Option<&Tensor<'_, W>>", generic: "W", ..OPTIONAL },
    Kind { declared: "Locations", rust: "$: &Tensor<'_, W>", generic: "W", ..TENSOR },
    Kind { declared: "Option<ImageIndices>", rust: "$: Option<&Tensor<'_, i32>>", ..OPTIONAL },
    Kind { declared: "Option<Mask>", rust: "$: Option<&Tensor<'_>>", ..OPTIONAL },
    Kind {
        declared: "Option<TotalsBias>",
        rust: "$: Option<&Tensor<'_, W::Total>>",
        generic: "W",
        ..OPTIONAL
    },
    Kind { declared: "Option<Classes>", rust: "$: Option<&Tensor<'_>>", ..OPTIONAL },
    Kind { declared: "Option<Count>", rust: "$: Option<&Tensor<'_, i32>>", ..OPTIONAL },
    Kind { declared: "Option<SumsBias>", rust: "$: Option<&Tensor<'_, i32>>", ..OPTIONAL },
    Kind { declared: "Option<Scales>", rust: "$: Option<&Tensor<'_>>", ..OPTIONAL },
    Kind {
        declared: "&[TensorId]",
        c: "$: *const tensor_t, count: usize",
        from_c: "tensor_list($, count)?",
        ..AS_IT_IS
    },
    plain("f32", "$: f32"),
    plain("isize", "$: isize"),
    plain("usize", "$: usize"),
    Kind { cpp_defaults: &["0"], ..plain("u32", "$: u32") },
    Kind { cpp_defaults: &["-1"], ..plain("LastAxis", "$: isize") },
    Kind { c: "$: tensor_dims", from_c: "$.shape()?", ..plain("&[usize]", "$: &[usize]") },
    Kind { c: "height: u32, width: u32", from_c: "[height, width]", ..plain("[u32;2]", "$: [u32; 2]") },
    Kind {
        c: "height: usize, width: usize",
        from_c: "[height, width]",
        ..plain("[usize;2]", "$: [usize; 2]")
    },
    // Rust takes the type from the result's.
    Kind { declared: "DType", c: "$: tensor_dtype", from_c: "to_dtype($)?", from_rust: "", ..AS_IT_IS },
    Kind {
        c: "$: tensor_dims",
        from_c: "to_axes(&$)?",
        cpp_defaults: &["{}"],
        from_rust: "Axes { list: $, keepdims }",
        ..plain("Axes<'_>", "$: &[isize], keepdims: bool")
    },
    Kind {
        c: "mode: tensor_padding, value: tensor_t",
        from_c: "to_padding(mode, value)?",
        c_note: "`value` is a scalar, which only ::TENSOR_PAD_CONSTANT uses.",
        cpp_defaults: &["TENSOR_PAD_CONSTANT", "0"],
        from_rust: "$.lowered()",
        ..plain("Padding", "$: Padding")
    },
    Kind {
        c: "$: tensor_extreme",
        from_c: "to_extreme($)?",
        cpp_defaults: &["TENSOR_LARGEST"],
        ..plain("Extreme", "$: Extreme")
    },
    Kind {
        c: "$: tensor_sort_order",
        from_c: "to_sort_order($)?",
        cpp_defaults: &["TENSOR_ASCENDING"],
        ..plain("SortOrder", "$: SortOrder")
    },
    Kind {
        c: "$: tensor_box_format",
        from_c: "to_box_format($)?",
        cpp_defaults: &["TENSOR_BOX_CORNERS"],
        ..plain("BoxFormat", "$: BoxFormat")
    },
    Kind {
        c: "$: tensor_interpolation",
        from_c: "to_interpolation($)?",
        ..plain("Interpolation", "$: Interpolation")
    },
    Kind { c: "$: tensor_color_space", from_c: "to_color_space($)?", ..plain("ColorSpace", "$: ColorSpace") },
    Kind { c: "$: tensor_combine", from_c: "to_combine($)?", ..plain("Combine", "$: Combine") },
    Kind {
        declared: "&ResampleOptions",
        c: "$: *const tensor_resample_options",
        from_c: "&read_struct($)?.decode()?",
        rust: "$: &ResampleOptions",
        ..OPTIONS
    },
    Kind {
        declared: "&SampleOptions",
        c: "$: *const tensor_sample_options",
        from_c: "borrowed(&decoded($, tensor_sample_options::decode).flatten())?",
        rust: "$: &SampleOptions",
        ..OPTIONS
    },
    Kind {
        declared: "&RoiAlignOptions",
        c: "$: *const tensor_roi_align_options",
        rust: "$: &RoiAlignOptions",
        ..OPTIONS
    },
    Kind {
        declared: "&AttentionOptions",
        c: "$: *const tensor_attention_options",
        rust: "$: &AttentionOptions",
        ..OPTIONS
    },
    Kind {
        declared: "&Conv2dOptions",
        c: "$: *const tensor_conv2d_options",
        rust: "$: &Conv2dOptions",
        ..OPTIONS
    },
    Kind {
        declared: "&Quantization",
        c: "$: *const tensor_quantization",
        rust: "$: &Quantization",
        ..OPTIONS
    },
    Kind {
        declared: "&Pool2dOptions",
        c: "$: *const tensor_pool2d_options",
        from_c: "&read_grown_struct($, tensor_pool2d_options::FIRST_BYTES)?.decode()",
        rust: "$: &Pool2dOptions",
        ..OPTIONS
    },
];

/// One type of result.
pub struct Outcome {
    /// As a declaration writes it, inside `Result<>`.
    pub declared: &'static str,
    /// The element type in Rust, and in the docs' table.
    pub rust: &'static str,
    pub words: &'static str,
}

pub const OUTCOMES: &[Outcome] = &[
    Outcome { declared: "TensorId", rust: "T", words: "" },
    Outcome { declared: "Chosen", rust: "U", words: "as the arguments choose" },
    Outcome { declared: "Totals", rust: "T::Total", words: "i32 or u32, unless floats" },
    Outcome { declared: "Convolved", rust: "T", words: "i32 or u32, unless floats" },
    Outcome { declared: "Bools", rust: "bool", words: "bool" },
    Outcome { declared: "Bytes", rust: "u8", words: "" },
    Outcome { declared: "Positions", rust: "i32", words: "i32" },
];

/// The sets of `core/src/ops/types.rs` that an entry of the elementwise table may take, in words.
pub const TYPE_SETS: &[(&str, &str)] = &[
    ("FLOATS", "floats"),
    ("INTEGERS", "integers"),
    ("NUMBERS", "integers and floats"),
    ("BITS", "bools and integers"),
    ("LANES", "bools, integers and floats"),
];
