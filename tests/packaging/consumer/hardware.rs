//! Compiled, never run: its assembly shows which hardware a target and its flags let Rust use.
#![no_std]
#![crate_type = "lib"]

#[unsafe(no_mangle)]
pub fn scalars(single: &mut f32, double: &mut f64, a: i32, b: i32) -> i32 {
    (*single, *double) = (*single * *single, *double * *double);
    a.saturating_add(b) ^ *single as i32
}

#[unsafe(no_mangle)]
pub fn vectors(integers: &mut [i32], floats: &mut [f32]) {
    for x in integers {
        *x = x.wrapping_mul(*x);
    }
    for x in floats {
        *x = x.abs() + 1.0;
    }
}
