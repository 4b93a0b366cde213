//! GPU families, and how many work-items each wants, which OpenCL has no question for.

/// Who designed a GPU. A compute unit is a different thing to each of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Mali,
    Adreno,
    Intel,
    /// NVIDIA's and AMD's, and any other with memory of its own.
    Desktop,
    /// Also any device that is no GPU.
    Other,
}

/// What keeps a family's hardware busy.
#[derive(Clone, Copy)]
pub(crate) struct Occupancy {
    /// The work-items that a compute unit holds at once, in a kernel that takes many registers.
    pub unit_items: usize,
    /// The compute units that share one work-group and its local memory.
    pub core_units: usize,
    /// The size of work-group for a kernel that memory bounds.
    pub group_items: usize,
}

/// Each family's PCI vendor numbers, and words in its devices' or vendors' names. Arm's and
/// Qualcomm's own drivers may give the chip's number for the vendor's.
const SIGNS: [(Family, &[usize], &[&str]); 4] = [
    (Family::Mali, &[0x13b5], &["arm", "mali", "immortalis"]),
    (Family::Adreno, &[0x5143], &["qualcomm", "adreno"]),
    (Family::Intel, &[0x8086], &["intel"]),
    (Family::Desktop, &[0x10de, 0x1002], &["nvidia", "amd", "radeon"]),
];

impl Family {
    /// That of a GPU, from its vendor's number, and its own and its vendor's names.
    pub fn of_gpu(vendor_id: usize, names: &str, unified_memory: bool) -> Self {
        let names = names.to_lowercase();
        let is_named = |word: &&str| names.split(|c: char| !c.is_alphabetic()).any(|other| other == *word);
        let by_number = SIGNS.iter().find(|(_, numbers, _)| numbers.contains(&vendor_id));
        let known = by_number.or_else(|| SIGNS.iter().find(|(.., words)| words.iter().any(is_named)));
        known.map_or(if unified_memory { Self::Other } else { Self::Desktop }, |&(family, ..)| family)
    }

    pub fn occupancy(self) -> Occupancy {
        let (unit_items, core_units, group_items) = match self {
            // A unit is a shader core of 384 to 2,048 threads. A kernel with over 32 registers gets half
            // of them, and half of the largest work-group.
            Self::Mali => (1024, 1, 128),
            // 16 waves of 128.
            Self::Adreno => (2048, 1, 256),
            // A unit is an EU, with 7 threads of 16 lanes. A subslice has 8 or 16 of them.
            Self::Intel => (112, 16, 256),
            Self::Desktop => (2048, 1, 256),
            Self::Other => (256, 1, 256),
        };
        Occupancy { unit_items, core_units, group_items }
    }
}

#[cfg(test)]
mod tests {
    use super::Family::{self, *};

    #[test]
    fn a_family_is_found_from_what_real_drivers_report() {
        for (vendor_id, names, unified_memory, family) in [
            (0xa867_0000, "Mali-G610 MC6 r0p0 ARM", true, Mali),
            (0xbf4d_3c4b, "QUALCOMM Adreno(TM) QUALCOMM", true, Adreno),
            (0x5143, "FD630 Qualcomm", true, Adreno),
            (0x8086, "Intel(R) Arc(TM) A770 Graphics Intel(R) Corporation", false, Intel),
            (0x1002, "gfx1103 Advanced Micro Devices, Inc.", true, Desktop),
            (0, "Charmed Nobody", true, Other),
            (0, "Charmed Nobody", false, Desktop),
        ] {
            assert_eq!(Family::of_gpu(vendor_id, names, unified_memory), family, "{names}");
        }
    }
}
