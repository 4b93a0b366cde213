//! Writes tensor.h into `OUT_DIR`; `make header` copies it to include/, and a test compares the two.

#[cfg(feature = "header")]
#[path = "ffi/header/generate.rs"]
mod generate;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=ffi");
    #[cfg(feature = "header")]
    {
        let path = std::path::Path::new(&std::env::var("OUT_DIR")?).join("tensor.h");
        std::fs::write(&path, generate::header("ffi".as_ref(), env!("CARGO_PKG_VERSION"))?)?;
        println!("cargo::rustc-env=TENSOR_HEADER={}", path.display());
    }
    Ok(())
}
