//! Element types.

/// Elements in one block of a block-quantized type.
pub const BLOCK_LEN: usize = 32;

/// The 32-bit register type in which expressions compute on a [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// `f32`: holds f32, f16 and bf16.
    Float,
    /// `i32`: holds i8, i16 and i32, sign-extended.
    Signed,
    /// `u32`: holds u8, u16 and u32, and bool as 0 or 1.
    Unsigned,
}

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $bytes:literal, $lane:expr;)*) => {
        /// The type of a tensor's elements. The numbers are those of the C API and never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum DType { $($(#[$doc])* $variant = $code,)* }

        impl DType {
            /// Every type, in the order of their numbers.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The type with this number in the C API.
            #[inline]
            #[doc(hidden)]
            pub const fn from_code(code: u32) -> Option<Self> {
                match code { $($code => Some(DType::$variant),)* _ => None }
            }

            /// The lower-case name, such as `f32` or `q8_0`.
            #[inline(never)]
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The name, for C.
            #[doc(hidden)]
            pub const fn c_name(self) -> &'static core::ffi::CStr {
                match self {
                    $(DType::$variant => const {
                        match core::ffi::CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()) {
                            Ok(name) => name,
                            Err(_) => c"",
                        }
                    },)*
                }
            }

            /// Bytes in one element, or in one block of a block-quantized type.
            #[inline]
            pub const fn size_bytes(self) -> usize {
                const SIZES: &[u8] = &[$($bytes),*];
                SIZES[self as usize - 1] as usize
            }

            /// Where expressions hold this type; `None` for the 64-bit and block types.
            #[inline]
            #[doc(hidden)]
            pub const fn lane(self) -> Option<Lane> {
                match self { $(DType::$variant => $lane,)* }
            }
        }
    };
}

dtypes! {
    /// One byte; any value but 0 reads as true, and true is written as 1.
    Bool = 1, "bool", 1, Some(Lane::Unsigned);
    /// Unsigned, 8 bits.
    U8 = 2, "u8", 1, Some(Lane::Unsigned);
    /// Signed, 8 bits.
    I8 = 3, "i8", 1, Some(Lane::Signed);
    /// Unsigned, 16 bits.
    U16 = 4, "u16", 2, Some(Lane::Unsigned);
    /// Signed, 16 bits.
    I16 = 5, "i16", 2, Some(Lane::Signed);
    /// Unsigned, 32 bits.
    U32 = 6, "u32", 4, Some(Lane::Unsigned);
    /// Signed, 32 bits.
    I32 = 7, "i32", 4, Some(Lane::Signed);
    /// Unsigned, 64 bits.
    U64 = 8, "u64", 8, None;
    /// Signed, 64 bits.
    I64 = 9, "i64", 8, None;
    /// IEEE 754 binary16.
    F16 = 10, "f16", 2, Some(Lane::Float);
    /// bfloat16: the upper half of an f32.
    BF16 = 11, "bf16", 2, Some(Lane::Float);
    /// IEEE 754 binary32.
    F32 = 12, "f32", 4, Some(Lane::Float);
    /// IEEE 754 binary64.
    F64 = 13, "f64", 8, None;
    /// GGML's Q8_0: an f16 scale and 32 signed bytes.
    Q8_0 = 14, "q8_0", 34, None;
    /// GGML's Q4_0: an f16 scale and 32 nibbles.
    Q4_0 = 15, "q4_0", 18, None;
}

impl DType {
    /// The elements in one block; 1 unless it is a block type.
    #[inline]
    pub const fn block_len(self) -> usize {
        if self.is_block() { BLOCK_LEN } else { 1 }
    }

    /// Whether elements are stored in blocks that share a scale.
    #[inline]
    pub const fn is_block(self) -> bool {
        matches!(self, Self::Q8_0 | Self::Q4_0)
    }

    /// Whether this is f16, bf16, f32 or f64.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The number that an element's address must be a multiple of.
    #[inline]
    #[doc(hidden)]
    pub const fn align_bytes(self) -> usize {
        self.size_bytes() & self.size_bytes().wrapping_neg()
    }

    /// The bytes that `count` packed elements take (whole blocks, for a block type), if that fits.
    #[inline]
    #[doc(hidden)]
    pub const fn bytes_of(self, count: usize) -> Option<usize> {
        let units = if self.is_block() { count.div_ceil(BLOCK_LEN) } else { count };
        let bytes = units.saturating_mul(self.size_bytes());
        if bytes <= isize::MAX as usize { Some(bytes) } else { None }
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.name())
    }
}
