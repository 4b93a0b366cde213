//! The instruction sets, and which of them this processor has.

use super::{Vector, with_vector};

/// The instruction set that kernels use. They run only at a level that [`is_available`](Self::is_available).
///
/// A level that extends another shares its [`Vector`], and differs in its GEMM microkernels. AVX-512 has a wider one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// Plain Rust, which runs everywhere.
    Portable,
    /// AVX2 with FMA and F16C.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2,
    /// With dot products of bytes, in 256 bits.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    AvxVnni,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512,
    /// With dot products of bytes, in 512 bits.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512Vnni,
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    Neon,
    /// With `sdot`.
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    NeonDot,
    /// With `smmla` too.
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    NeonMatrix,
    /// The NEON of 32-bit Arm, which stable Rust reaches only in assembly. So it has no vectors.
    #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
    Neon32,
    /// Sixteen lanes in plain Rust, which shows that no kernel depends on a width.
    #[cfg(test)]
    Emulated,
}

cfg_select! {
    all(target_arch = "x86_64", target_feature = "sse2") => {
        cpufeatures::new!(avx2, "avx2", "fma", "f16c");
        cpufeatures::new!(avx_vnni, "avxvnni");
        cpufeatures::new!(avx512, "avx512f", "avx512bw", "avx512dq", "avx512vl");
        cpufeatures::new!(avx512_vnni, "avx512vnni");
    }
    all(target_arch = "aarch64", any(target_os = "linux", target_os = "android")) => {
        fn has_dot_products() -> bool {
            linux::has(linux::AT_HWCAP, 20)
        }

        fn has_matrix_products() -> bool {
            linux::has(linux::AT_HWCAP2, 13)
        }
    }
    all(target_arch = "aarch64", target_feature = "neon") => {
        fn has_dot_products() -> bool {
            cfg!(target_feature = "dotprod")
        }

        fn has_matrix_products() -> bool {
            cfg!(target_feature = "i8mm")
        }
    }
    all(target_arch = "arm", target_os = "linux", target_abi = "eabihf") => {
        fn has_neon() -> bool {
            linux::has(linux::AT_HWCAP, 12)
        }
    }
    _ => {}
}

/// Linux lists an Arm processor's features as bits of the auxiliary vector.
#[cfg(all(
    any(target_arch = "aarch64", target_arch = "arm"),
    any(target_os = "linux", target_os = "android")
))]
#[allow(dead_code, reason = "32-bit Arm needs only some")]
mod linux {
    use core::ffi::c_ulong;

    pub const AT_HWCAP: c_ulong = 16;
    pub const AT_HWCAP2: c_ulong = 26;

    pub fn has(key: c_ulong, bit: u32) -> bool {
        unsafe extern "C" {
            safe fn getauxval(key: c_ulong) -> c_ulong;
        }
        getauxval(key) >> bit & 1 != 0
    }
}

impl Level {
    /// The levels of this target, the best first.
    pub const ALL: &[Self] = &[
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        Self::Avx512Vnni,
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        Self::Avx512,
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        Self::AvxVnni,
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        Self::Avx2,
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        Self::NeonMatrix,
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        Self::NeonDot,
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        Self::Neon,
        #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
        Self::Neon32,
        Self::Portable,
        #[cfg(test)]
        Self::Emulated,
    ];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx2 => "avx2",
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::AvxVnni => "avx-vnni",
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512 => "avx512",
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512Vnni => "avx512-vnni",
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::Neon => "neon",
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonDot => "neon-dotprod",
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonMatrix => "neon-i8mm",
            #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
            Self::Neon32 => "neon",
            #[cfg(test)]
            Self::Emulated => "emulated",
        }
    }

    /// Those that this processor has, the best first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|level| level.is_available())
    }

    /// The level to which this one adds instructions, if there is one.
    pub fn extends(self) -> Option<Self> {
        match self {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512Vnni => Some(Self::Avx512),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512 | Self::AvxVnni => Some(Self::Avx2),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonMatrix => Some(Self::NeonDot),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonDot => Some(Self::Neon),
            #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
            Self::Neon32 => Some(Self::Portable),
            _ => None,
        }
    }

    /// This level, and each that it extends in turn.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        core::iter::successors(Some(self), |level| level.extends())
    }

    /// Whether this processor has the instructions.
    pub fn is_available(self) -> bool {
        self.lineage().all(|level| match level {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx2 => avx2::get(),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::AvxVnni => avx_vnni::get(),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512 => avx512::get(),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512Vnni => avx512_vnni::get(),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonDot => has_dot_products(),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Self::NeonMatrix => has_matrix_products(),
            #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
            Self::Neon32 => has_neon(),
            _ => true,
        })
    }

    /// The lanes of its [`Vector`].
    #[inline(always)]
    pub fn lanes(self) -> usize {
        with_vector!(@type self, V::LANES)
    }

    /// The lanes of the vector that [`with_widest_vector`](super::with_widest_vector) gives.
    #[inline(always)]
    pub fn widest_lanes(self) -> usize {
        match self {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512 | Self::Avx512Vnni => super::avx512::F32x16::LANES,
            _ => self.lanes(),
        }
    }

    #[inline(always)]
    pub fn has_vectors(self) -> bool {
        self.lanes() > 1
    }
}

impl Default for Level {
    /// The best that this processor has.
    fn default() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }
}
