//! Another Rust archive, with its own copy of the standard library.

#[unsafe(no_mangle)]
pub extern "C" fn other_answer() -> i32 {
    format!("{}{}", std::hint::black_box(4), 2).parse().unwrap()
}
